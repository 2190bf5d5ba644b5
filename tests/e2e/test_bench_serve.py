"""`onset bench serve` against scripted servers. Exact timing is tested on a virtual clock, in unit/load."""

import json
import os
import pty
import resource
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest
from cli import assert_fails, onset
from scripted_server import DONE, ScriptedServer, delta, event, full_reply, text, usage
from support import ONSET, SMOLLM, real_model, shared
from tokenizers import Tokenizer


@pytest.fixture(autouse=True)
def no_api_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def test_vllms_command_line_works_as_typed(tmp_path, monkeypatch):
    dataset = shared("sharegpt/glaive_toolcall_en_demo.json")
    model = real_model(SMOLLM, weights=False)
    monkeypatch.chdir(tmp_path)
    with ScriptedServer() as server:
        result = onset(
            *("bench", "serve", "--backend", "vllm", "--model", model, "--dataset-name", "sharegpt"),
            *("--dataset-path", dataset, "--request-rate", 200, "--num-prompts", 10, "--save-result"),
            *("--port", server.server_port, "--percentile-metrics", "ttft,e2el"),
            *("--metric-percentiles", "75,99.9", "--metadata", "tp=1", "--goodput", "ttft:60000"),
            "--trust-remote-code",
        )
    assert result.returncode == 0, result.stderr
    (path,) = tmp_path.glob("vllm-200.0qps-*.json")
    saved = json.loads(path.read_text())
    assert (saved["completed"], saved["total_input_tokens"], saved["tp"]) == (10, 110, "1")
    assert saved["total_output_tokens"] == sum(body["max_tokens"] for body in server.bodies)
    assert saved["request_goodput"] == saved["request_throughput"]
    assert saved["median_ttft_ms"] <= saved["p75_ttft_ms"] <= saved["p99.9_ttft_ms"]
    assert saved["requests"]["scheduled_s"][-1] == 10 / 200


