"""Reads and writes lines of JSON over a pipe."""

from __future__ import annotations

import json
import select
from os import read, write  # Bound now, so that a cell which mocks them cannot break the protocol.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import Numbered, Reply, Request

READ_SIZE = 65536
# JSON holds none of these control characters. A worker sends the first after an output, and waits for the
# launcher's receipt. The last ends a line that an interrupt cut off, which the supervisor then drops.
WANTS_RECEIPT = b"\x05"
RECEIPT = b"\x06"
CANCEL_LINE = b"\x18\n"
# These call no other method, and are bound now, since a cell may patch `json`'s functions and classes.
from_json = json.JSONDecoder().raw_decode
to_json = json.JSONEncoder(separators=(",", ":")).iterencode


def decode(line: bytes) -> Any:
    return from_json(line.decode())[0]


def encode(message: object) -> bytes:
    return "".join(to_json(message, True)).encode() + b"\n"


def decode_request(line: bytes) -> Request:
    request: Request = decode(line)
    return request


def send_reply(fd: int, request: Numbered, reply: Reply) -> None:
    write_all(fd, encode({"id": request["id"], **reply}))


def write_all(fd: int, data: bytes) -> None:
    written = write(fd, data)
    while written < len(data):
        written += write(fd, memoryview(data)[written:])


class LineReader:
    def __init__(self, fd: int) -> None:
        self.fd = fd
        self.buffer = bytearray()
        self.poller = select.poll()
        self.poller.register(fd, select.POLLIN)

    def fill(self) -> bool:
        """Waits for more input, and returns false at its end."""
        data = read(self.fd, READ_SIZE)
        self.buffer += data
        return bool(data)

    def take_line(self) -> bytes | None:
        end = self.buffer.find(b"\n")
        if end < 0:
            return None
        line = bytes(self.buffer[:end])
        del self.buffer[: end + 1]
        return line

    def read_line(self) -> bytes | None:
        while (line := self.take_line()) is None:
            if not self.fill():
                return None
        return line

    def has_input(self) -> bool:
        return bool(self.buffer) or self.is_readable()

    def is_readable(self) -> bool:
        return bool(self.poller.poll(0))


def wait_until_readable(fds: list[int], seconds: float) -> None:
    poller = select.poll()
    for fd in fds:
        poller.register(fd, select.POLLIN)
    poller.poll(max(0, seconds) * 1000)
