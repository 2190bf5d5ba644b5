"""Ids and text against the `tokenizers` library."""

import itertools
import random

import pytest
from support import GPT2, SMOLLM, real_model
from tokenizer_support import (
    BYTES,
    EDGES,
    FAMILIES,
    GPT2_WORDS,
    PROSE,
    byte_level,
    random_texts,
    running_probe,
    sentencepiece,
)
from tokenizers import AddedToken, Regex, Tokenizer
from tokenizers import pre_tokenizers as pre

BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


@pytest.fixture(scope="module")
def probe():
    with running_probe() as running:
        yield running


@pytest.fixture(scope="module", params=[SMOLLM, GPT2, *FAMILIES])
def oracle(request, probe, tmp_path_factory):
    """The library's tokenizer, with the same one loaded in the probe."""
    if request.param in FAMILIES:
        return probe.adopt(FAMILIES[request.param](), tmp_path_factory.mktemp("tokenizer"))
    folder = real_model(request.param, weights=False)
    probe.load(folder)
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture
def own_probe():
    with running_probe() as running:
        yield running


def added_tokens(oracle):
    return [token.content for token in oracle.get_added_tokens_decoder().values()]


def assert_same(probe, oracle, texts):
    special = {token for token, added in oracle.get_added_tokens_decoder().items() if added.special}
    for index, text in enumerate(texts):
        add_special, skip_special = index % 2 == 0, index % 3 == 0
        ids = oracle.encode(text, add_special_tokens=add_special).ids
        assert probe.encode(text, add_special) == ids, ascii(text)
        # The library itself fails to skip a special token that its normalizer changes.
        shown = [token for token in ids if not (skip_special and token in special)]
        assert probe.decode(ids, skip_special) == oracle.decode(shown, False), ascii(text)


def test_prose_code_cjk_and_emoji(probe, oracle):
    assert_same(probe, oracle, PROSE + EDGES + EDGES[::-1] + ["\n".join(PROSE)])


def test_random_unicode_with_added_tokens(probe, oracle):
    assert_same(probe, oracle, random_texts(200, added_tokens(oracle)))


def test_runs_with_no_word_break(probe, oracle):
    for unit in ["a", "Ab", " ", "\n", " \n", "7", "-", "\u0301\u0323", "語"]:
        text = unit * 700 + "x"
        assert probe.encode(text) == oracle.encode(text).ids, ascii(unit)


def test_any_ids_decode_and_stream_alike(probe, oracle):
    rng = random.Random(1)
    size = oracle.get_vocab_size()
    for _ in range(100):
        ids = [rng.randrange(rng.choice([300, size + 20])) for _ in range(rng.randrange(12))]
        text, expected = probe.decode(ids), oracle.decode(ids)
        assert "".join(probe.stream([], ids)) == text
        if oracle.token_to_id("<0x80>") is not None and "\ufffd" in expected:
            # One broken fallback byte makes the library discard the whole run. We keep what is sound.
            rest = iter(text)
            assert all(character in rest for character in expected.replace("\ufffd", "").strip())
            assert "\ufffd" in text
        else:
            assert text == expected


def test_a_stream_continues_its_prompt(probe, oracle):
    for prompt_text in ["", "Say", "<s>"]:
        prompt = oracle.encode(prompt_text).ids
        for text, skip_special in itertools.product(PROSE + [" the", "  "], [True, False]):
            ids = oracle.encode(text, add_special_tokens=False).ids
            pieces = probe.stream(prompt, ids, skip_special)
            assert oracle.decode(prompt, skip_special) + "".join(pieces) == oracle.decode(
                prompt + ids, skip_special
            )


@pytest.mark.parametrize(("behavior", "invert"), list(itertools.product(BEHAVIORS, [False, True])))
def test_split_behaviors(own_probe, tmp_path, behavior, invert):
    for pattern in [" ", "e ", Regex(r"\s|\d+"), Regex(r"[a-m]*"), Regex(r"(?=t)|^.|\s+$")]:
        oracle = own_probe.adopt(byte_level(pre.Split(pattern, behavior, invert), BYTES), tmp_path)
        assert_same(own_probe, oracle, PROSE + EDGES + random_texts(20))


@pytest.mark.parametrize(
    "pattern",
    [
        r"\P{L}{,2}",
        r"[^\S\n]+|\D\d",
        r"\u00e9|\x{4ECA}|\x41|\v",
        r"[]a-f\]]+",
        r"\p{^N}\p{Lu}",
        r"^|$",
        r"(?:e|t)+?.",
        "",
    ],
)
def test_regex_syntax_means_the_same(own_probe, tmp_path, pattern):
    tokenizer = byte_level(pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(use_regex=False))
    assert_same(own_probe, own_probe.adopt(tokenizer, tmp_path), PROSE + EDGES + random_texts(40))


@pytest.mark.parametrize("family", ["qwen", "llama2-phi3", "mistral"])
def test_added_token_options(own_probe, tmp_path, family):
    tokenizer = FAMILIES[family]()
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    for index, flags in enumerate(itertools.product([False, True], repeat=len(names))):
        content = f"[{index}]" if index % 3 else f"w{index}"
        tokenizer.add_tokens([AddedToken(content, **dict(zip(names, flags, strict=True)))])
    tokenizer.add_tokens(["[1][2", "the", "e\u0301e", "a b", AddedToken("\n\n", normalized=False)])
    oracle = own_probe.adopt(tokenizer, tmp_path)
    assert_same(own_probe, oracle, random_texts(500, added_tokens(oracle) + [" "] * 10))


def test_no_decoder_joins_names_with_spaces(own_probe, tmp_path):
    tokenizer = byte_level(GPT2_WORDS)
    tokenizer.decoder = None
    assert_same(own_probe, own_probe.adopt(tokenizer, tmp_path), PROSE)


def test_broken_fallback_bytes_spare_their_neighbours(own_probe, tmp_path):
    oracle = own_probe.adopt(sentencepiece(pre.Metaspace()), tmp_path)
    ids = [oracle.token_to_id(f"<0x{byte:02X}>") for byte in b"\n\xe8\xaa\x9e\xe8\xaa"]
    assert own_probe.stream([], ids) == ["\n", "", "", "語", "", "", "\ufffd\ufffd"]