def test_requests_carry_the_flags_and_results_hold_no_secret(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-123\r\n")
    extra = '{"min_p": 0.1, "stream_options": null}'
    with ScriptedServer() as server:
        saved = server.bench(
            *("--header", "X-Team=a=b", "--extra-body", extra, "--temperature", 0, "--ignore-eos"),
            *("--served-model-name", "alias", "--endpoint", "/other?x=1", "--max-concurrency", 1),
        )
    path, headers = server.heads[0]
    assert (path, headers["Authorization"], headers["X-Team"]) == ("/other?x=1", "Bearer key-123", "a=b")
    del server.bodies[0]["prompt"]
    expected = {"model": "alias", "max_tokens": 4, "stream": True, "ignore_eos": True, "temperature": 0}
    assert server.bodies[0] == {**expected, "min_p": 0.1}
    assert "key-123" not in json.dumps(saved)


def test_the_server_names_its_model_and_a_missing_tokenizer_only_warns(tmp_path):
    with ScriptedServer(models=[{"id": "../a<b>", "root": str(tmp_path)}]) as server:
        result = onset(
            "bench", "serve", "--base-url", server.url, "--num-prompts", 1, "--result-dir", tmp_path
        )
    assert result.returncode == 0 and "without a tokenizer" in result.stderr
    assert server.bodies[0]["model"] == "../a<b>"
    assert len(list(tmp_path.glob("openai-infqps-a_b_-*.json"))) == 1
    with ScriptedServer() as server:
        assert_fails(onset("bench", "serve", "--base-url", server.url), "lists no model", "--model")


def test_an_untidy_stream_in_single_bytes(tmp_path):
    def script(call):
        events = [b": hi\n\n", delta(role="assistant", content=""), delta(content="é b"), delta(content="c")]
        stream = b"".join([*events, usage(3), DONE]).replace(b"\n", b"\r\n")
        call.stream(*(bytes([byte]) for byte in stream))

    with ScriptedServer(script) as server:
        saved = server.bench("--backend", "openai-chat", "--save-detailed", "--result-dir", tmp_path)
    assert server.heads[0][0] == "/v1/chat/completions"
    assert (saved["generated_texts"], saved["output_lens"]) == (["é bc"] * 3, [3] * 3)
    assert [len(gaps) for gaps in saved["itls"]] == [1] * 3


def test_tgi():
    def script(call):
        call.stream(event({"token": {"text": "a"}}), event({"token": {"text": "b"}, "generated_text": "ab"}))

    with ScriptedServer(script) as server:
        saved = server.bench("--backend", "tgi", "--endpoint", "/generate_stream", "--temperature", 0)
    assert saved["total_output_tokens"] == 6
    assert server.bodies[0]["inputs"] and server.bodies[0]["parameters"]["max_new_tokens"] == 4
    assert "temperature" not in server.bodies[0]["parameters"]


def test_without_usage_the_text_is_tokenised():
    folder, reply = real_model(SMOLLM, weights=False), "Several tokens came in one chunk."
    with ScriptedServer(lambda call: call.stream(text(reply, "stop"), DONE)) as server:
        saved = server.bench("--tokenizer", folder, prompts=1)
    tokens = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(reply, add_special_tokens=False)
    assert saved["total_output_tokens"] == len(tokens.ids) > 1
    assert any("no usage" in warning for warning in saved["warnings"])


def cut_short(call):
    call.begin()
    call.send(text("a"))
    call.hang_up()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (cut_short, "cut in mid-stream"),
        (lambda call: call.hang_up(), "without a response"),
        (lambda call: call.stream(text("a")), "ended before"),
        (lambda call: call.stream(text("a"), event({"error": {"message": "oom"}}), DONE), "oom"),
        (lambda call: call.stream(DONE), "no token"),
        (lambda call: call.answer(429, {"error": {"message": "busy"}}), "HTTP 429: busy"),
        (lambda call: call.answer(200, {"choices": []}), "no event stream"),
        (lambda call: call.wfile.write(b"SSH-2.0\r\n\r\n"), "not HTTP"),
    ],
)
def test_a_fault_is_a_failure_and_stays_out_of_the_figures(fault, cause):
    def script(call):
        (fault if call.body["prompt"] == server.bodies[0]["prompt"] else full_reply)(call)

    with ScriptedServer(script) as server:
        saved = server.bench()
    assert (saved["completed"], saved["failed"], saved["sample_counts"]["ttft"]) == (2, 1, 2)
    assert cause in saved["failures"][0]["cause"]


def test_a_run_of_failures_exits_1_with_the_cause():
    with ScriptedServer(lambda call: call.answer(404, {"message": "no model m"})) as server:
        result = onset(*server.arguments("serve", "--max-concurrency", 1, prompts=500))
    assert_fails(result, "every request failed", "HTTP 404: no model m")
    assert len(server.bodies) == 3
    with ScriptedServer(lambda call: call.wait_for_client_to_leave()) as server:
        assert_fails(onset(*server.arguments("serve", "--request-timeout", 0.01)), "timed out")


