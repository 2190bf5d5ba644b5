"""A completions server that plays timed scripts, and notes when it really sent each token."""

import heapq
import itertools
import re
import select
import socket
import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

HEADER = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"
SO_TIMESTAMPNS = 35  # Linux's number, which Python lacks.

# Seconds after the request came; the bytes to send then, or none to hang up; the tokens that they complete.
Step = tuple[float, bytes, int]


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def arrival_instant_s(stamps: list[tuple[int, int, bytes]]) -> float:
    """By the kernel's stamp: when this server is busy, it reads a request well after that."""
    if not stamps:
        return time.perf_counter()
    seconds, nanoseconds = struct.unpack("ll", stamps[0][2])
    age_ns: int = time.time_ns() - seconds * 10**9 - nanoseconds
    return time.perf_counter() - age_ns / 1e9


@dataclass
class Stream:
    """Instants are by time.perf_counter()."""

    number: int
    arrived_s: float
    token_instants_s: list[float] = field(default_factory=list)
    tokens: int = 0
    ended_s: float = 0


class PacedServer:
    """`script` gives the steps of the reply to the request of that number."""

    def __init__(self, script: Callable[[int], Iterator[Step]]) -> None:
        self.streams: list[Stream] = []
        self._script = script
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.port: int = self._listener.getsockname()[1]
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)
        self._connections: dict[int, tuple[socket.socket, bytearray]] = {}
        self._due: list[tuple[float, int, Step, Iterator[Step], Stream, socket.socket]] = []
        self._order = itertools.count()

    def serve_while(self, wanted: Callable[[], bool]) -> None:
        while self._due or wanted():
            # epoll's own timeout is in whole milliseconds.
            wait_s = self._due[0][0] - time.perf_counter() if self._due else 0.05
            select.select([self._poller], [], [], max(wait_s, 0))
            for descriptor, _ in self._poller.poll(0):
                self._accept() if descriptor == self._listener.fileno() else self._read(descriptor)
            now_s = time.perf_counter()
            while self._due and self._due[0][0] <= now_s:
                self._play(*heapq.heappop(self._due)[2:])
        self._listener.close()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections[connection.fileno()] = (connection, bytearray())
        self._poller.register(connection, select.EPOLLIN)

    def _read(self, descriptor: int) -> None:
        connection, request = self._connections[descriptor]
        try:
            data, stamps, _, _ = connection.recvmsg(1 << 16, 64)
        except ConnectionError:
            data = b""
        if not data:
            del self._connections[descriptor]
            connection.close()
            return
        request += data
        head, _, body = request.partition(b"\r\n\r\n")
        if request.startswith(b"GET ") and request.endswith(b"\r\n\r\n"):
            request.clear()
            connection.sendall(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
        elif (length := re.search(rb"Content-Length: (\d+)", head)) and len(body) == int(length[1]):
            request.clear()
            self.streams.append(Stream(len(self.streams), arrival_instant_s(stamps)))
            self._plan(self._script(self.streams[-1].number), self.streams[-1], connection)

    def _plan(self, steps: Iterator[Step], stream: Stream, connection: socket.socket) -> None:
        if step := next(steps, None):
            due_s = stream.arrived_s + step[0]
            heapq.heappush(self._due, (due_s, next(self._order), step, steps, stream, connection))

    def _play(self, step: Step, steps: Iterator[Step], stream: Stream, connection: socket.socket) -> None:
        _, data, tokens = step
        stream.ended_s = time.perf_counter()
        try:
            connection.sendall(data) if data else connection.shutdown(socket.SHUT_RDWR)
        except OSError:
            return
        if tokens:
            stream.token_instants_s.append(stream.ended_s)
            stream.tokens += tokens
        self._plan(steps, stream, connection)
