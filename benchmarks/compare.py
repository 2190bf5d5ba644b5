"""Compares Onset's speed with llama.cpp's, on the same random weights in the Qwen2.5-0.5B shape.

Both servers get the same threads and the same client, one at a time, and take turns to go first. The
peer's settings are tuned for each case and precision. Where llama-bench beats llama-server, its figure
is the one compared. Run this on an otherwise idle machine.
"""

import argparse
import dataclasses
import json
import shlex
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import checkpoint
import llama_cpp
from cases import CASES, MAX_MODEL_LEN, Case, measure, warm_up
from client import serve
from machine import CACHE, ONSET, BenchmarkError, cpu_name, positive, usable_cores

FORMAT_VERSION = 1
MODEL = CACHE / "bench" / "qwen2.5-0.5b"
TUNING_OUTPUT_TOKENS = 24
PEER_PROGRAMS = ["llama-server", "llama-bench"]


@dataclass(frozen=True)
class Precision:
    title: str
    onset_flags: tuple[str, ...]
    gguf: Path


PRECISIONS = {
    "16": Precision("bf16 / F16", (), MODEL / "f16.gguf"),
    "8": Precision("int8 / Q8_0", ("--quantization", "int8"), MODEL / "q8_0.gguf"),
}


@dataclass
class Row:
    case: Case
    precision: Precision
    peer_settings: llama_cpp.Settings
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # By program.

    def record(self, program: str, tokens_per_s: float) -> None:
        self.samples[program].append(tokens_per_s)
        note(f"  {self.case.title}, {self.precision.title}, {program}: {tokens_per_s:.1f} tokens/s")

    def medians(self) -> dict[str, float]:
        return {program: statistics.median(values) for program, values in self.samples.items()}

    def ratio(self) -> float | None:
        medians = self.medians()
        peers = [medians[program] for program in PEER_PROGRAMS if program in medians]
        return medians["onset"] / max(peers) if peers and "onset" in medians else None


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def ensure(path: Path, write: Callable[[Path], None]) -> None:
    """The file gets its name only once it is whole."""
    if not path.exists():
        note(f"Writing {path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".partial")
        write(draft)
        draft.rename(path)


def prepare(with_peer: bool) -> None:
    safetensors, f16, q8_0 = MODEL / "model.safetensors", PRECISIONS["16"].gguf, PRECISIONS["8"].gguf
    ensure(safetensors, checkpoint.write_safetensors)
    if with_peer:
        llama_cpp.install()
        ensure(f16, lambda draft: checkpoint.write_f16_gguf(safetensors, draft))
        ensure(q8_0, lambda draft: llama_cpp.quantize_q8_0(f16, draft))


def measure_peer_server(case: Case, gguf: Path, settings: llama_cpp.Settings, threads: int) -> float:
    with serve(llama_cpp.server_command(gguf, case, settings, threads)) as server:
        warm_up(server.port)
        return measure(case, server.port)


def tune_peer(row: Row, threads: int) -> None:
    short = dataclasses.replace(row.case, output_tokens=min(row.case.output_tokens, TUNING_OUTPUT_TOKENS))
    speeds = {}
    for settings in llama_cpp.CANDIDATES[row.case.name]:
        speeds[settings] = measure_peer_server(short, row.precision.gguf, settings, threads)
        note(f"  {row.case.title}, {row.precision.title}, {settings}: {speeds[settings]:.1f} tokens/s")
    row.peer_settings = max(speeds, key=lambda settings: speeds[settings])


def run_peer(rows: list[Row], options: argparse.Namespace) -> None:
    for row in rows:
        case, gguf, settings = row.case, row.precision.gguf, row.peer_settings
        row.record("llama-server", measure_peer_server(case, gguf, settings, options.threads))
        if case.streams == 1:
            row.record("llama-bench", llama_cpp.bench(gguf, case, settings, options.threads))


def run_onset(rows: list[Row], options: argparse.Namespace) -> None:
    """The rows share one precision, and so one server."""
    flags = ["--threads", str(options.threads), "--max-model-len", str(MAX_MODEL_LEN)]
    flags += [*rows[0].precision.onset_flags, *shlex.split(options.onset_flags)]
    with serve([ONSET, "serve", MODEL, *flags]) as server:
        warm_up(server.port)
        for row in rows:
            row.record("onset", measure(row.case, server.port))


RUNNERS = {"onset": run_onset, "llama.cpp": run_peer}


def run_all(options: argparse.Namespace) -> list[Row]:
    groups = [
        [Row(CASES[name], PRECISIONS[bits], llama_cpp.CANDIDATES[name][0]) for name in options.cases]
        for bits in options.precisions
    ]
    rows = [row for group in groups for row in group]
    if options.tune and "llama.cpp" in options.servers:
        note("Tuning llama.cpp")
        for row in rows:
            tune_peer(row, options.threads)
    for index in range(options.rounds):
        note(f"Round {index + 1} of {options.rounds}")
        for group in groups:
            for server in reversed(options.servers) if index % 2 else options.servers:
                RUNNERS[server](group, options)
    return rows


def spread(values: list[float] | None) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})" if values else "-"