def test_a_dead_server_and_an_unwritable_path_fail_before_the_run(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        assert_fails(onset("bench", "serve", "--port", port), "cannot connect", str(port), "start the server")
    (tmp_path / "file").touch()
    with ScriptedServer() as server:
        for flag in ("--result-filename", "--result-dir", "--html", "--csv"):
            assert_fails(onset(*server.arguments("serve", flag, tmp_path / "file" / "x")), "file")
    assert server.bodies == []


def test_a_frozen_server_is_reported_even_if_the_model_is_known():
    with ScriptedServer(on_get=lambda call: call.wait_for_client_to_leave()) as server:
        assert_fails(onset(*server.arguments("serve")), "accepts connections but does not answer")
    assert server.bodies == []


@pytest.mark.parametrize("on_get", [lambda call: call.answer(404, {}), lambda call: call.hang_up()])
def test_a_server_need_not_list_its_models(on_get):
    with ScriptedServer(on_get=on_get) as server:
        assert server.bench()["completed"] == 3


@pytest.mark.parametrize("command", [("serve",), ("sweep", "--goodput", "ttft:1"), ("throughput", ".")])
def test_an_output_overwrites_neither_the_dataset_nor_another(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "q.csv").write_text("prompt\nhi\n")
    (tmp_path / "link").symlink_to("q.csv")
    dataset = ("--dataset-name", "custom", "--dataset-path", "q.csv")
    clashes = [
        (*dataset, "--html", "link"),
        (*dataset, "--result-dir", tmp_path, "--result-filename", "q.csv"),
        ("--result-filename", "new", "--html", "./new"),
        *([(*dataset, "--csv", "q.csv")] if command[0] != "sweep" else []),
    ]
    with ScriptedServer() as server:
        address = ("--base-url", server.url) if command[0] != "throughput" else ()
        for flags in clashes:
            assert_fails(onset("bench", *command, *address, *flags), flags[-2], "overwrite", status=2)
    assert (tmp_path / "q.csv").read_text() == "prompt\nhi\n"


def test_request_settings_are_saved_as_canonical_text():
    def settings(extra):
        flags = ("--temperature", "0.50", "--top-p", 0.9, "--top-k", 5, "--extra-body", extra)
        turns = ("--dataset-name", "multi_turn", "--multi-turn-delay-ms", 2, "--ignore-eos")
        return server.bench(*flags, *turns, prompts=1)["request_settings"]

    with ScriptedServer() as server:
        first = settings('{"key": "secret", "n": {"a": 1, "b": 2}}')
        assert first == settings('{"n":{"b":2,"a":1},"key":"secret"}')
        assert first != settings('{"key": "secret", "n": {"a": 2, "b": 1}}')
    assert first[:-8] == "ignore_eos=true temperature=0.5 top_p=0.9 top_k=5 think_ms=2 extra_body="


def test_a_self_timed_trace_saves_its_span(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("timestamp,input_length,output_length\n0,8,2\n0.25,8,2\n")
    with ScriptedServer() as server:
        flags = ("--base-url", server.url, "--model", "m", "--skip-tokenizer-init", "--num-prompts", 2)
        flags = ("bench", "serve", *flags, "--json", "--dataset-name", "timed_trace", "--dataset-path", path)
        assert json.loads(onset(*flags).stdout)["trace_span_s"] == 0.25
        assert json.loads(onset(*flags, "--no-self-timed").stdout).get("trace_span_s") is None


def test_there_is_no_cap_on_connections():
    everyone = threading.Barrier(300, timeout=60)

    def script(call):
        everyone.wait()
        full_reply(call)

    def low_soft_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    with ScriptedServer(script) as server:
        command = [ONSET, *server.arguments("serve", "--json", prompts=300)]
        result = subprocess.run(command, capture_output=True, preexec_fn=low_soft_limit, timeout=120)
    assert json.loads(result.stdout)["completed"] == 300


def test_a_hard_limit_on_files_is_named():
    with ScriptedServer(lambda call: call.wait_for_client_to_leave()) as server:
        result = subprocess.run(
            [ONSET, *server.arguments("serve", "--json", "--request-timeout", 1, prompts=100)],
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)),
            timeout=120,
        )
    assert any("32 open files" in warning for warning in json.loads(result.stdout)["warnings"])


def whole_reply(call):
    content = text("a", "length") + usage(1)
    call.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(content), content))


def test_connections_are_reused():
    with ScriptedServer(whole_reply) as server:
        assert server.bench("--max-concurrency", 1, prompts=20)["completed"] == 20
    assert len(server.peers) == 1


def test_a_server_that_closes_kept_connections_causes_no_failure():
    def script(call):
        whole_reply(call)
        call.hang_up()

    with ScriptedServer(script) as server:
        assert server.bench("--max-concurrency", 2, prompts=40)["completed"] == 40
    assert len(server.bodies) == 40


def test_a_connection_left_open_after_done_holds_nothing_up():
    def script(call):
        call.begin()
        call.send(text("a"), usage(1), DONE)
        call.wait_for_client_to_leave()

    with ScriptedServer(script) as server:
        assert server.bench("--max-concurrency", 1)["completed"] == 3


