"""Drives probe_tokenizer, and makes the tokenizers and texts that it is compared on."""

import contextlib
import functools
import json
import random
import subprocess

import pytest
from support import BUILD
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

PROSE = [
    "The ferry left at 6:45, and nobody on the quay thought that it would be back before the weather turned.",
    "I'm sure they've said it's fine; she'd say WE'LL SEE, but DON'T you think you're late? 'Tis so.",
    "Bären aßen Äpfel. L'été, ça coûtait 1 234,50 €. Мы ждали поезд. Η θάλασσα είναι ήσυχη.",
    "def area(r):\n\tif r <= 0:\r\n        raise Bad(f'{r!r}')  # 3.14159\n\n\n    return 22 / 7 * r**2\n",
    'for (int i = 0; i < 1000000; ++i) { sum += v[i]->x; }   \n  </div><a href="/p?q=1&r=2">__init__</a>',
    "今天天气很好，我们去散步吧。東京タワーへ行きました。오늘은 날씨가 좋다. ｆｕｌｌ　１２３",
    "👩‍👩‍👧‍👦 🇳🇿 👍🏽 ❤️ 1️⃣ 🫨 नमस्ते दुनिया สวัสดีครับ مرحبا ١٢٣ e\u0301 \u1112\u1161\u11ab ﬁ ½ Ⅷ",
]
EDGES = [
    "",
    " ",
    "  ",
    "\n",
    " \n ",
    "a",
    " a",
    "  a  ",
    "\0",
    "\ufeffa",
    "▁",
    "▁a ▁",
    "'ſ 'K",
    "a\u180e b",
    "<0x41>",
]
FRAGMENTS = [
    " ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\xa0",
    "\u3000",
    "\u180e",
    "\x85",
    "\x1c",
    "'",
    "'s",
    "'LL",
    "_",
]
FRAGMENTS += ["▁", "7", "2024", ".", "...", "-", "\u0301", "\u0323", "\u200d", "\ufffd", "<", ">", "Ġ"]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_WORDS = LLAMA3_WORDS.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK_SPLITS = [r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"]


class ProbeError(Exception):
    pass


class Probe:
    def __init__(self, process):
        self.process = process

    def ask(self, **request):
        self.process.stdin.write(json.dumps(request, ensure_ascii=False).encode() + b"\n")
        self.process.stdin.flush()
        reply = json.loads(self.process.stdout.readline())
        if "error" in reply:
            raise ProbeError(reply["error"])
        return reply["value"]

    def load(self, folder):
        return self.ask(load=str(folder))

    def adopt(self, tokenizer, folder):
        """Loads `tokenizer` by way of a file, and returns what the library makes of the same file."""
        tokenizer.save(str(folder / "tokenizer.json"))
        self.load(folder)
        return Tokenizer.from_file(str(folder / "tokenizer.json"))

    def encode(self, text, add_special_tokens=True):
        return self.ask(encode=text, add_special_tokens=add_special_tokens)

    def decode(self, ids, skip_special_tokens=True):
        return self.ask(decode=ids, skip_special_tokens=skip_special_tokens)

    def stream(self, prompt, ids, skip_special_tokens=True):
        return self.ask(stream=ids, prompt=prompt, skip_special_tokens=skip_special_tokens)


@contextlib.contextmanager
def running_probe():
    program = BUILD / "probe_tokenizer"
    if not program.exists():
        pytest.fail(f"{program} is missing; build it first")
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Probe(process)
    assert process.returncode == 0


def random_character(rng):
    code = rng.randrange(rng.choice([0x80, 0x250, 0x3000, 0x10000, 0x20000, 0x110000]))
    return "?" if 0xD800 <= code < 0xE000 else chr(code)


def random_texts(count, extra_fragments=()):
    rng = random.Random(count)
    fragments = FRAGMENTS + list(extra_fragments) * 2

    def part():
        source = rng.choice(PROSE)
        start = rng.randrange(len(source))
        return rng.choice(
            [source[start : start + rng.randrange(12)], rng.choice(fragments), random_character(rng)]
        )

    return ["".join(part() for _ in range(rng.randrange(1, 25))) for _ in range(count)]


@functools.cache
def _trained(byte_level):
    """A vocabulary whose merges cross word breaks, so that a split in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    texts = PROSE * 3 + random_texts(300)
    if byte_level:
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"initial_alphabet": pre.ByteLevel.alphabet()}
    else:
        tokenizer.normalizer = normalizers.Replace(" ", "▁")
        reserved = ["<unk>", "<s>", "</s>"] + [f"<0x{byte:02X}>" for byte in range(256)]
        options = {"special_tokens": reserved, "limit_alphabet": 150}
    trainer = trainers.BpeTrainer(vocab_size=1500, max_token_length=8, show_progress=False, **options)
    tokenizer.train_from_iterator(texts, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def _assemble(model, normalizer, steps, decoder, template):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre.Sequence(list(steps)) if len(steps) > 1 else steps[0] if steps else None
    tokenizer.decoder = decoder
    tokenizer.add_special_tokens(["<s>", "</s>", AddedToken("<|end|>", rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken("<think>", normalized=False), "<｜fim▁hole｜>", "õ"])
    tokenizer.post_processor = processors.ByteLevel()
    if template:
        ids = [(name, tokenizer.token_to_id(name)) for name in ("<s>", "</s>")]
        frame = processors.TemplateProcessing(single=template, special_tokens=ids)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    return tokenizer


def byte_level(*steps, normalizer=None, template=None, ignore_merges=False):
    vocab, merges = _trained(True)
    # Without some merges, there are tokens that only ignore_merges can reach.
    model = models.BPE(vocab, merges[::2] if ignore_merges else merges, ignore_merges=ignore_merges)
    return _assemble(model, normalizer, steps, decoders.ByteLevel(), template)


def sentencepiece(*steps, normalizer=None, decoder=None, strip=1, template="<s> $A", **options):
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True} | options
    chain = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoder or decoders.Sequence(chain + ([decoders.Strip(" ", left=strip)] if strip else []))
    return _assemble(models.BPE(*_trained(False), **options), normalizer, steps, decoder, template)


def split(pattern):
    return pre.Split(Regex(pattern), "isolated")


BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2_WORDS = pre.ByteLevel(add_prefix_space=False)
MARK_SPACES = normalizers.Replace(" ", "▁")

FAMILIES = {
    "gpt2": lambda: byte_level(GPT2_WORDS),
    "smollm2": lambda: byte_level(pre.Digits(individual_digits=True), GPT2_WORDS),
    "llama3": lambda: byte_level(split(LLAMA3_WORDS), BYTES, template="<s> $A", ignore_merges=True),
    "qwen": lambda: byte_level(split(QWEN_WORDS), BYTES, normalizer=normalizers.NFC()),
    "mistral-tekken": lambda: byte_level(split(TEKKEN_WORDS), BYTES, template="<s> $A", ignore_merges=True),
    "deepseek-coder": lambda: byte_level(
        *map(split, DEEPSEEK_SPLITS),
        pre.Digits(individual_digits=True),
        BYTES,
        normalizer=normalizers.Sequence([]),
    ),
    "falcon": lambda: byte_level(
        pre.Punctuation("contiguous"), GPT2_WORDS, pre.Digits(), split("[0-9][0-9][0-9]")
    ),
    "prefix-space": lambda: byte_level(pre.Digits(), pre.ByteLevel(), normalizer=normalizers.NFKC()),
    "llama2-phi3": lambda: sentencepiece(
        normalizer=normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
    ),
    "mistral": lambda: sentencepiece(pre.Metaspace(prepend_scheme="first", split=False)),
    "gemma": lambda: sentencepiece(pre.Split(" ", "merged_with_previous"), normalizer=MARK_SPACES, strip=0),
    "metaspace-fused-unknown": lambda: sentencepiece(
        pre.Metaspace(), decoder=decoders.Metaspace(), byte_fallback=False, template="<s> $A </s>"
    ),
    "metaspace-never-unknown": lambda: sentencepiece(
        pre.Metaspace(prepend_scheme="never"),
        decoder=decoders.Metaspace(prepend_scheme="never"),
        byte_fallback=False,
        fuse_unk=False,
    ),
    "dropped-unknown": lambda: sentencepiece(
        pre.WhitespaceSplit(),
        pre.Metaspace(prepend_scheme="first"),
        byte_fallback=False,
        unk_token=None,
        strip=2,
    ),
}
