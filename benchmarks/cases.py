"""The three workloads. Each gives tokens per second."""

import itertools
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from checkpoint import WORD_IDS
from client import complete

MAX_MODEL_LEN = 1024


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    streams: int
    prompt_tokens: int
    output_tokens: int


PREFILL = Case("prefill", "Prefill of 512 tokens", streams=1, prompt_tokens=512, output_tokens=1)
DECODE = Case("decode", "Decode, one stream", streams=1, prompt_tokens=8, output_tokens=128)
STREAMS = Case("streams", "16 streams", streams=16, prompt_tokens=16, output_tokens=64)
CASES = {case.name: case for case in (PREFILL, DECODE, STREAMS)}

_first_tokens: Iterator[int] = itertools.cycle(WORD_IDS)


def fresh_prompt(tokens: int) -> list[int]:
    """Each starts with another token, so that no prefix cache can help."""
    first = next(_first_tokens)
    return [first, *random.Random(first).choices(WORD_IDS, k=tokens - 1)]


def warm_up(port: int) -> None:
    complete(port, fresh_prompt(32), 4)


def measure(case: Case, port: int) -> float:
    prompts = [fresh_prompt(case.prompt_tokens) for _ in range(case.streams)]
    with ThreadPoolExecutor(case.streams) as pool:
        streams = list(pool.map(lambda prompt: complete(port, prompt, case.output_tokens), prompts))
    if case.streams > 1:
        seconds = max(stream.last_token_s for stream in streams) - min(stream.sent_s for stream in streams)
        return case.streams * case.output_tokens / seconds
    (stream,) = streams
    if case.output_tokens == 1:
        return case.prompt_tokens / (stream.first_token_s - stream.sent_s)
    return (case.output_tokens - 1) / (stream.last_token_s - stream.first_token_s)