def test_https_checks_the_certificate(tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ScriptedServer(tls=tls) as server:
        assert_fails(onset(*server.arguments("serve")), "not trusted", "--insecure")
        assert server.bench("--insecure")["completed"] == 3
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert server.bench("--max-concurrency", 2, prompts=9)["total_output_tokens"] == 36
        server.url = server.url.replace("127.0.0.1", "localhost")
        assert_fails(onset(*server.arguments("serve")), "hostname mismatch")


def test_a_conversation_carries_the_servers_replies():
    def script(call):
        call.stream(delta(reasoning_content="hm"), delta(content=f"reply {call.number}"), usage(2), DONE)

    with ScriptedServer(script) as server:
        flags = ("--backend", "openai-chat", "--dataset-name", "multi_turn", "--multi-turn-num-turns", 3)
        assert server.bench(*flags, prompts=1)["completed"] == 3
    messages = server.bodies[2]["messages"]
    assert messages[:3] == server.bodies[1]["messages"]
    assert [m["content"] for m in messages if m["role"] == "assistant"] == ["reply 0", "reply 1"]


def test_warm_ups_are_not_measured_and_share_no_prefix():
    with ScriptedServer() as server:
        saved = server.bench("--num-warmups", 2, "--random-prefix-len", 20)
    openings = [body["prompt"][0] for body in server.bodies]
    assert (saved["completed"], len(openings)) == (3, 5)
    assert not set(openings[:2]) & set(openings[2:])


def test_ctrl_c_saves_what_was_measured(tmp_path):
    def script(call):
        if call.number < 2:
            return full_reply(call)
        for _ in range(2):  # As `timeout` does.
            process.send_signal(signal.SIGINT)
            time.sleep(0.001)
        call.wait_for_client_to_leave()

    path = tmp_path / "new" / "result.json"
    with ScriptedServer(script) as server:
        flags = ("--max-concurrency", 1, "--result-filename", path, "--html", tmp_path / "r.html")
        process = subprocess.Popen([ONSET, *server.arguments("serve", *flags, prompts=9)])
        assert process.wait(60) == 130
    saved = json.loads(path.read_text())
    assert (saved["interrupted"], saved["completed"], saved["failed"]) == (True, 2, 0)
    assert (tmp_path / "r.html").exists()


def test_the_progress_bar_is_only_for_a_terminal():
    reader, terminal = pty.openpty()
    with ScriptedServer() as server:
        subprocess.run([ONSET, *server.arguments("serve")], stderr=terminal, check=True, timeout=60)
        assert onset(*server.arguments("serve")).stderr == ""
    os.close(terminal)
    assert b"0/3 done" in os.read(reader, 4096)
    os.close(reader)


@pytest.mark.parametrize(
    "flags",
    [
        ("--request-rate", "0"),
        ("--request-rate", "nan"),
        ("--burstiness", "-1"),
        ("--max-concurrency", "0"),
        ("--goodput", "ttft=5"),
        ("--goodput", "speed:5"),
        ("--backend", "other"),
        ("--base-url", "ftp://127.0.0.1"),
        ("--header", "a=b\r\nc: d"),
        ("--header", "no-value"),
        ("--endpoint", "/a b"),
        ("--extra-body", "[1]"),
        ("--metric-percentiles", "101"),
    ],
)
def test_bad_usage_names_the_flag(flags):
    with ScriptedServer() as server:
        result = onset("bench", "serve", "--port", server.server_port, *flags)
    assert_fails(result, flags[0], "onset bench serve --help", status=2)


def test_bad_dataset_flags_are_bad_usage(tmp_path):
    with ScriptedServer() as server:
        result = onset(*server.arguments("serve", "--dataset-name", "sharegpt"))
    assert_fails(result, "--dataset-path", "onset bench serve --help", status=2)
    assert_fails(onset("bench", "throughput", tmp_path, "--num-prompts", 0), "--num-prompts", status=2)
