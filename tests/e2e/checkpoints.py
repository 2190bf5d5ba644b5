"""Small random checkpoints, written by `transformers`."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

VOCAB = 301
LLAMA_SHAPE = {
    "hidden_size": 72,
    "intermediate_size": 100,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
GPT2_SHAPE = {"n_embd": 72, "n_layer": 3, "n_head": 3, "n_positions": 512}


def random_model(model_type, dtype=torch.float32, **settings):
    shape = GPT2_SHAPE if model_type == "gpt2" else LLAMA_SHAPE
    common = {"vocab_size": VOCAB, "bos_token_id": None, "eos_token_id": None}
    config = transformers.AutoConfig.for_model(model_type, **{**shape, **common, **settings})
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # A fresh model's biases are 0, its norms 1 and its attention flat, which would hide mistakes there.
    for name, parameter in model.named_parameters():
        is_norm_weight = parameter.dim() == 1 and name.endswith("weight")
        parameter.data.normal_(1 if is_norm_weight else 0, 0.15)
    return model.to(dtype)


def save(model, folder, **options):
    """Also writes a tokenizer with one token per byte."""
    model.save_pretrained(folder, **options)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def edit_json(path, remove=(), **changes):
    values = {key: value for key, value in json.loads(path.read_text()).items() if key not in remove}
    path.write_text(json.dumps({**values, **changes}))
