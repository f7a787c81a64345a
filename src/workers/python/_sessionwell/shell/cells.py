"""Runs cells in the shell, interrupts them, and replaces a shell that a cell has ended."""

from __future__ import annotations

import os
import re
import shlex
import signal
import time
from typing import TYPE_CHECKING, Any

from .. import processes
from ..channel import LineReader, decode_request
from ..limits import NEARLY_FULL, limit_behind
from ..process_table import Moment, process_table
from ..streams import warn
from . import old_listings
from .bash import REPORTS, STDERR, STDOUT, Bash, Ended
from .state import State, is_whole, steps_in

if TYPE_CHECKING:
    from ..protocol import CellRequest, Config, RunReply

EXEC_OF_A_PROGRAM = re.compile(rb"\bexec[ \t]+[^\s\d<>&{(]")
# No trap runs before `exec`, but its words are expanded, in a subshell that has the whole state.
KEEP_BEFORE_EXEC = shlex.quote(
    'exec ${__sw_python+$(if ((BASH_SUBSHELL == 1)); then __sw_keep "$@"; fi >/dev/null 2>&1)}'
)
BUILTIN = "\\builtin "
RUN_INTERRUPT_TRAP = b"\\builtin kill -s INT $$; \\builtin return 130"
LONGEST_WAIT_FOR_FILTERS = 1.0
FASTEST_BYTES_PER_SECOND = 2e9
SHORTEST_PAUSE = 0.02
DROP_TRAPS = "\\builtin trap - ERR DEBUG RETURN;"


def note(text: str) -> None:
    warn(f"[sessionwell] {text}\n")


class MemoryGauge:
    """Tells whether a failed cell had run out of memory.

    It samples the cell's processes, because only a child's parent learns its peak, and bash does not tell.
    """

    def __init__(self, session_bytes: int | None) -> None:
        self.session_bytes = session_bytes
        self.was_full = False
        self.pause = None
        if session_bytes:
            self.pause = max(SHORTEST_PAUSE, (1 - NEARLY_FULL) * session_bytes / FASTEST_BYTES_PER_SECOND)

    def note(self, peak_bytes: int) -> None:
        if self.session_bytes and peak_bytes > NEARLY_FULL * self.session_bytes:
            self.was_full = True

    def sample(self, shell: int, since: Moment) -> None:
        for pid in process_table.descendants(shell, since):
            self.note(process_table.peak_bytes(pid))


