"""`onset bench sweep` against servers whose capacity does not depend on timing."""

import json
import signal
import subprocess

from cli import assert_fails, onset
from scripted_server import ScriptedServer, full_reply
from support import ONSET

TARGET = ("--goodput", "ttft:60000")


def refusing(numbers):
    return lambda call: call.answer(503, {"error": "full"}) if call.number in numbers else full_reply(call)


def test_a_refusal_is_a_miss_and_one_in_a_hundred_is_allowed():
    with ScriptedServer(refusing({100, 200, 201})) as server:
        sweep = server.bench(*TARGET, "--max-concurrency", "4,1,2", command="sweep", prompts=100)
    assert [(run["max_concurrency"], run["failed"]) for run in sweep["runs"]] == [(1, 0), (2, 1), (4, 2)]
    assert (sweep["variable"], sweep["highest_passing"]) == ("max_concurrency", 2)
    assert len({body["prompt"] for body in server.bodies}) == 300


def test_the_search_doubles_then_bisects(tmp_path):
    steps_that_miss = (3, 4)
    with ScriptedServer(refusing({16 * step for step in steps_that_miss})) as server:
        flags = ("--search", "concurrency", "--html", tmp_path / "sweep.html")
        sweep = server.bench(*TARGET, *flags, command="sweep", prompts=16)
    assert [run["max_concurrency"] for run in sweep["runs"]] == [1, 2, 4, 8, 6, 5]
    assert sweep["highest_passing"] == 5
    assert (tmp_path / "sweep.html").exists()


def test_a_rate_that_was_not_sustained_is_no_pass_and_ends_the_search():
    with ScriptedServer() as server:
        result = onset(*server.arguments("sweep", *TARGET, "--search-start", 65536, "--json"))
    sweep = json.loads(result.stdout)
    assert (sweep["variable"], sweep["highest_passing"], len(sweep["runs"])) == ("request_rate", None, 1)
    assert any("too short" in warning for warning in sweep["runs"][0]["warnings"])
    assert "No rate passed: the step at 65536 was too short" in result.stderr
    assert "raise --num-prompts" in result.stderr


def test_a_sustained_rate_passes():
    with ScriptedServer() as server:
        sweep = server.bench(*TARGET, "--request-rate", "1e6,2", command="sweep")
    assert ([run["request_rate"] for run in sweep["runs"]], sweep["highest_passing"]) == ([2, 1e6], 2)


def test_a_small_file_still_gives_each_step_fresh_prompts(tmp_path):
    path = tmp_path / "prompts.jsonl"
    path.write_text('{"prompt": "alpha"}\n{"prompt": "beta"}\n')
    with ScriptedServer() as server:
        flags = ("--dataset-name", "custom", "--dataset-path", path, "--max-concurrency", "1,2")
        server.bench(*TARGET, *flags, command="sweep", prompts=2)
    assert sorted(body["prompt"] for body in server.bodies) == ["2: alpha", "2: beta", "alpha", "beta"]


def test_after_a_timeout_the_next_step_waits_for_the_server():
    with ScriptedServer(lambda c: full_reply(c) if c.number else c.wait_for_client_to_leave()) as server:
        flags = ("--request-rate", "100,200", "--request-timeout", 2)
        sweep = server.bench(*TARGET, *flags, command="sweep", prompts=1)
    assert len(server.bodies) == 3
    assert [run["completed"] for run in sweep["runs"]] == [0, 1]
    assert sweep["highest_passing"] is None


def test_ctrl_c_keeps_the_finished_steps_and_does_not_judge_the_last():
    def script(call):
        if call.number != 4:
            return full_reply(call)
        process.send_signal(signal.SIGINT)
        call.wait_for_client_to_leave()

    with ScriptedServer(script) as server:
        arguments = server.arguments("sweep", *TARGET, "--max-concurrency", "1,2,3", "--json")
        process = subprocess.Popen([ONSET, *arguments], stdout=subprocess.PIPE)
        sweep = json.loads(process.communicate(timeout=60)[0])
    assert [run["interrupted"] for run in sweep["runs"]] == [False, True]
    assert (sweep["highest_passing"], process.returncode) == (1, 130)


def test_errors():
    with ScriptedServer(refusing(range(99))) as server:
        assert_fails(onset(*server.arguments("sweep")), "--goodput", status=2)
        too_wide = server.arguments("sweep", *TARGET, "--max-concurrency", 8)
        assert_fails(onset(*too_wide), "--num-prompts", status=2)
        assert_fails(onset(*server.arguments("sweep", *TARGET, "--max-concurrency", 1)), "HTTP 503: full")
