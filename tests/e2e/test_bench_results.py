"""A run's figures against numpy, and the files that hold them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from cli import assert_fails, onset
from result_support import HOSTILE, fail, make_run, probe, samples_ms, save, vllm_result

# Every release must open this file. Never change it; add another for a new version.
VERSION_1 = Path(__file__).parent / "samples" / "bench-run-v1.json"


def result_of(run, mode="json"):
    return json.loads(probe(mode, run), parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.mark.parametrize("count", [1, 2, 7, 400])
def test_figures_equal_numpys(count):
    run = fail(make_run(count=count + 3, spread=1, seed=count, percentiles=[0, 25, 99, 99.9]), 3)
    if count > 2:
        run["requests"][3].update(output_tokens=1, itls_s=[], e2e_s=run["requests"][3]["ttft_s"])
        run["requests"][4]["output_tokens"] *= 3
    result = result_of(run)
    for metric, values in samples_ms(run).items():
        expected = {
            "mean": values.mean(),
            "median": np.median(values),
            "std": values.std(),
            "max": values.max(),
        }
        expected |= {f"p{percent}": np.percentile(values, percent) for percent in (0, 25, 90, 99, 99.9)}
        assert {name: result[f"{name}_{metric}_ms"] for name in expected} == pytest.approx(expected, rel=1e-5)
        assert result["quantiles_ms"][metric] == pytest.approx(np.percentile(values, range(101)), rel=1e-5)
        assert result["sample_counts"][metric] == len(values)
    for key, interval in result["ci95"].items():
        assert (
            interval is None
            or interval[0] <= result[key] * (1 + 1e-6)
            and result[key] <= interval[1] * (1 + 1e-6)
        ), key


def test_the_order_of_requests_does_not_matter():
    run = make_run()
    expected = result_of(run)
    np.random.default_rng(0).shuffle(run["requests"])
    result = result_of(run)
    assert (result["ci95"], result["requests"]) == (expected["ci95"], expected["requests"])


def test_it_has_vllms_keys_and_values():
    run = fail(make_run(rate=None, backend="vllm"), 2)
    expected = vllm_result(run, detailed=True)
    result = result_of(run, "detailed")
    assert set(expected) <= set(result)
    for key in set(expected) - {"date", "tokenizer_id", "itls", "start_times"}:
        is_figure = isinstance(expected[key], float)
        assert result[key] == (pytest.approx(expected[key], rel=1e-5) if is_figure else expected[key]), key
    assert np.concatenate(result["itls"]) == pytest.approx(np.concatenate(expected["itls"]))
    assert "itls" not in result_of(run)


def test_a_failure_misses_the_targets_and_is_counted_by_cause():
    run = fail(make_run(ttft_target_ms=55, tpot_target_ms=50), 10)
    for index in range(3):
        run["requests"][index].update(error=f"HTTP 400: {index + 98} tokens are too many", http_status=400)
    samples = samples_ms(run)
    good = np.sum((samples["ttft"] <= 55) & (samples["tpot"] <= 50))
    result = result_of(run)
    assert result["good_share"] == pytest.approx(good / 120)
    assert result["request_goodput"] == pytest.approx(good / run["duration_s"])
    assert result["failures"] == [
        {"cause": "HTTP 429: busy", "count": 7},
        {"cause": "HTTP 400: 98 tokens are too many", "count": 3},
    ]


def test_no_success_gives_no_latency():
    result = result_of(fail(make_run(count=5), 5))
    assert (result["completed"], result["mean_ttft_ms"], result["output_throughput"]) == (0, None, 0)


def test_peaks():
    request = {"ttft_s": 0.25, "itls_s": [0.5] * 3, "e2e_s": 1.75, "output_tokens": 8}
    result = result_of({"duration_s": 4, "requests": [request | {"scheduled_s": at} for at in (0, 1, 1.75)]})
    assert (result["max_concurrent_requests"], result["max_output_tokens_per_s"]) == (2, 8)


def test_phases_are_summed_up():
    run = make_run(phases=True)
    queue = [request["phases_ms"][0][1] for request in run["requests"]]
    expected = {
        "mean_ms": np.mean(queue),
        "median_ms": np.median(queue),
        "p99_ms": np.percentile(queue, 99),
    }
    result = result_of(run)
    assert result["phases"][0].pop("name") == "queue"
    assert result["phases"][0] == pytest.approx(expected, rel=1e-5)
    assert result["requests"]["phases_ms"]["queue"] == pytest.approx(queue, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda r: {"lag_s": 0.02}, "load generator is a bottleneck"),
        (lambda r: {"cached_tokens": 99}, "99% of the prompt tokens came from a warm cache"),
        (lambda r: {"ttft_s": r["scheduled_s"], "e2e_s": r["scheduled_s"] + 1}, "not keeping up"),
    ],
)
def test_warnings(change, words):
    run = make_run()
    assert "Warning" not in probe("text", run)
    for request in run["requests"]:
        request.update(change(request))
    assert words in probe("text", run)
    assert len(result_of(run)["warnings"]) == 1


def test_a_small_sample_is_named():
    assert "A p99 needs 368 values" in probe("text", make_run(count=100))
    assert "too small" not in probe("text", make_run(count=2000, tokens=3))


def test_metadata_never_replaces_a_figure():
    metadata = {"gpu": "none", "completed": "9", "ttfts": "x", "format_version": "7"}
    result = result_of(make_run(count=3, metadata=metadata))
    assert (result["gpu"], result["completed"], result["format_version"]) == ("none", 3, 1)
    assert result["metadata"] == metadata and "ttfts" not in result


def test_users_text_cannot_drive_the_terminal(tmp_path):
    run = fail(make_run(label="\x1b[1m\nb", model_id=HOSTILE, warnings=[HOSTILE]), 1, HOSTILE)
    run["requests"][1]["phases_ms"] = [[HOSTILE[::-1], 1]]
    compared = onset("bench", "compare", save(tmp_path, "a", run), save(tmp_path, "b", make_run())).stdout
    for text in (probe("text", run), compared):
        assert "\\x1b[2J" in text
        assert not any(part in text for part in ("\x1b", "\x9b", "\n<!--"))


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ('a,"b"\r\nc é', 'a,"b"\r\nc é'),
        ("Qwen2.5-7B", "Qwen2.5-7B"),
        *[(f"{sign}SUM(A1)", f"'{sign}SUM(A1)") for sign in "=+-@"],
        (" \t=1", " \t'=1"),
        ("a;=1", "a;'=1"),
    ],
)
def test_csv_cells_stay_text(text, cell):
    run = fail(make_run(count=2, label=text, model_id=text, phases=True), 1, text)
    run["requests"][1]["text"] = text
    failed, good = csv.DictReader(io.StringIO(probe("csv", run), newline=""))
    assert {failed["label"], failed["model_id"], failed["error"], good["generated_text"]} == {cell}
    assert failed["ttft_s"] == ""
    assert float(good["ttft_s"]) == pytest.approx(run["requests"][1]["ttft_s"], abs=1e-6)
    assert float(good["phase_queue_ms"]) == pytest.approx(run["requests"][1]["phases_ms"][0][1], abs=1e-3)


def test_version_1_still_opens():
    figures = json.loads(onset("bench", "compare", VERSION_1, VERSION_1, "--json").stdout)["figures"]
    assert figures["median_ttft_ms"]["values"] == [45, 45]
    assert figures["median_ttft_ms"]["ci95"][0] == [20, 70]
    assert figures["failed"]["values"] == [1, 1]


def test_no_key_of_version_1_is_dropped():
    stored, written = json.loads(VERSION_1.read_text()), result_of(make_run())
    assert set(stored) <= set(written)
    for part in ("ci95", "sample_counts", "quantiles_ms", "requests", "environment"):
        assert set(stored[part]) <= set(written[part])


def test_new_keys_are_ignored_and_a_new_version_is_refused(tmp_path):
    path = tmp_path / "new.json"
    path.write_text(json.dumps(json.loads(VERSION_1.read_text()) | {"later": {"key": [1]}}))
    assert onset("bench", "compare", VERSION_1, path).returncode == 0
    path.write_text(json.dumps({"format": "onset-bench-run", "format_version": 2, "completed": []}))
    assert_fails(onset("bench", "compare", VERSION_1, path), "new.json", "format version 2", "upgrade Onset")
