"""Made-up benchmark runs, and the result files that Onset and vLLM would save for them."""

import json
import subprocess

import numpy as np
from support import BUILD

HOSTILE = '</script><img src=x onerror="document.title=1">\x1b[2J\x9b\n<!--<script>=1+1'


def make_run(
    ttft_ms=50, tpot_ms=45, *, count=120, tokens=20, rate=10, spread=0.2, seed=0, phases=False, **settings
):
    """Poisson arrivals, and log-normal latencies around the given medians."""
    random = np.random.default_rng(seed)
    starts = np.cumsum(random.exponential(1 / rate, count)) if rate else np.zeros(count)
    requests = []
    for start in starts:
        ttft = ttft_ms / 1000 * random.lognormal(0, spread)
        gaps = tpot_ms / 1000 * random.lognormal(0, spread / 2) * random.lognormal(0, spread / 2, tokens - 1)
        request = {"scheduled_s": start, "ttft_s": ttft, "itls_s": list(gaps), "e2e_s": ttft + gaps.sum()}
        request |= {"input_tokens": 100, "output_tokens": tokens, "http_status": 200, "lag_s": 5e-5}
        if phases:
            queue = random.uniform(0, 0.5)
            request["phases_ms"] = [["queue", ttft * 900 * queue], ["prefill", ttft * 900 * (1 - queue)]]
        requests.append(request)
    duration = max(request["scheduled_s"] + request["e2e_s"] for request in requests)
    run = {"backend": "openai", "model_id": "m", "request_rate": rate, "duration_s": duration}
    return run | {"requests": requests} | settings


def one_at_a_time(service_ms, *, count=200, rate=None, seed=0, **settings):
    """A server that takes requests in turn, so that a queue grows when they arrive faster."""
    run = make_run(service_ms, 0.05, count=count, tokens=2, rate=rate, seed=seed, **settings)
    clock = 0
    for request in run["requests"]:
        queued = max(0, clock - request["scheduled_s"])
        request["ttft_s"] += queued
        request["e2e_s"] += queued
        clock = request["scheduled_s"] + request["e2e_s"]
    return run | {"duration_s": clock}


def make_sweep(label, highest_passing, rates=(2, 4, 8, 16)):
    runs = [
        make_run(
            40 if rate <= highest_passing else 900,
            20 + rate,
            count=30,
            rate=rate,
            label=label,
            ttft_target_ms=200,
        )
        for rate in rates
    ]
    return {"runs": runs, "highest_passing": highest_passing}


def fail(run, count, error="HTTP 429: busy"):
    for request in run["requests"][:count]:
        request.update(error=error, http_status=429, ttft_s=0, e2e_s=0.001, itls_s=[], output_tokens=0)
    return run


def probe(mode, run):
    command = [BUILD / "probe_results", mode]
    return subprocess.run(
        command, input=json.dumps(run).encode(), capture_output=True, check=True
    ).stdout.decode()


def save(folder, name, run):
    path = folder / f"{name}.json"
    path.write_text(probe("json", run))
    return path


def samples_ms(run):
    good = [request for request in run["requests"] if "error" not in request]
    seconds = {
        "ttft": [r["ttft_s"] for r in good],
        "tpot": [
            (r["e2e_s"] - r["ttft_s"]) / (r["output_tokens"] - 1) for r in good if r["output_tokens"] > 1
        ],
        "itl": [gap for r in good for gap in r["itls_s"]],
        "e2el": [r["e2e_s"] for r in good],
        "first_gap": [r["itls_s"][0] for r in good if r["itls_s"]],
    }
    return {metric: np.array(values) * 1000 for metric, values in seconds.items()}


def vllm_result(run, *, old=False, detailed=False):
    requests, duration = run["requests"], run["duration_s"]
    good = [request for request in requests if "error" not in request]
    tokens_in, tokens_out = (sum(r[key] for r in good) for key in ("input_tokens", "output_tokens"))
    result = {
        "date": "20250101-120000",
        "backend": "vllm",
        "model_id": run["model_id"],
        "tokenizer_id": run["model_id"],
        "num_prompts": len(requests),
        "request_rate": run["request_rate"] or "inf",
        "burstiness": 1.0,
        "max_concurrency": None,
        "duration": duration,
        "completed": len(good),
        "total_input_tokens": tokens_in,
        "total_output_tokens": tokens_out,
        "request_throughput": len(good) / duration,
        "request_goodput:" if old else "request_goodput": None,
        "output_throughput": tokens_out / duration,
        "total_token_throughput": (tokens_in + tokens_out) / duration,
    }
    for metric in ("ttft", "tpot", "itl"):
        values = samples_ms(run)[metric]
        figures = {
            "mean": values.mean(),
            "median": np.median(values),
            "std": values.std(),
            "p99": np.percentile(values, 99),
        }
        result |= {f"{name}_{metric}_ms": value for name, value in figures.items()}
    if not old:
        result |= {"label": None, "failed": len(requests) - len(good)}
    if detailed:
        columns = {
            "input_lens": "input_tokens",
            "output_lens": "output_tokens",
            "ttfts": "ttft_s",
            "itls": "itls_s",
        }
        columns |= {"generated_texts": "text", "errors": "error"}
        result |= {key: [r.get(field, "") for r in requests] for key, field in columns.items()}
        if not old:
            result["start_times"] = [9000 + r["scheduled_s"] for r in requests]
    return result
