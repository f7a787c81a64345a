"""One bash process. It reads a line of ours for each step, as a script that never ends."""

from __future__ import annotations

import os
import select
import shlex
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..channel import READ_SIZE, write_all
from ..limits import peak_bytes_of
from ..process_table import process_table

# These descriptors are far from those that scripts choose. `childCommandEnding` in descriptors.ts has CELL.
CELL, STDOUT, STDERR, REPORTS, SPARE, STDIN, STATE, SCRATCH = range(240, 248)
PRELUDE = os.path.join(os.path.dirname(__file__), "prelude.bash")


class Ended(Exception):
    """`status` is an exit code, or minus a signal's number."""

    def __init__(self, status: int, peak_bytes: int) -> None:
        self.status = status
        self.peak_bytes = peak_bytes


def place(fd: int, number: int) -> None:
    os.dup2(fd, number)
    os.close(fd)


def memory_file() -> int:
    """Returns a descriptor of a file in memory, or -1 where the system has no such files."""
    with suppress(AttributeError, ImportError, OSError):
        if hasattr(os, "memfd_create"):
            return os.memfd_create("shell")
        import ctypes  # Some builds of Python lack the function although the system has it.

        return int(ctypes.CDLL(None).memfd_create(b"shell", 0))
    return -1


class SharedFile:
    """A file for both the worker and the shell. It is in memory if possible, to work on a full disk."""

    def __init__(self, number: int) -> None:
        self.path = os.path.join(os.environ["TMPDIR"], f".shell-{number}")
        fd = memory_file()
        self.is_in_memory = fd >= 0
        if self.is_in_memory:
            place(fd, number)
            self.path = f"/dev/fd/{number}"

    def write(self, data: bytes) -> None:
        with open(self.path, "wb", buffering=0) as file:
            write_all(file.fileno(), data)

    def read(self) -> bytes:
        with suppress(FileNotFoundError), open(self.path, "rb") as file:
            return file.read()
        return b""


class Bash:
    def __init__(self, program: str) -> None:
        self.program = program
        self.cell, self.stdin, self.state, self.scratch = map(SharedFile, (CELL, STDIN, STATE, SCRATCH))
        os.dup2(1, STDOUT)
        os.dup2(2, STDERR)
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        # The signals get handlers, because bash would inherit an ignored signal, and could not trap it.
        for number in (signal.SIGCHLD, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        self.start()

    def start(self) -> None:
        script, self.commands = os.pipe()
        self.reports, reports = os.pipe()
        self.unread = b""
        place(reports, REPORTS)
        # Our lines come in under the cell's name, which makes that $0: scripts compare it with
        # $BASH_SOURCE before they call `main`. The first line gives the name back.
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_DUP2, CELL if self.cell.is_in_memory else 0, SPARE),
            (os.POSIX_SPAWN_DUP2, script, CELL),
            *((os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)),
        ]
        self.pid = os.posix_spawn(
            self.program,
            [self.program, f"/dev/fd/{CELL}"],
            os.environ,
            file_actions=actions,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        os.close(script)
        self.send(f"exec {CELL}<&{SPARE} {SPARE}<&-")
        names = {"BASH_ARGV0": self.cell, "__sw_state": self.state, "__sw_scratch": self.scratch}
        self.send(" ".join(f"{name}={shlex.quote(file.path)}" for name, file in names.items()))
        self.send(f"__sw_python={shlex.quote(sys.executable)}")
        self.send(f". {shlex.quote(PRELUDE)}")

    def restart(self) -> None:
        os.close(self.commands)
        os.close(self.reports)
        self.start()

    def send(self, line: str) -> None:
        # If the shell has ended, `next_report` notices.
        with suppress(BrokenPipeError):
            write_all(self.commands, os.fsencode(line) + b"\n")

    def next_report(self, other: int | None = None, seconds: float | None = None) -> bytes | None:
        """Returns None as soon as `other` can be read, or the time has passed."""
        watched = [self.reports, self.signals, *([] if other is None else [other])]
        while b"\0" not in self.unread:
            ready = select.select(watched, [], [], seconds)[0]
            if self.reports in ready:
                self.unread += os.read(self.reports, READ_SIZE)
            elif self.signals in ready:
                os.read(self.signals, READ_SIZE)
                self.check_alive()
            else:
                return None
        report, _, self.unread = self.unread.partition(b"\0")
        return report

    def check_alive(self) -> None:
        pid, status, usage = os.wait4(self.pid, os.WNOHANG)
        if pid:
            raise Ended(os.waitstatus_to_exitcode(status), peak_bytes_of(usage))

    def is_another_program(self) -> bool:
        """Whether a cell's `exec` has replaced the shell."""
        command = process_table.command_line(self.pid)
        return command is not None and not command.endswith(b"/dev/fd/%d\0" % CELL)

    def perform(self, line: str, on_report: Callable[[bytes], None] = lambda _: None) -> None:
        self.send(f"{line}\n\\builtin printf 'done\\0' >&{REPORTS}")
        while (report := self.next_report()) != b"done":
            on_report(report or b"")

    def dump(self) -> bytes:
        self.perform('__sw_dump "$@" >|"$__sw_state"')
        return self.take_state()

    def take_state(self) -> bytes:
        dump = self.state.read()
        self.state.write(b"")
        return dump
