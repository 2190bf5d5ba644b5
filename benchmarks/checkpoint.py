"""Writes one set of seeded random weights in the Qwen2.5-0.5B shape, as safetensors and as GGUF."""

import itertools
import json
import string
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from shape import HEAD_SIZE, HEADS, HIDDEN, INTERMEDIATE, KV_HEADS, LAYERS, VOCABULARY
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

POSITIONS = 32_768
ROPE_THETA = 1e6
NORM_EPSILON = 1e-6
WEIGHT_SCALE = 0.02

BYTE_TOKENS = 256
SPACE = "\u0120"  # As byte-level BPE spells it.
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WORD_IDS = range(BYTE_TOKENS, VOCABULARY - len(SPECIAL_TOKENS))
BOS_ID = WORD_IDS.stop
EOS_ID = VOCABULARY - 1
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def spellings(*lengths: int) -> Iterator[str]:
    for length in lengths:
        yield from map("".join, itertools.product(string.ascii_lowercase, repeat=length))


def words() -> list[str]:
    """Each is an earlier token and one more letter. `onset bench` makes prompts of those with a space."""
    spaced = (SPACE + word for word in spellings(1, 2, 3))
    return list(itertools.islice(itertools.chain(spaced, spellings(2, 3, 4)), len(WORD_IDS)))


def ordinary_tokens() -> list[str]:
    return sorted(pre_tokenizers.ByteLevel.alphabet()) + words()


def merges() -> list[tuple[str, str]]:
    return [(word[:-1], word[-1]) for word in words()]


def tensor_shapes() -> Iterator[tuple[str, tuple[int, ...]]]:
    yield "model.embed_tokens.weight", (VOCABULARY, HIDDEN)
    for index in range(LAYERS):
        layer = f"model.layers.{index}"
        yield f"{layer}.input_layernorm.weight", (HIDDEN,)
        for name, heads in (("q", HEADS), ("k", KV_HEADS), ("v", KV_HEADS)):
            yield f"{layer}.self_attn.{name}_proj.weight", (heads * HEAD_SIZE, HIDDEN)
            yield f"{layer}.self_attn.{name}_proj.bias", (heads * HEAD_SIZE,)
        yield f"{layer}.self_attn.o_proj.weight", (HIDDEN, HIDDEN)
        yield f"{layer}.post_attention_layernorm.weight", (HIDDEN,)
        yield f"{layer}.mlp.gate_proj.weight", (INTERMEDIATE, HIDDEN)
        yield f"{layer}.mlp.up_proj.weight", (INTERMEDIATE, HIDDEN)
        yield f"{layer}.mlp.down_proj.weight", (HIDDEN, INTERMEDIATE)
    yield "model.norm.weight", (HIDDEN,)


def random_weights() -> dict[str, torch.Tensor]:
    random = np.random.default_rng(0)
    weights = {}
    for name, shape in tensor_shapes():
        if name.endswith("norm.weight"):
            values = np.ones(shape, dtype=np.float32)
        else:
            values = random.standard_normal(shape, dtype=np.float32) * WEIGHT_SCALE
        weights[name] = torch.from_numpy(values).to(torch.bfloat16)
    # The head is tied, so these rows score zero and never win. Every generated token is then visible
    # text, which no server holds back.
    weights["model.embed_tokens.weight"][: WORD_IDS.start] = 0
    weights["model.embed_tokens.weight"][WORD_IDS.stop :] = 0
    return weights


def write_tokenizer(folder: Path) -> None:
    vocabulary = {token: index for index, token in enumerate(ordinary_tokens())}
    tokenizer = Tokenizer(models.BPE(vocabulary, merges()))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r" ?\p{L}+|\p{N}|\s+|[^\s\p{L}\p{N}]+"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {"eos_token": SPECIAL_TOKENS[-1], "chat_template": CHAT_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=2))


def write_safetensors(path: Path) -> None:
    """Also writes the config and the tokenizer, beside `path`."""
    config = {
        "architectures": ["Qwen2ForCausalLM"],
        "model_type": "qwen2",
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "intermediate_size": INTERMEDIATE,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "max_position_embeddings": POSITIONS,
        "hidden_act": "silu",
        "rms_norm_eps": NORM_EPSILON,
        "rope_theta": ROPE_THETA,
        "tie_word_embeddings": True,
        "torch_dtype": "bfloat16",
        "bos_token_id": BOS_ID,
        "eos_token_id": EOS_ID,
    }
    (path.parent / "config.json").write_text(json.dumps(config, indent=2))
    write_tokenizer(path.parent)
    save_file(random_weights(), path, metadata={"format": "pt"})


def write_f16_gguf(safetensors: Path, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "qwen2")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(POSITIONS)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length(INTERMEDIATE)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_rope_freq_base(ROPE_THETA)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(ordinary_tokens() + SPECIAL_TOKENS)
    kinds = [gguf.TokenType.NORMAL] * WORD_IDS.stop + [gguf.TokenType.CONTROL] * len(SPECIAL_TOKENS)
    writer.add_token_types(kinds)
    writer.add_token_merges([" ".join(pair) for pair in merges()])
    writer.add_bos_token_id(BOS_ID)
    writer.add_eos_token_id(EOS_ID)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, LAYERS)
    for name, tensor in load_file(safetensors).items():
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        assert gguf_name is not None, name
        writer.add_tensor(gguf_name, (tensor.half() if tensor.dim() == 2 else tensor.float()).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
