"""`onset bench compare`: verdicts, noise, unequal work, and vLLM's files."""

import json

import numpy as np
import pytest
from cli import assert_fails, onset
from result_support import fail, make_run, make_sweep, one_at_a_time, samples_ms, save, vllm_result


def compare_files(*arguments):
    result = onset("bench", "compare", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def compare(tmp_path):
    """Takes runs, or results as vLLM saves them, and calls them a, b and c."""

    def path_of(name, run):
        if "requests" in run or "runs" in run:
            return save(tmp_path, name, run)
        (tmp_path / f"{name}.json").write_text(json.dumps(run))
        return tmp_path / f"{name}.json"

    return lambda *runs, flags=(): compare_files(*map(path_of, "abc", runs), *flags)


def winners(comparison):
    return [verdict["winner"] for verdict in comparison["verdicts"].values()]


def test_a_quick_start_against_a_quick_pace(tmp_path):
    files = [
        save(tmp_path, "a", make_run(50, 45, spread=0)),
        save(tmp_path, "b", make_run(330, 24, spread=0)),
    ]
    text = " ".join(onset("bench", "compare", *files).stdout.split())
    assert "Chat: b is better. A 200-token reply takes 5.11 s on b and 9.0" in text
    assert "Code completion: a is better. A 10-token reply takes 455 ms on a and 546 ms on b." in text
    assert "Batch work: Cannot tell." in text and "both kept up" in text
    assert "cross at about 14 output tokens: a finishes shorter replies first" in text
    assert "Warning" not in text
    assert compare_files(*files)["crossover"]["output_tokens"] == pytest.approx(1 + 280 / 21)
    assert winners(compare_files(*files, "--chat-tokens", 5, "--completion-tokens", 40)) == ["a", "b", None]


@pytest.mark.parametrize("old", [True, False])
@pytest.mark.parametrize("detailed", [True, False])
def test_vllms_files_give_the_same_verdict(compare, old, detailed):
    runs = [make_run(50, 45, spread=0.05), make_run(330, 24, spread=0.05)]
    comparison = compare(*(vllm_result(run, old=old, detailed=detailed) for run in runs))
    assert winners(comparison) == ["b", "a", None]
    assert comparison["warnings"] == []
    assert ("median_first_gap_ms" in comparison["figures"]) == detailed
    if detailed:
        expected = [np.median(samples_ms(run)["e2el"]) for run in runs]
        assert comparison["figures"]["median_e2el_ms"]["values"] == pytest.approx(expected)


def test_bare_means_name_a_leader_but_no_winner(compare):
    verdicts = compare({"mean_ttft_ms": 50, "mean_tpot_ms": 45}, {"mean_ttft_ms": 330, "mean_tpot_ms": 24})[
        "verdicts"
    ]
    assert [(verdict["outcome"], verdict["leader"]) for verdict in verdicts.values()] == [
        ("unsure", "b"),
        ("unsure", "a"),
        ("no_answer", None),
    ]


def test_repeats_are_noise(compare):
    runs = [make_run(spread=0.6, seed=seed) for seed in (1, 2)]
    comparison = compare(*runs)
    assert winners(comparison) == [None] * 3 and comparison["crossover"] is None
    assert "within noise" in comparison["verdicts"]["chat"]["reason"]
    assert comparison["figures"]["median_ttft_ms"]["finding"] == "noise"
    assert comparison["figures"]["p99_ttft_ms"]["outcome"] != "clear"


def outcomes(comparison):
    return [verdict["outcome"] for verdict in comparison["verdicts"].values()]


@pytest.mark.parametrize("as_saved", [lambda run: run, lambda run: vllm_result(run, detailed=True)])
@pytest.mark.parametrize("slower_ms", [20, 3.5])
def test_a_growing_queue_does_not_hide_a_slower_server(compare, as_saved, slower_ms):
    comparison = compare(as_saved(one_at_a_time(slower_ms)), as_saved(one_at_a_time(2, seed=1)))
    assert winners(comparison) == ["b"] * 3
    for key in ("mean_ttft_ms", "median_ttft_ms", "median_e2el_ms"):
        assert comparison["figures"][key]["winner"] == "b"


def test_sweeps_with_far_apart_limits_have_a_winner(compare):
    def sweep(service_ms, limit):
        runs = [one_at_a_time(service_ms, count=20, rate=rate) for rate in (10, 30, 90)]
        return {"runs": runs, "highest_passing": limit}

    assert winners(compare(sweep(13, 90), sweep(53, 10)))[:2] == ["a", "a"]


@pytest.mark.parametrize("other", [one_at_a_time(2, seed=1), one_at_a_time(2, count=400)])
def test_a_wide_interval_is_unsure_and_not_noise(compare, other):
    comparison = compare(one_at_a_time(2), other)
    assert outcomes(comparison)[:2] == ["unsure"] * 2
    assert comparison["figures"]["median_ttft_ms"]["finding"] == "cannot tell"


def test_a_small_difference_needs_details(compare):
    runs = [make_run(50, 45, count=400), make_run(54, 48.6, count=400, seed=1)]
    assert compare(*map(vllm_result, runs))["verdicts"]["chat"]["outcome"] == "unsure"
    assert compare(*(vllm_result(run, detailed=True) for run in runs))["verdicts"]["chat"]["winner"] == "a"


def test_a_reader_prefers_a_prompt_start_to_an_early_end(compare):
    chat = compare(make_run(100, 40), make_run(3000, 10))["verdicts"]["chat"]
    assert chat["winner"] == "a" and "faster than people read" in chat["reason"]
    assert compare(make_run(100, 400), make_run(3000, 10))["verdicts"]["chat"]["winner"] == "b"


def test_a_winners_stalls_are_named(compare):
    stalling = make_run(50, 10)
    for request in stalling["requests"][::3]:
        request["itls_s"][5] += 0.8
        request["e2e_s"] += 0.8
    assert "But a has the worse p99 gap" in compare(stalling, make_run())["verdicts"]["chat"]["reason"]


def saturated(tpot_ms):
    run = make_run(20, tpot_ms, rate=None, spread=0.05, max_concurrency=1)
    clock = 0
    for request in run["requests"]:
        request["scheduled_s"], clock = clock, clock + request["e2e_s"]
    return run | {"duration_s": clock}


def test_batch_work_goes_to_the_highest_throughput_of_three(compare):
    assert winners(compare(saturated(30), saturated(20), saturated(40))) == ["b"] * 3
    assert compare(saturated(30), saturated(20), saturated(20.1))["verdicts"]["batch"]["outcome"] == "noise"


def test_shedding_load_does_not_win(compare):
    comparison = compare(fail(make_run(10, 10), 30), make_run())
    assert winners(comparison) == ["b"] * 3
    assert "a is ruled out: 25% of its requests failed" in comparison["verdicts"]["chat"]["reason"]
    assert winners(compare(fail(make_run(), 120), fail(make_run(), 120))) == [None] * 3


@pytest.mark.parametrize(("failures", "winner"), [(1, "a"), (2, "a"), (3, "b")])
def test_a_stray_failure_does_not_rule_a_run_out(compare, failures, winner):
    comparison = compare(fail(make_run(10, 2, count=50), failures), make_run(500, 100, count=50))
    assert winners(comparison)[:2] == [winner] * 2
    assert f"requests failed (a: {failures} of 50" in comparison["warnings"][0]


def test_a_run_with_no_finished_request_takes_no_part(compare):
    empty = saturated(30) | {"requests": [], "interrupted": True}
    comparison = compare(empty, saturated(30))
    assert outcomes(comparison) == ["no_answer"] * 3
    assert "a is left out: none of its requests finished" in comparison["verdicts"]["batch"]["reason"]
    assert comparison["figures"]["output_throughput"]["outcome"] == "no_answer"
    assert winners(compare(empty, saturated(30), saturated(20))) == ["c"] * 3


def test_turns_do_not_count_as_arriving_conversations(compare):
    runs = [one_at_a_time(ms, count=80, request_rate=20, num_prompts=20) for ms in (20, 40)]
    assert compare(*runs)["verdicts"]["batch"]["winner"] == "a"


def test_a_trace_is_a_paced_load(compare):
    runs = [make_run(ttft, request_rate=None, trace_span_s=14, max_concurrency=99) for ttft in (50, 100)]
    comparison = compare(*runs)
    assert comparison["equal_work"] and "a trace over 14 s" in comparison["runs"][0]["description"]
    assert "both kept up" in comparison["verdicts"]["batch"]["reason"]
    comparison = compare(runs[0], runs[0] | {"trace_span_s": 1.4})
    assert not comparison["equal_work"] and "b: a trace over 1.4 s" in comparison["warnings"][0]


@pytest.mark.parametrize(
    ("load", "winner"),
    [
        ({"request_rate": 10}, "b"),
        ({"request_rate": None, "trace_span_s": 12}, "b"),
        ({"request_rate": None}, "a"),
    ],
)
@pytest.mark.parametrize("short_wait_ms", [0, 16])
def test_the_wait_for_a_slot_counts_in_a_paced_run(compare, load, winner, short_wait_ms):
    a, b = (make_run(ttft, 2, spread=0, max_concurrency=4, **load) for ttft in (11, 101))
    comparison = compare(with_each(a, slot_wait_s=0.985), with_each(b, slot_wait_s=short_wait_ms / 1000))
    assert winners(comparison)[:2] == [winner] * 2
    assert comparison["figures"]["median_ttft_ms"]["values"] == pytest.approx([11, 101])
    if winner == "a":
        assert "median_slot_wait_ms" not in comparison["figures"]
    else:
        assert comparison["figures"]["median_slot_wait_ms"]["values"] == pytest.approx([985, short_wait_ms])
        assert f"TTFT {101 + short_wait_ms} ms against 996 ms" in comparison["verdicts"]["chat"]["reason"]
        assert "include the wait" in comparison["verdicts"]["chat"]["reason"]


def test_vllms_missing_slot_wait_is_named(compare):
    run = make_run(max_concurrency=4)
    assert "b lacks the wait" in compare(run, vllm_result(run) | {"max_concurrency": 4})["warnings"][-1]


def test_unknown_settings_and_another_name_for_a_backend_do_not_differ(compare):
    run = make_run(request_settings="temperature=0")
    assert compare(run, run | {"backend": "vllm"}, vllm_result(run))["equal_work"]


def test_pythons_infinity_is_an_even_pace(compare):
    run = vllm_result(make_run())
    comparison = compare(
        run | {"burstiness": float("inf"), "std_ttft_ms": float("inf")}, run | {"burstiness": "inf"}
    )
    assert comparison["equal_work"] and "burstiness inf" in comparison["runs"][0]["description"]


def with_each(run, **fields):
    return run | {"requests": [request | fields for request in run["requests"]]}


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (make_run(tokens=10), "output lengths differ (a: 20.0; b: 10.0)"),
        (with_each(make_run(), input_tokens=50), "input lengths differ (a: 100; b: 50.0)"),
        (fail(make_run(), 1), "requests failed (a: 0 of 120; b: 1 of 120)"),
        (vllm_result(fail(make_run(), 4), old=True), "requests failed (a: 0 of 120; b: 4 of 120)"),
        (
            with_each(make_run(), cached_tokens=30),
            "warm cache served different shares of the prompts (a: unknown; b: 30%)",
        ),
        (make_run(rate=5), "load differs (a: 10 requests/s; b: 5 requests/s)"),
        (make_run(max_concurrency=4), "at most 4 at once"),
        (make_run(request_settings="top_k=5"), "request settings differ (a: defaults; b: top_k=5)"),
        (make_run(backend="openai-chat"), "backends differ (a: openai; b: openai-chat)"),
        (make_run(count=60), "numbers of prompts differ"),
        (make_run(interrupted=True), "b was interrupted"),
    ],
)
def test_unequal_work_is_named(compare, other, words):
    comparison = compare(make_run(), other)
    assert not comparison["equal_work"]
    assert words in comparison["warnings"][0]


