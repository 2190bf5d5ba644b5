"""An HTTP server on loopback whose every reply a test writes, byte by byte if it likes."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cli import onset

DONE = b"data: [DONE]\n\n"


def event(value):
    return b"data: " + json.dumps(value, ensure_ascii=False).encode() + b"\n\n"


def text(piece, finish=None):
    return event({"choices": [{"text": piece, "finish_reason": finish}]})


def delta(**fields):
    return event({"choices": [{"delta": fields}]})


def usage(tokens):
    return event({"choices": [], "usage": {"prompt_tokens": 11, "completion_tokens": tokens}})


def full_reply(call):
    count = call.body["max_tokens"]
    call.stream(*[text("a")] * count, text("", "length"), usage(count), DONE)


def list_models(call):
    call.answer(200, {"data": call.server.models})


class Call(BaseHTTPRequestHandler):
    """One request. `body` is its JSON, and `number` counts from 0."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def begin(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def send(self, *pieces):
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def stream(self, *pieces):
        self.begin()
        self.send(*pieces, b"")

    def answer(self, status, value):
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def hang_up(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def wait_for_client_to_leave(self):
        self.close_connection = True
        self.rfile.read(1)

    def do_GET(self):
        self.server.on_get(self)

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.number = len(self.server.bodies)
            self.server.bodies.append(self.body)
            self.server.heads.append((self.path, self.headers))
            self.server.peers.add(self.client_address)
        with contextlib.suppress(OSError):
            self.server.script(self)

    def log_message(self, *_):
        pass


class ScriptedServer(ThreadingHTTPServer):
    """`script` answers each POST, and `on_get` each GET. `bodies`, `heads` and `peers` keep what came."""

    request_queue_size = 1024

    def __init__(self, script=full_reply, models=(), tls=None, on_get=list_models):
        super().__init__(("127.0.0.1", 0), Call)
        self.script, self.models, self.on_get = script, list(models), on_get
        self.lock, self.bodies, self.heads, self.peers = threading.Lock(), [], [], set()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass

    def arguments(self, command, *flags, prompts=3):
        """A small workload, with no tokenizer unless the flags name one."""
        tokenizer = [] if "--tokenizer" in flags else ["--skip-tokenizer-init"]
        sizes = ["--num-prompts", prompts, "--input-len", 16, "--output-len", 4]
        target = ["--base-url", self.url, "--model", "m", *tokenizer]
        return [str(part) for part in ("bench", command, *target, *sizes, *flags)]

    def bench(self, *flags, command="serve", prompts=3):
        result = onset(*self.arguments(command, "--json", *flags, prompts=prompts))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
