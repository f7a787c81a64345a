"""The bash worker: drives one long-lived shell, and answers as the Python worker does."""

from __future__ import annotations

import errno
import json
import os
import shlex
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from ..channel import LineReader, decode_request, send_reply
from ..variables import MOST_DESCRIBED
from .bash import Ended
from .cells import Cells
from .state import FORMAT, State
from .unlisted import Unlisted

if TYPE_CHECKING:
    from ..protocol import (
        CellRequest,
        Channel,
        Config,
        DescribeReply,
        GrantNotice,
        LoadRequest,
        RunReply,
        SaveRequest,
        Skipped,
        TransferReply,
        TransferRequest,
    )


class ShellWorker:
    def __init__(self, config: Config, bash: str, requests: int, replies: int) -> None:
        self.requests = LineReader(requests)
        self.replies = replies
        self.cells = Cells(config, bash, self.requests)
        self.unlisted = Unlisted(self.cells.bash)

    def serve(self) -> None:
        while True:
            while (line := self.requests.take_line()) is None:
                # The wait also watches the shell: if it dies between runs, the worker must die with it.
                if self.cells.bash.next_report(self.requests.fd) is None and not self.requests.fill():
                    return
            request = decode_request(line)
            if request["op"] == "run":
                send_reply(self.replies, request, self.run(request))
                self.unlisted.note_cell(request["cell"], request["code"])
            elif request["op"] == "describe":
                send_reply(self.replies, request, self.describe())
            elif request["op"] == "save":
                send_reply(self.replies, request, self.save(request))
            elif request["op"] == "load":
                send_reply(self.replies, request, self.load(request))
            elif request["op"] == "grant":
                self.take_grant(request)

    def take_grant(self, notice: GrantNotice) -> None:
        variables = notice["variables"]
        os.environ.update(variables)
        for name, value in variables.items():
            self.cells.bash.perform(f"\\builtin export {name}={shlex.quote(value)}")
        state = self.state()
        self.cells.fresh.variables.update(
            {name: state.variables[name] for name in variables.keys() & state.variables}
        )
        if notice["hasNewMounts"] and state.folder:
            last = state.variables.get("OLDPWD", "unset OLDPWD")
            self.cells.bash.perform(f'\\builtin cd -- "$PWD"; \\builtin unset OLDPWD; \\builtin {last}')

    def run(self, request: CellRequest) -> RunReply:
        try:
            return self.cells.run(request)
        except Ended as ended:
            # Bash gives up when it is refused memory, and only a reply can carry that verdict.
            if ended.status > 0 and self.cells.memory.was_full:
                send_reply(self.replies, request, {"exitCode": ended.status, "limit": "memory"})
            raise

    def state(self) -> State:
        return State(self.cells.bash.dump())

    def describe(self) -> DescribeReply:
        variables = self.state().describe(self.cells.fresh)
        return {"variables": variables[:MOST_DESCRIBED], "total": len(variables)}

    def save(self, request: SaveRequest) -> TransferReply:
        state, unlisted = self.state(), self.unlisted
        unlisted.read(state)
        names = [one["name"] for one in state.describe(self.cells.fresh)]
        saved = state.to_saved(self.cells.fresh, self.cells.workdir)
        saved["steps"] = [*unlisted.first_steps, *saved["steps"], *unlisted.last_steps]
        saved.update(names=names, status=self.cells.last_status, beganAt=unlisted.began_at)
        saved["draws"] = unlisted.seeded_draws()
        data = json.dumps(saved).encode()
        if len(data) > request["mostBytes"]:
            return {"failure": "failed", "detail": f"they take more than {request['mostBytes']} bytes"}
        try:
            with open(path_of(request), "wb") as file:
                file.write(data)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            return {"failure": "disk_full" if is_full else "failed", "detail": str(error)}
        return {"variables": names, "skipped": unlisted.skipped}

    def load(self, request: LoadRequest) -> TransferReply:
        try:
            with open(path_of(request), "rb") as file:
                saved = json.load(file)
            if saved["format"] != FORMAT:
                return {"failure": "unreadable", "detail": "another version of Sessionwell saved the shell"}
            # Release 0.1.0 saved neither the time nor the status.
            seconds = round(time.time() - saved.get("beganAt", time.time()))
            saved["steps"].append(("SECONDS", f"eval SECONDS={seconds}"))
            self.cells.last_status = int(saved.get("status", 0))
            failed = self.cells.restore(saved, request["skip"])
            if saved.get("draws") and not self.unlisted.draws_next(saved["draws"]):
                failed.append("RANDOM")
            skipped = {**dict.fromkeys(failed, "the new shell could not restore it"), **request["skip"]}
            names = [name for name in saved["names"] if name not in skipped]
        except (OSError, ValueError, LookupError, TypeError) as error:
            return {"failure": "unreadable", "detail": f"the saved shell is damaged: {error}"}
        return {"variables": names, "skipped": as_skipped(skipped)}


def path_of(request: TransferRequest) -> str:
    return os.path.join(os.environ["TMPDIR"], request["file"])


def as_skipped(reasons: dict[str, str]) -> list[Skipped]:
    return [{"name": name, "reason": reason} for name, reason in reasons.items()]


def end_like(status: int) -> None:
    """Ends this process as the shell ended, so that the supervisor reports it like any worker's death."""
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def main(config: Config, programs: dict[str, list[str]], channel: Channel) -> None:
    requests, replies, _ = channel
    try:
        ShellWorker(config, programs["bash"][0], requests, replies).serve()
    except Ended as ended:
        end_like(ended.status)
    except Exception:
        sys.__excepthook__(*sys.exc_info())