def test_sweeps_meet_at_a_load_that_both_tried(compare):
    comparison = compare(make_sweep("x", 4, rates=(2, 8, 4, 6)), make_sweep("y", 8))
    assert all("8 requests/s" in run["description"] for run in comparison["runs"])
    assert comparison["capacity"] == [
        f"{name}: 99% of requests meet ttft:200 up to {rate} requests/s." for name, rate in ("x4", "y8")
    ]


def test_an_interrupted_step_is_no_limit(compare):
    sweep = make_sweep("x", 4, rates=(2, 4, 8))
    sweep["runs"][2]["interrupted"] = True
    comparison = compare(sweep, make_sweep("y", 8))
    assert all("4 requests/s" in run["description"] for run in comparison["runs"])
    assert (
        "up to 4 requests/s, the highest load tried. The sweep was interrupted" in comparison["capacity"][0]
    )
    comparison = compare({"runs": sweep["runs"][2:]}, make_sweep("y", 8))
    assert comparison["capacity"][0] == "x was interrupted in its first step, so it found no limit."


def test_a_sweep_that_the_client_limited_is_named(compare):
    sweep = make_sweep("x", 4)
    sweep["runs"][3] = with_each(sweep["runs"][3], lag_s=0.5)
    (warning,) = compare(sweep, make_sweep("y", 4))["warnings"]
    assert "x: the load generator lagged at 16 requests/s" in warning


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda a, b: f"{json.dumps(a)}\n{json.dumps(b)}",
        lambda a, b: json.dumps(a) + json.dumps(b),
        lambda a, b: json.dumps([a, b]),
        lambda a, b: "".join(f"\ufeff\n{json.dumps(each, indent=2)}\n\n" for each in (a, b)).replace(
            "\n", "\r\n"
        ),
    ],
)
def test_files_as_people_save_them(tmp_path, as_saved):
    a = vllm_result(make_run(rate=None), old=True) | {"request_goodput:": 2.5, "label": 'NaN}"{\\'}
    b = a | {"request_rate": float("inf"), "std_itl_ms": float("nan"), "x": float("-inf"), "label": None}
    path = tmp_path / "runs.json"
    path.write_bytes(as_saved(a, b).encode())
    comparison = compare_files(path)
    assert [run["name"] for run in comparison["runs"]] == ['NaN}"{\\', "runs"]
    assert comparison["figures"]["request_goodput"]["values"] == [2.5, 2.5]
    assert comparison["warnings"] == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"ttft,tpot\n1,2", "line 1: not JSON"),
        (b'{"mean_ttft_ms": 1}\n\n{"mean_ttft_ms": 1', "line 3: invalid JSON"),
        (b'{"model_type": "llama"}', "not a benchmark result"),
        (b'{"mean_ttft_ms": "fast"}', "`mean_ttft_ms` must be a number"),
        (b'{"mean_ttft_ms": -1}', "must not be negative"),
        (b'{"mean_ttft_ms": 1, "ttfts": [1], "itls": []}', "`itls` must be an array as long as `ttfts`"),
        (b'{"mean_ttft_ms": 1}', "only one result"),
        pytest.param(b'{"mean_ttft_ms": 1}' * 201, "limit of 200", id="many"),
        pytest.param(b"[" * 100_000, "nested deeper", id="deep"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, words):
    (tmp_path / "bad.json").write_bytes(content)
    assert_fails(onset("bench", "compare", tmp_path / "bad.json"), "bad.json", words)


@pytest.mark.parametrize("command", ["compare", "report"])
def test_usage(tmp_path, command):
    assert f"Example:\n  onset bench {command} " in onset("bench", command, "--help").stdout
    assert_fails(onset("bench", command), "FILES", status=2)
    assert_fails(onset("bench", command, "a", "b", "--chat-tokens", 0), "--chat-tokens", status=2)
    assert_fails(onset("bench", command, tmp_path / "none.json"), "cannot read", "none.json")
    path = save(tmp_path, "a", make_run(count=3))
    assert_fails(onset("bench", command, "--html", path, path, path), "names a result file")
    assert_fails(onset("bench", command, path, path, "--html", tmp_path), "cannot write")