def markdown(rows: list[Row], options: argparse.Namespace) -> str:
    table = [["Case", "Precision", "Onset", *PEER_PROGRAMS, "Ratio", "llama.cpp's settings"], ["---"] * 7]
    for row in rows:
        speeds = [spread(row.samples.get(program)) for program in ["onset", *PEER_PROGRAMS]]
        ratio = row.ratio()
        settings = f"`{row.peer_settings}`" if "llama-server" in row.samples else "-"
        table.append(
            [row.case.title, row.precision.title, *speeds, f"{ratio:.2f}" if ratio else "-", settings]
        )
    caption = (
        f"{cpu_name()}, {options.threads} threads. Tokens per second: median (lowest to highest) of "
        f"{options.rounds} rounds. The ratio is Onset's median over llama.cpp's higher one."
    )
    return "\n".join([caption, "", *(f"| {' | '.join(cells)} |" for cells in table)])


def report(rows: list[Row], options: argparse.Namespace) -> dict[str, object]:
    results = [
        {
            "case": dataclasses.asdict(row.case),
            "precision": row.precision.title,
            "peer_settings": str(row.peer_settings),
            "samples_tokens_per_s": row.samples,
            "median_tokens_per_s": row.medians(),
            "ratio": row.ratio(),
        }
        for row in rows
    ]
    return {
        "format_version": FORMAT_VERSION,
        "cpu": cpu_name(),
        "threads": options.threads,
        "model": MODEL.name,
        "peer": f"llama.cpp from llama-cpp-python {llama_cpp.VERSION}",
        "peer_tuned": options.tune,
        "onset_flags": options.onset_flags,
        "results": results,
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog='Example: make bench ARGS="--cases decode --precisions 8 --rounds 5"',
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--rounds", type=positive, default=3, help="default: %(default)s")
    parser.add_argument("--threads", type=positive, default=usable_cores(), help="default: %(default)s")
    for flag, choices in (("--cases", CASES), ("--precisions", PRECISIONS), ("--servers", RUNNERS)):
        parser.add_argument(
            flag, nargs="+", choices=list(choices), default=list(choices), help="default: all"
        )
    parser.add_argument("--no-tune", dest="tune", action="store_false", help="skip tuning the peer")
    parser.add_argument("--onset-flags", default="", metavar="FLAGS", help="further flags for onset serve")
    parser.add_argument(
        "--json",
        type=Path,
        default=MODEL.parent / "compare.json",
        metavar="FILE",
        help="default: %(default)s",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if "onset" in options.servers and not ONSET.exists():
        raise BenchmarkError(f"{ONSET} is missing; run make build")
    prepare(with_peer="llama.cpp" in options.servers)
    rows = run_all(options)
    print(markdown(rows, options))
    options.json.write_text(json.dumps(report(rows, options), indent=2) + "\n")
    note(f"Wrote {options.json}")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
