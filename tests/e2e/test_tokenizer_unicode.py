"""Characters are classed and normalized as by `tokenizers`, whatever Unicode version the system has."""

import functools
import random
import unicodedata

import pytest
from tokenizer_support import running_probe
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre

# The other planes are unassigned or private.
CODES = [*range(0xD800), *range(0xF900, 0x33500), *range(0xE0000, 0xE0200), 0xE000, 0x10FFFF]


@functools.cache
def characters():
    """All of them, but only samples from inside the large uniform blocks of ideographs and syllables."""
    blocks = [(0x3401, 0x4DBF), (0x4E01, 0x9FFF), (0xAC40, 0xD7A3), (0x17001, 0x187F0), (0x20001, 0x2A6DF)]
    inside = {code for first, last in blocks for code in range(first, last) if code % 97}
    return [chr(code) for code in CODES if code not in inside]


@pytest.fixture(scope="module")
def probe():
    with running_probe() as running:
        yield running


def plain_bytes(normalizer=None, *steps):
    """Decoding its ids shows what the normalizer and the steps left of a text."""
    tokenizer = Tokenizer(
        models.BPE({name: index for index, name in enumerate(pre.ByteLevel.alphabet())}, [])
    )
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def remains(probe, text):
    return probe.decode(probe.encode(text))


@pytest.mark.parametrize(
    "members", [*(rf"\p{{{name}}}" for name in ["L", "Lu", "Ll", "Lm", "M", "N", "P", "S"]), r"\d", r"\s"]
)
def test_regex_classes(probe, tmp_path, members):
    # Letters are too many to send back, so for them the rest is kept.
    normalizer = normalizers.Replace(Regex(r"\p{L}+" if members == r"\p{L}" else f"[^{members}]+"), "")
    probe.adopt(plain_bytes(normalizer), tmp_path)
    text = "".join(characters())
    assert set(remains(probe, text)) ^ set(normalizer.normalize_str(text)) == set()


def test_case_folding_in_contractions(probe, tmp_path):
    normalizer = normalizers.Replace(Regex("(?i:'s|'t|'re|'ve|'m|'ll|'d)"), "")
    probe.adopt(plain_bytes(normalizer), tmp_path)
    text = "".join(f"'{c} '{c}e 'r{c} 'l{c}" for c in characters() if c.lower() != c.upper())
    assert remains(probe, text).split(" ") == normalizer.normalize_str(text).split(" ")


@pytest.mark.parametrize("step", [pre.Digits(True), pre.Punctuation(), pre.WhitespaceSplit()], ids=str)
def test_pre_tokenizer_classes(probe, tmp_path, step):
    # Each piece gets a leading space, which shows where the step has split.
    tokenizer = plain_bytes()
    tokenizer.pre_tokenizer = pre.Sequence([step, pre.ByteLevel(add_prefix_space=True, use_regex=False)])
    probe.adopt(tokenizer, tmp_path)
    text = "".join(c for c in characters() if unicodedata.category(c) != "Lo" and c != " ")
    assert remains(probe, text).split(" ")[1:] == [piece for piece, _ in step.pre_tokenize_str(text)]


def test_word_characters_beside_single_word_tokens(probe, tmp_path):
    tokenizer = plain_bytes()
    tokenizer.add_tokens([AddedToken("@@", single_word=True, normalized=False)])
    oracle = probe.adopt(tokenizer, tmp_path)
    text = "".join(f"{c}@@ " for c in characters() if unicodedata.category(c) not in ("Lo", "Cn"))
    assert probe.encode(text) == oracle.encode(text).ids


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
def test_normal_forms(probe, tmp_path, form):
    normalizer = getattr(normalizers, form)()
    probe.adopt(plain_bytes(normalizer), tmp_path)
    marks = [c for c in characters() if unicodedata.category(c).startswith("M")]
    changing = [c for c in characters() if unicodedata.normalize("NFKD", c) != c]
    jamo = [chr(code) for code in range(0x1100, 0x1200)]
    rng = random.Random(1)
    samples = changing + [unicodedata.normalize("NFD", c) for c in changing]
    samples += [f"a\u0345{mark}\u0334\u0301" for mark in marks] + [f"가{c} \u1100{c}" for c in jamo]
    samples += [
        "".join(rng.choice(rng.choice([marks, changing, jamo])) for _ in range(4)) for _ in range(2000)
    ]
    samples += ["\U00016d63\U00016d67\U00016d68", "\U000105d2\u0307\U000105c9", "a\u0897\u0323\U0001e030"]
    text = "\n".join(samples)
    assert remains(probe, text).split("\n") == normalizer.normalize_str(text).split("\n")
