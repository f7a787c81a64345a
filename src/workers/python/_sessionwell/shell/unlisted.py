"""What a shell's listings do not show. It is carried where bash allows, and otherwise named."""

from __future__ import annotations

import os
import re
import shlex
import stat
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING

from ..process_table import OpenFile, process_table
from .bash import STDERR, STDOUT, Bash
from .random_state import DRAWS, command_to_draw_again

if TYPE_CHECKING:
    from ..protocol import Skipped
    from .state import State

MOST_CELLS = 200
STARTS_JOB = r"(?<![&>|<;])&(?![&>])|\bcoproc\b"
KEEPS_JOB = r'[=(]"?\$!'
ENDS_JOB = r"\b(?:wait|kill)\b"
# A name such as /tmp/out.$$ leads elsewhere in a new shell, unless a variable holds it.
PID_IN_A_NAME = r"(?:^|[\s<>])[^\s=]*(?:[\w./-]\$\$|\$\$[./_-])"
SEEDS = r"\bRANDOM="
OF_INTEREST = re.compile(
    rf"{STARTS_JOB}|{ENDS_JOB}|{KEEPS_JOB}|{SEEDS}|\$\$|\b(?:exec|history|source)\b|(?:^|\s)\. |<&"
)
SEEK = "import os, sys; os.lseek(0, int(sys.argv[1]), 0)"


