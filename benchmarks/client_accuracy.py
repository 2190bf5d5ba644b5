"""Checks `onset bench serve` against the times at which a scripted server really sent its tokens.

`untidy` plays awkward and broken streams. `capacity` holds 2,000 streams at 25 events/s each.
The client and the server get a core each. The exit status is 1 if a figure is off by over 1 ms and 2%.
"""

import argparse
import itertools
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from machine import ONSET, cpu_name
from paced_server import END, HEADER, PacedServer, Step, Stream, chunk

MOST_MEGABYTES = 200


def event(value: object, line_end: bytes = b"\n") -> bytes:
    return b"data: " + json.dumps(value).encode() + 2 * line_end


def content(text: str, line_end: bytes = b"\n") -> bytes:
    choice = {"index": 0, "delta": {"content": text}, "logprobs": None, "finish_reason": None}
    head = {"id": "chatcmpl-" + 32 * "0", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return event({**head, "choices": [choice]}, line_end)


def ending(tokens: int) -> bytes:
    usage = event({"choices": [], "usage": {"prompt_tokens": 64, "completion_tokens": tokens}})
    return chunk(usage + b"data: [DONE]\n\n") + END


def is_broken(number: int) -> bool:
    return number % 10 in (3, 7)


def untidy_script(number: int) -> Iterator[Step]:
    draws = random.Random(number)
    line_end = b"\r\n" if number % 2 else b"\n"
    yield 0, HEADER + chunk(event({"choices": [{"delta": {"role": "assistant"}}]}, line_end)), 0
    yield 0.01, chunk(content("", line_end) + b": still here" + 2 * line_end), 0
    at_s, total = draws.uniform(0.05, 0.3), 0
    for _ in range(5 if is_broken(number) else 20):
        tokens = draws.choice((1, 1, 3))
        data = chunk(content(tokens * " word", line_end))
        cut = draws.randrange(1, len(data) - 8)
        yield at_s - 0.005, data[:cut], 0
        yield at_s, data[cut:], tokens
        at_s, total = at_s + draws.uniform(0.01, 0.04), total + tokens
    if not is_broken(number):
        yield at_s + 0.02, ending(total), 0
    else:
        yield at_s, chunk(event({"error": {"message": "scripted"}})) + END if number % 10 == 3 else b"", 0


def steady_script(number: int) -> Iterator[Step]:
    tokens, gap_s, data = 400, 0.04, chunk(content(" word"))
    yield 0, HEADER, 0
    for index in range(tokens):
        yield 0.1 + index * gap_s, data, 1
    yield 0.1 + tokens * gap_s, ending(tokens), 0


@dataclass(frozen=True)
class Scenario:
    script: Callable[[int], Iterator[Step]]
    requests: int
    request_rate: int
    is_broken: Callable[[int], bool]


SCENARIOS = {
    "untidy": Scenario(untidy_script, 200, 20, is_broken),
    "capacity": Scenario(steady_script, 2000, 500, lambda _: False),
}


def play(scenario: Scenario) -> tuple[list[Stream], dict[str, Any], resource.struct_rusage]:
    cores = sorted(os.sched_getaffinity(0))
    server = PacedServer(scenario.script)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "result.json"
        command = (
            f"bench serve --backend openai-chat --model m --skip-tokenizer-init --port {server.port} "
            f"--input-len 256 --num-prompts {scenario.requests} --request-rate {scenario.request_rate} "
            "--burstiness inf"
        )
        os.sched_setaffinity(0, cores[-1:])
        client = subprocess.Popen([ONSET, *command.split(), "--result-filename", path], stdout=sys.stderr)
        os.sched_setaffinity(0, cores[:1])
        server.serve_while(lambda: not os.waitid(os.P_PID, client.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))
        usage = os.wait4(client.pid, 0)[2]
        return server.streams, json.loads(path.read_text()), usage


def schedule_s(streams: list[Stream], request_rate: int) -> dict[int, float]:
    """When each request was due. They are due evenly and none comes early, so the most punctual tells."""
    start_s = min(stream.arrived_s - stream.number / request_rate for stream in streams)
    return {stream.number: start_s + stream.number / request_rate for stream in streams}


def true_samples_s(streams: list[Stream], due_s: dict[int, float]) -> dict[str, list[float]]:
    sent = [stream.token_instants_s for stream in streams]
    return {
        "ttft": [s.token_instants_s[0] - due_s[s.number] for s in streams],
        "tpot": [(s.token_instants_s[-1] - s.token_instants_s[0]) / (s.tokens - 1) for s in streams],
        "itl": [later - earlier for instants in sent for earlier, later in itertools.pairwise(instants)],
        "e2el": [s.token_instants_s[-1] - due_s[s.number] for s in streams],
        "first_gap": [instants[1] - instants[0] for instants in sent],
    }


def figures_ms(samples_s: list[float]) -> dict[str, float]:
    cuts = statistics.quantiles(samples_s, n=100, method="inclusive")
    mean, most = statistics.fmean(samples_s), max(samples_s)
    figures = {"mean": mean, "median": cuts[49], "p90": cuts[89], "p99": cuts[98], "max": most}
    return {name: 1000 * seconds for name, seconds in figures.items()}


def compare_latencies(truth_s: dict[str, list[float]], result: dict[str, Any]) -> list[str]:
    """Prints a table, and returns the figures that are off."""
    faults = []
    print(
        "| Sent, and the client's error (ms) | Mean | Median | p90 | p99 | Max |\n|---|---|---|---|---|---|"
    )
    for metric, samples_s in truth_s.items():
        cells = []
        for name, true_ms in figures_ms(samples_s).items():
            error_ms = result[f"{name}_{metric}_ms"] - true_ms
            cells.append(f"{true_ms:.2f} {error_ms:+.2f}")
            if abs(error_ms) > max(1, 0.02 * true_ms):
                faults.append(f"{name}_{metric}_ms")
        print(f"| {metric} | {' | '.join(cells)} |")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    scenario = SCENARIOS[parser.parse_args().scenario]
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    streams, result, usage = play(scenario)
    whole = [stream for stream in streams if not scenario.is_broken(stream.number)]
    faults = compare_latencies(true_samples_s(whole, schedule_s(streams, scenario.request_rate)), result)
    tokens = sum(stream.tokens for stream in whole)
    counts = {"completed": len(whole), "failed": len(streams) - len(whole), "total_output_tokens": tokens}
    faults += [key for key, count in counts.items() if result[key] != count]
    duration_s = max(s.ended_s for s in streams) - streams[0].arrived_s + result["requests"]["scheduled_s"][0]
    if abs(result["output_throughput"] * duration_s / tokens - 1) > 0.02:
        faults.append("output_throughput")
    megabytes = usage.ru_maxrss * 1024 / 1e6
    if megabytes > MOST_MEGABYTES:
        faults.append("memory")

    print(
        f"\n{cpu_name()}: {result['completed']} completed, {result['failed']} failed; "
        f"{result['output_throughput']:.1f} tokens/s, sent {tokens / duration_s:.1f}; "
        f"at most {result['max_concurrent_requests']} streams and {result['max_output_tokens_per_s']:.0f} "
        f"tokens/s; p99 lag {result['p99_lag_ms']:.2f} ms; "
        f"{(usage.ru_utime + usage.ru_stime) / duration_s:.0%} of a core; {megabytes:.0f} MB"
    )
    sys.exit(f"Off: {', '.join(faults)}" if faults else 0)


if __name__ == "__main__":
    main()
