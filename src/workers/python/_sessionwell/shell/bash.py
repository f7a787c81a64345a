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
from .shared_file import SharedFile, place

# These descriptors are far from those that scripts choose. `childCommandEnding` in descriptors.ts has CELL.
CELL, STDOUT, STDERR, REPORTS, SCRATCH_READER, STDIN, STATE, SCRATCH = range(240, 248)
PRELUDE = os.path.join(os.path.dirname(__file__), "prelude.bash")
DUMP_BEGINS = b"\0a new dump\0"


class Ended(Exception):
    """`status` is an exit code, or minus a signal's number."""

    def __init__(self, status: int, peak_bytes: int) -> None:
        self.status = status
        self.peak_bytes = peak_bytes


class Bash:
    def __init__(self, program: str) -> None:
        self.program = program
        self.cell, self.stdin, self.state = map(SharedFile, (CELL, STDIN, STATE))
        self.scratch = SharedFile(SCRATCH, SCRATCH_READER)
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
        # What bash says as it starts is shown only if it ends before its first report.
        self.complaints, complaints = os.pipe()
        os.set_blocking(self.complaints, False)
        self.has_reported = False
        self.unread = b""
        place(reports, REPORTS)
        # Our lines come in under the cell's name, which makes that $0: scripts compare it with
        # $BASH_SOURCE before they call `main`. The first line gives the name back.
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_DUP2, CELL, 0),
            (os.POSIX_SPAWN_DUP2, script, CELL),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, complaints, 2),
        ]
        self.pid = os.posix_spawn(
            self.program,
            [self.program, self.cell.path],
            os.environ,
            file_actions=actions,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        os.close(script)
        os.close(complaints)
        # Bash 3.2 undoes an `exec` that redirects an open descriptor above 9, so it is closed first.
        self.send(f"exec {CELL}<&-; exec {CELL}<&0 </dev/null 2>/dev/null")
        self.send(f"__sw_python={shlex.quote(sys.executable)}")
        self.send(f". {shlex.quote(PRELUDE)}")

    def restart(self) -> None:
        for fd in (self.commands, self.reports, self.complaints):
            os.close(fd)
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
                self.has_reported = True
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
            if not self.has_reported:
                with suppress(BlockingIOError):
                    write_all(STDERR, os.read(self.complaints, READ_SIZE))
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
        self.perform('__sw_dump "$@"')
        return self.take_state()

    def take_state(self) -> bytes:
        """The last dump. Where the shell cannot truncate the file, earlier ones come before it."""
        dump = self.state.read().rpartition(DUMP_BEGINS)[2]
        self.state.write(b"")
        self.scratch.write(b"")
        return dump