class Cells:
    def __init__(self, config: Config, bash: str, requests: LineReader) -> None:
        self.workdir: str = config["workdir"]
        self.memory = MemoryGauge(config["memoryBytes"])
        self.requests = requests
        self.bash = Bash(bash)
        self.fresh = State(self.bash.dump())
        self.last_status = 0
        self.was_interrupted = False

    def run(self, request: CellRequest) -> RunReply:
        self.was_interrupted = self.memory.was_full = False
        try:
            status = self.run_with_trap(request)
        except OSError as error:
            note(f"The cell could not be handed to bash: {error}")
            return {"exitCode": 1, "limit": limit_behind(error)}
        if status == 0:
            return {"exitCode": 0}
        if status == 128 + signal.SIGXFSZ:
            return {"exitCode": status, "limit": "disk"}
        # Any failure may be a refused fork. The supervisor counts the processes.
        return {"exitCode": status, "limit": "memory" if self.memory.was_full else "processes"}

    def run_with_trap(self, request: CellRequest) -> int:
        began = process_table.now()
        stdin = os.devnull
        if request.get("stdin"):
            self.bash.stdin.write(request["stdin"].encode(errors="replace"))
            stdin = self.bash.stdin.path
        code = request["code"].encode(errors="replace")
        if b"\0" in code:
            note("The cell was not run: bash cannot read a null byte. Write it as \\0 for printf.")
            return 2
        self.last_status, at_exit = self.execute(code, stdin, began, "__sw_new_cell;")
        if self.was_interrupted:
            # The cell's INT trap runs only now, since bash can miss our SIGURG while it runs that trap.
            self.last_status, _ = self.execute(RUN_INTERRUPT_TRAP, os.devnull, began)
        if at_exit:
            # As in a script, the trap changes the status only by calling `exit`.
            at_exit += b"\n{ \\builtin return %d; } 2>/dev/null" % self.last_status
            self.last_status, _ = self.execute(at_exit, os.devnull, began)
        if b">(" in code:
            self.await_filters(began)
        return self.last_status

    def await_filters(self, began: Moment) -> None:
        """Bash does not wait for the `tee` of `exec > >(tee log)`, whose output belongs to this cell."""
        deadline = time.monotonic() + LONGEST_WAIT_FOR_FILTERS
        while process_table.descendants(self.bash.pid, began) and time.monotonic() < deadline:
            time.sleep(0.005)

    def execute(self, code: bytes, stdin: str, began: Moment, first: str = "") -> tuple[int, bytes]:
        """Returns the status, and the EXIT trap that the code set."""
        bash = self.bash
        bash.cell.write(code)
        before = f"{first}{self.redirect(f'<{stdin} >&{STDOUT} 2>&{STDERR}')};"
        after = ""
        # Our ERR trap should reach into functions, but a cell's own only if the cell says so.
        if b"ERR" not in code:
            before += "\\builtin set -E;"
        if EXEC_OF_A_PROGRAM.search(code):
            bash.send(f"\\builtin alias exec={KEEP_BEFORE_EXEC}")
            after = "\\builtin unalias exec;"
        # These are two lines, since some errors make bash drop the rest of a line. The second silences bash.
        bash.send(
            f"{before}__sw_begin {self.last_status}&&\\builtin :;\\builtin . {shlex.quote(bash.cell.path)};"
            f"{{ __sw_code=$? __sw_running=;\\builtin set +xv;{DROP_TRAPS}}} &>/dev/null\n"
            f"{self.redirect('&>/dev/null')};{DROP_TRAPS}{after}__sw_end $__sw_code"
        )
        try:
            outcome = self.await_end(began)
        except Ended as ended:
            return self.replace_shell(ended)
        if after:
            bash.take_state()  # A later death must not be taken for an `exec`.
        return outcome

    def redirect(self, how: str) -> str:
        """`command` passes over a function named exec, but before bash 5 it leaks descriptors."""
        passing = f"\\command exec {how}"
        if self.fresh.version >= 5:
            return passing
        return f"if \\builtin declare -F exec &>/dev/null;then {passing};else \\exec {how};fi"

    def await_end(self, began: Moment) -> tuple[int, bytes]:
        has_begun = False
        while True:
            # An interrupt waits until there is a cell for it to stop.
            if has_begun and (line := self.requests.take_line()) is not None:
                self.handle_line(line, began)
                continue
            report = self.bash.next_report(self.requests.fd if has_begun else None, self.memory.pause)
            if report is None:
                if not self.requests.is_readable():
                    self.memory.sample(self.bash.pid, began)
                elif not self.requests.fill():
                    raise SystemExit
            elif report.startswith(b"ended "):
                _, status, at_exit = report.split(b" ", 2)
                return int(status or 1), at_exit
            else:
                has_begun = True

    def handle_line(self, line: bytes, began: Moment) -> None:
        op = decode_request(line)["op"]
        if op not in ("interrupt", "insist"):
            return
        self.was_interrupted = True
        # The shell gets SIGURG, because the cell may have a trap for SIGINT that carries on.
        processes.send(self.bash.pid, signal.SIGURG)
        own = [self.bash.pid] if self.bash.is_another_program() else []
        for pid in own + process_table.descendants(self.bash.pid, began):
            processes.send(pid, signal.SIGKILL if op == "insist" else signal.SIGINT)

    def replace_shell(self, ended: Ended) -> tuple[int, bytes]:
        dump = self.bash.take_state()
        self.memory.note(ended.peak_bytes)
        if not is_whole(dump) or (ended.status < 0 and not self.was_interrupted):
            raise ended
        state = State(dump)
        self.bash.restart()
        for name in [*state.unreadable, *self.restore(state.to_saved(self.fresh, self.workdir), {})]:
            note(f"The cell ended the shell, and the new one lacks {name}.")
        if state.jobs:
            note("The cell ended the shell. Its jobs run on, but `jobs` and `wait` do not know them.")
        return (ended.status if ended.status >= 0 else 128 - ended.status), os.fsencode(state.at_exit)

    def restore(self, saved: dict[str, Any], skip: dict[str, str]) -> list[str]:
        """Returns the names of what could not be restored."""
        steps = [step for step in steps_in(saved, self.workdir) if step[0] not in skip]
        script = "".join(
            f"\\builtin eval -- {shlex.quote(BUILTIN + line)} || \\builtin printf '{at}\\0' >&{REPORTS}\n"
            for at, (_, line) in enumerate(steps)
        )
        self.bash.cell.write(os.fsencode(script))
        failed: list[str] = []
        self.bash.perform(
            f"\\builtin . {shlex.quote(self.bash.cell.path)}", lambda at: failed.append(steps[int(at)][0])
        )
        if self.fresh.version < 4:
            failed += [name for name, line in steps if old_listings.ARRAY_THAT_NEEDS_MARKS.match(line)]
        # An older bash makes a plain array of an associative one before it refuses the declaration.
        if half_made := [name for name, line in steps if name in failed and line.startswith("unset -v ")]:
            self.bash.perform(f"\\builtin unset -v {' '.join(set(half_made) - set(self.fresh.variables))}")
        return failed