class Unlisted:
    def __init__(self, bash: Bash) -> None:
        self.bash = bash
        self.cells: deque[tuple[int, str]] = deque(maxlen=MOST_CELLS)
        self.can_read_random = True
        # What the last call of `read` found. The first steps come before any variable or function is defined.
        self.first_steps: list[tuple[str, str]] = []
        self.last_steps: list[tuple[str, str]] = []
        self.skipped: list[Skipped] = []
        self.began_at = 0.0
        self.next_draws: list[str] = []

    def note_cell(self, number: int, code: str) -> None:
        """Bash does not tell which command opened a descriptor or began a job, so the cells' text has to."""
        if OF_INTEREST.search(code):
            self.cells.append((number, code))

    def cells_with(self, pattern: str) -> list[int]:
        return [number for number, code in self.cells if re.search(pattern, code)]

    def name(self, name: str, reason: str, cells: list[int]) -> None:
        self.skipped.append({"name": name, "reason": reason, "cells": cells})

    def read(self, state: State) -> None:
        self.first_steps, self.last_steps, self.skipped = [], [], []
        descriptors, seconds, last_job, has_history = self.ask("__sw_unlisted")
        self.began_at = time.time() - int(seconds) if seconds.isdigit() else time.time()
        for name in state.unreadable:
            self.name(
                name,
                f"bash {state.version} does not list it in a form that can be read back",
                self.cells_with(rf"\b{name}\b"),
            )
        self.read_descriptors([int(fd) for fd in descriptors.split()])
        self.read_random()
        self.read_jobs(state, last_job)
        if has_history:
            self.name(
                "history", "the list of the history command cannot be saved", self.cells_with(r"\bhistory\b")
            )
        if cells := self.cells_with(PID_IN_A_NAME):
            self.name("$$", "a new shell has another process id, and cells used it in a name", cells)

    def ask(self, command: str) -> list[str]:
        reports: list[bytes] = []
        self.bash.perform(command, reports.append)
        return [os.fsdecode(report) for report in reports]

    def read_random(self) -> None:
        command = None
        if self.can_read_random:
            self.next_draws = drawn = self.ask("__sw_draw")
            # RANDOM is a plain variable once it has been unset.
            if len(drawn) == DRAWS and all(map(str.isdigit, drawn)) and len(set(drawn)) > 1:
                command = command_to_draw_again([int(number) for number in drawn])
        self.can_read_random = command is not None
        if command:
            self.bash.perform(command)
            self.last_steps.append(("RANDOM", f"eval -- {shlex.quote(command)}"))
        elif cells := self.cells_with(SEEDS):
            self.name("RANDOM", "this bash does not let its state be read", cells)

    def seeded_draws(self) -> list[str]:
        return self.next_draws if self.can_read_random and self.cells_with(SEEDS) else []

    def draws_next(self, numbers: list[str]) -> bool:
        """Another version of bash draws other numbers from the same seed."""
        self.read_random()
        return self.next_draws == numbers

    def read_descriptors(self, numbers: list[int]) -> None:
        seen: list[OpenFile] = []
        for fd in numbers:
            file = process_table.open_file(self.bash.pid, fd)
            name = f"descriptor {fd}"
            try:
                self.first_steps.append((name, self.command_to_open(fd, file, seen)))
            except ValueError as error:
                uses = rf"(?<!\w){fd}[<>]" if fd < 10 else rf"(?<!\w){fd}[<>]|\}}[<>]|\bcoproc\b"
                self.name(
                    name, str(error), self.cells_with(uses) or self.cells_with(r"\bsource\b|(?:^|\s)\. ")
                )
            seen += [file] if file else []

    def command_to_open(self, fd: int, file: OpenFile | None, seen: list[OpenFile]) -> str:
        """Raises ValueError with the reason where there is no such command."""
        if file is None:
            raise ValueError("this system does not tell which file it has open")
        for stream in (STDOUT, STDERR):
            if os.path.samestat(file.stats, os.fstat(stream)):
                return f"test 1 && \\exec {fd}>&{stream}"
        is_plain = stat.S_ISREG(file.stats.st_mode)
        if not is_plain and not stat.S_ISCHR(file.stats.st_mode) and not stat.S_ISDIR(file.stats.st_mode):
            raise ValueError("it is a pipe or a socket")
        if not is_at(file.path, file.stats):
            raise ValueError("its file has no name any more")
        if file.is_locked:
            raise ValueError("it holds a lock")
        appends = file.flags & os.O_APPEND
        if (
            is_plain
            and not appends
            and any((file.path, file.position) == (one.path, one.position) for one in seen)
        ):
            raise ValueError("it may share its position with another descriptor")
        # `>` would empty the file.
        how = ">>" if appends else "<" if file.flags & os.O_ACCMODE == os.O_RDONLY else "<>"
        command = f"test -e {shlex.quote(file.path)} && \\exec {fd}{how}{shlex.quote(file.path)}"
        if is_plain and file.position and not appends:  # Bash cannot seek, and a child shares its position.
            command += f' && "$__sw_python" -IS -c {shlex.quote(SEEK)} {file.position} <&{fd}'
        return command

    def read_jobs(self, state: State, last_job: str) -> None:
        starts = self.cells_with(STARTS_JOB)
        for number, text in state.jobs:
            words = text.split()[:-1][:2]
            cells = [cell for cell in self.cells_with(r"\s*".join(map(re.escape, words))) if cell in starts]
            self.name(f"job %{number}: {text}", "a running job cannot be saved", cells[-1:] or starts)
        for command in self.strays(state):
            self.name(f"process {command}", "a running process cannot be saved", starts)
        if not last_job or state.jobs or max(self.cells_with(ENDS_JOB), default=0) >= max(starts, default=0):
            return
        for status in self.ask("__sw_last_job"):
            self.first_steps.append(("$!", f"eval -- '(\\builtin exit {int(status)}) &'"))
        if cells := self.cells_with(KEEPS_JOB):
            self.name(
                "$!", "cells kept the id of a job that has ended, and a new shell cannot wait for it", cells
            )

    def strays(self, state: State) -> list[str]:
        """The commands of the processes that left the table of jobs, as through `disown` or `(command &)`."""
        if not self.cells:
            return []
        known = {
            os.getpid(),
            self.bash.pid,
            *(process_table.descendants(self.bash.pid) if state.jobs else ()),
        }
        commands = []
        for pid in process_table.descendants(os.getppid()):
            with suppress(OSError):
                if pid not in known and os.getpgid(pid) == os.getpid():
                    commands.append(
                        os.fsdecode(process_table.command_line(pid) or b"").replace("\0", " ").strip()
                    )
        return list(dict.fromkeys(filter(None, commands)))


def is_at(path: str, stats: os.stat_result) -> bool:
    try:
        return os.path.samestat(os.stat(path), stats)
    except OSError:
        return False
