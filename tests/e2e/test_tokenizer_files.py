"""A tokenizer's folder is read as `transformers` reads it, or refused by name."""

import json

import pytest
from support import SMOLLM, real_model
from tokenizer_support import FAMILIES, PROSE, ProbeError, running_probe


@pytest.fixture(scope="module")
def probe():
    with running_probe() as running:
        yield running


def document(family="llama3"):
    return json.loads(FAMILIES[family]().to_str())


def write(folder, **files):
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def assert_like_transformers(probe, folder, texts):
    from transformers import PreTrainedTokenizerFast

    oracle = PreTrainedTokenizerFast.from_pretrained(folder)
    assert probe.load(folder) == len(oracle)
    described = probe.ask(describe=True)
    assert described["names"] == oracle.convert_ids_to_tokens(list(range(len(oracle))))
    assert described["special"] == sorted(
        i for i, token in oracle.added_tokens_decoder.items() if token.special
    )
    assert described["eos"] == oracle.eos_token_id
    for text in texts:
        for flag in (True, False):
            ids = oracle.encode(text, add_special_tokens=flag)
            assert probe.encode(text, flag) == ids
            assert probe.decode(ids, flag) == oracle.decode(ids, skip_special_tokens=flag)


def test_a_real_folder(probe):
    assert_like_transformers(probe, real_model(SMOLLM, weights=False), ["<|im_start|>user\nHi<|im_end|>\n"])


@pytest.mark.parametrize("family", ["llama3", "deepseek-coder", "mistral"])
@pytest.mark.parametrize("add", [True, False])
def test_the_post_processor_outranks_add_bos_token(probe, tmp_path, family, add):
    config = {"bos_token": "<s>", "eos_token": "</s>", "add_bos_token": add, "add_eos_token": add}
    write(tmp_path, tokenizer=document(family), tokenizer_config=config)
    assert_like_transformers(probe, tmp_path, ["", "Hello", "<s>Hello</s>"])


def test_tokens_that_only_the_config_has(probe, tmp_path):
    size = FAMILIES["qwen"]().get_vocab_size()
    config = {
        "added_tokens_decoder": {
            str(size + 1): {"content": "<b>", "special": True, "lstrip": True, "normalized": False},
            str(size): {"content": "<a>", "special": False, "rstrip": True, "normalized": False},
        },
        "eos_token": {"__type": "AddedToken", "content": "<eos>", "special": True, "normalized": False},
        "pad_token": "<pad>",
        "unk_token": None,
        "additional_special_tokens": ["<extra>", "<s>"],
        "model_max_length": 1000000000000000019884624838656,
    }
    write(tmp_path, tokenizer=document("qwen"), tokenizer_config=config)
    assert_like_transformers(probe, tmp_path, ["x <a> y <b> z<eos> <pad><extra><s>"])


def test_an_old_folder_with_a_special_tokens_map(probe, tmp_path):
    special = {"eos_token": {"content": "<eos>", "lstrip": True, "normalized": False}, "bos_token": "<s>"}
    write(tmp_path, tokenizer=document(), tokenizer_config={"eos_token": "</s>"}, special_tokens_map=special)
    assert_like_transformers(probe, tmp_path, ["x <eos> y</s>"])


def test_old_spellings_and_a_file_saved_on_windows(probe, tmp_path):
    old = document("metaspace-fused-unknown")
    old["model"]["merges"] = [" ".join(pair) for pair in old["model"]["merges"]]
    del old["model"]["type"]
    old["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    text = "\ufeff" + json.dumps(old, indent=1).replace("\n", "\r\n") + "\r\n\r\n"
    (tmp_path / "tokenizer.json").write_bytes(text.encode())
    probe.load(tmp_path)
    oracle = FAMILIES["metaspace-fused-unknown"]()
    assert [probe.encode(text) for text in PROSE] == [oracle.encode(text).ids for text in PROSE]


def regex_split(pattern):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        ("model.type", "Unigram", '"Unigram" is not supported'),
        ("model.dropout", 0.1, "model.dropout 0.1 is not supported"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.vocab", [], "model.vocab must map"),
        ("model.vocab", {"a": -1}, "model.vocab.a must be an id below 4194304"),
        ("model.vocab", {"a": 2**31}, "must be an id below"),
        ("model.vocab", {"a": 0, "b": 0}, "gives the id 0 twice"),
        ("model.merges", ["a b c"], "not a pair"),
        ("model.merges", [["a", "no\nsuch"]], "model.vocab lacks"),
        ("model.fuse_unk", "yes", "model.fuse_unk must be true or false"),
        ("model", None, "model must be an object"),
        ("normalizer", {"type": "Precompiled"}, '"Precompiled" is not supported'),
        ("normalizer", 7, "normalizer must be an object"),
        ("pre_tokenizer", {"type": "BertPreTokenizer"}, '"BertPreTokenizer" is not supported'),
        ("pre_tokenizer", {"type": "Metaspace", "replacement": ""}, "must be one character"),
        ("pre_tokenizer", {"type": "Sequence", "pretokenizers": [{"type": "Digits"}] * 65}, "limit of 64"),
        ("pre_tokenizer", regex_split("(a"), "missing closing parenthesis"),
        ("pre_tokenizer", regex_split(r"\h+"), r"it uses \h"),
        ("pre_tokenizer", regex_split("[a&&b]"), "it uses &&"),
        ("pre_tokenizer", regex_split("a{1,3}+"), "it uses {1,3}+"),
        ("pre_tokenizer", regex_split(r"\p{}"), r"it uses \p{}"),
        ("post_processor", {"type": "BertProcessing"}, '"BertProcessing" is not supported'),
        ("decoder", {"type": "WordPiece"}, '"WordPiece" is not supported'),
        ("added_tokens", [{"id": 1}], "added_tokens[0].content must be a string"),
    ],
)
def test_what_cannot_be_used_is_named(probe, tmp_path, place, value, words):
    broken = document()
    parent, _, key = place.rpartition(".")
    (broken[parent] if parent else broken)[key] = value
    write(tmp_path, tokenizer=broken)
    with pytest.raises(ProbeError) as caught:
        probe.load(tmp_path)
    message = str(caught.value)
    assert words in message
    assert "tokenizer.json" in message
    assert "\n" not in message


@pytest.mark.parametrize(
    "content", ["", "[]", '{"model": {"vocab": {"a', "[" * 100_000 + "]" * 100_000], ids=len
)
@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_damaged_file_is_named(probe, tmp_path, name, content):
    write(tmp_path, tokenizer=document())
    (tmp_path / name).write_text(content)
    with pytest.raises(ProbeError, match=f"{name}: .*download it again"):
        probe.load(tmp_path)


def test_a_clone_made_without_git_lfs(probe, tmp_path):
    (tmp_path / "tokenizer.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(ProbeError, match="git lfs pull"):
        probe.load(tmp_path)


def test_a_folder_without_a_tokenizer_suggests_the_flag(probe, tmp_path):
    with pytest.raises(ProbeError, match=r"no tokenizer\.json.*--tokenizer"):
        probe.load(tmp_path)
