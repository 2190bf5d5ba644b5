"""Starts a server and times streamed completions. Every server is measured through this code."""

import contextlib
import http.client
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from machine import BenchmarkError

HOST = "127.0.0.1"
TIMEOUT_S = 600
POLL_S = 0.005


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    spawned_s: float  # By time.perf_counter(), like all instants here.


@dataclass(frozen=True)
class Stream:
    sent_s: float
    first_token_s: float
    last_token_s: float
    prompt_tokens: int
    output_tokens: int


def is_healthy(port: int) -> bool:
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_S)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False


@contextlib.contextmanager
def serve(command: Sequence[str | Path]) -> Iterator[Server]:
    """Runs `command --port N` for the length of the block, which starts once the server is healthy."""
    with socket.create_server((HOST, 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        # Being terminated must unwind the stack, or the server would outlive us.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        spawned_s = time.perf_counter()
        process = subprocess.Popen([*command, "--port", str(port)], stdout=log, stderr=log)
        try:
            while not is_healthy(port):
                if process.poll() is not None or time.perf_counter() - spawned_s > TIMEOUT_S:
                    log.seek(0)
                    raise BenchmarkError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(POLL_S)
            yield Server(process, port, spawned_s)
        finally:
            process.kill()
            process.wait()


def complete(port: int, prompt: list[int] | str, output_tokens: int) -> Stream:
    """Fails unless the server's own count shows all the work done, and none of it taken from a cache."""
    body = {
        "prompt": prompt,
        "max_tokens": output_tokens,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    payload = json.dumps(body).encode()
    with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=TIMEOUT_S)) as connection:
        sent_s = time.perf_counter()
        connection.request("POST", "/v1/completions", payload, {"Content-Type": "application/json"})
        response = connection.getresponse()
        if response.status != 200:
            raise BenchmarkError(f"HTTP {response.status}: {response.read(500)!r}")
        # Parsing waits until the stream ends, because the client shares the server's cores.
        lines = [(time.perf_counter(), line) for line in response if line.startswith(b"data: {")]

    chunks = [(instant, json.loads(line.removeprefix(b"data: "))) for instant, line in lines]
    arrivals = [instant for instant, chunk in chunks if any(c.get("text") for c in chunk.get("choices", []))]
    usage = (chunks[-1][1].get("usage") if chunks else None) or {}
    if not arrivals or usage.get("completion_tokens") != output_tokens:
        raise BenchmarkError(f"asked for {output_tokens} tokens, but the stream ended with {lines[-1:]}")
    cached_tokens = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    if cached_tokens or (isinstance(prompt, list) and usage["prompt_tokens"] != len(prompt)):
        raise BenchmarkError(f"the server did not compute the prompt as it was sent: {usage}")
    return Stream(sent_s, arrivals[0], arrivals[-1], usage["prompt_tokens"], output_tokens)
