"""Times OpenVINO GenAI in its own process. Runs in the peer's venv, so it imports nothing of ours.

Reads a job as JSON on standard input. Prints, for each of the job's batches, the seconds from its start
to its first and to its last token.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import openvino
import openvino_genai as genai

Prompts = list[list[int]]
Generate = Callable[[Prompts, int], list[float]]  # Gives the instants at which tokens came.

CACHE_GB = 1
BATCH_TOKENS = 512


def greedy(output_tokens: int) -> genai.GenerationConfig:
    return genai.GenerationConfig(max_new_tokens=output_tokens, ignore_eos=True, do_sample=False)


def tensor(prompt: list[int]) -> openvino.Tensor:
    return openvino.Tensor(np.array([prompt], dtype=np.int64))


def check_lengths(lengths: list[int], output_tokens: int) -> None:
    if set(lengths) != {output_tokens}:
        sys.exit(f"asked for {output_tokens} tokens in each stream, but got {lengths}")


def paged(model: str, properties: dict[str, Any]) -> Generate:
    scheduler = genai.SchedulerConfig()
    scheduler.cache_size = CACHE_GB
    scheduler.enable_prefix_caching = False
    scheduler.max_num_batched_tokens = BATCH_TOKENS
    pipeline = genai.ContinuousBatchingPipeline(model, scheduler, "CPU", properties)

    def generate(prompts: Prompts, output_tokens: int) -> list[float]:
        handles = [
            pipeline.add_request(index, tensor(prompt), greedy(output_tokens))
            for index, prompt in enumerate(prompts)
        ]
        instants = []
        while pipeline.has_non_finished_requests():
            pipeline.step()
            if handles[0].can_read():
                instants.append(time.perf_counter())
        check_lengths([len(handle.read_all()[0].generated_ids) for handle in handles], output_tokens)
        return instants

    return generate


def stateful(model: str, properties: dict[str, Any]) -> Generate:
    """For one stream. Outside a chat, the pipeline drops its KV before each prompt."""
    pipeline = genai.LLMPipeline(model, "CPU", ATTENTION_BACKEND="SDPA", **properties)

    class Stamps(genai.StreamerBase):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.instants: list[float] = []

        def write(self, _token: int) -> genai.StreamingStatus:
            self.instants.append(time.perf_counter())
            return genai.StreamingStatus.RUNNING

        def end(self) -> None:
            pass

    def generate(prompts: Prompts, output_tokens: int) -> list[float]:
        (prompt,) = prompts
        stamps = Stamps()
        result = pipeline.generate(tensor(prompt), greedy(output_tokens), stamps)
        check_lengths([len(result.tokens[0]), len(stamps.instants)], output_tokens)
        return stamps.instants

    return generate


def main() -> None:
    job = json.load(sys.stdin)
    generate = (paged if job["paged"] else stateful)(job["model"], job["properties"])
    timings = []
    for batch in job["batches"]:
        start_s = time.perf_counter()
        instants = generate(batch["prompts"], batch["output_tokens"])
        timings.append([instants[0] - start_s, instants[-1] - start_s])
    print(json.dumps(timings))


if __name__ == "__main__":
    main()
