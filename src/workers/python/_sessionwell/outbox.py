"""Sends the worker's outputs and replies, in order with what code prints."""

from __future__ import annotations

import select
from _thread import RLock
from contextlib import suppress
from os import getpid, read  # Bound now, since a cell may mock them.

from .channel import CANCEL_LINE, READ_SIZE, WANTS_RECEIPT, encode, write_all
from .streams import flush, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Numbered, Output, Reply

LONGEST_TEXT = 1_000_000  # @limit resultCharacters


class Outbox:
    def open(self, replies: int, receipts: int) -> None:
        self.replies = replies
        self.receipts = receipts
        self.poller = select.poll()
        self.poller.register(receipts, select.POLLIN)
        self.pid = getpid()
        self.lock = RLock()
        self.lines: list[bytes] = []
        self.is_writing = False
        self.was_cut_off = False

    def send(self, output: Output, *, is_last: bool = False) -> None:
        """Returns once nothing printed later can overtake it. A run's last output waits for the reply."""
        flush()
        if getpid() != self.pid:
            print_in_child(output)
            return
        line = encode(output)
        with self.lock:
            self.lines.append(line)
            if not is_last:
                self.write(WANTS_RECEIPT)

    def wait_for_launcher(self) -> None:
        """Returns once the launcher has read all that has been printed."""
        if getpid() == self.pid:
            with self.lock, suppress(OSError):
                self.write(WANTS_RECEIPT)

    def reply(self, request: Numbered, reply: Reply) -> None:
        with self.lock:
            self.lines.append(encode({"id": request["id"], **reply}))
            self.write(b"")

    def write(self, ending: bytes) -> None:
        # A signal handler or a finaliser can display in the middle of a write. Its line goes with the next.
        if self.is_writing:
            return
        try:
            self.is_writing = True
            lines, self.lines = self.lines, []
            if self.was_cut_off:
                lines.insert(0, CANCEL_LINE)
                if self.poller.poll(0):
                    read(self.receipts, READ_SIZE)
            self.was_cut_off = True  # An interrupt can end the write at any byte.
            write_all(self.replies, b"".join([*lines, ending]))
            if ending:
                read(self.receipts, READ_SIZE)
            self.was_cut_off = False
        finally:
            self.is_writing = False


def print_in_child(output: Output) -> None:
    """A forked child prints its text, since its lines would mix with the worker's on the channel."""
    if output["output"] == "error":
        warn(output["traceback"])
    elif output["output"] == "display" and (text := output.get("text", output["data"].get("text/plain"))):
        with suppress(OSError):
            write_all(1, f"{text}\n".encode(errors="backslashreplace"))


def shortened(text: str) -> str:
    if len(text) <= LONGEST_TEXT:
        return text
    half = LONGEST_TEXT // 2
    left_out = f"[{len(text) - LONGEST_TEXT} characters not kept; print the value to get all]"
    return f"{text[:half]}\n{left_out}\n{text[-half:]}"


def as_printed(text: str) -> str:
    return shortened(text).encode(errors="backslashreplace").decode()


outbox = Outbox()
