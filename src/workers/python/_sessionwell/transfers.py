"""Saves and loads variables for the supervisor, without putting the live ones at risk."""

from __future__ import annotations

import errno
import gc
import os
import signal
import sys
import time
import warnings
from contextlib import suppress

from . import saving
from .channel import LineReader, decode, encode, write_all
from .own_imports import OwnImports
from .process_table import process_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .protocol import FailureKind, LoadRequest, Progress, SaveRequest, Transferred, TransferReply

    Step = Callable[[str], None]

MOST_ATTEMPTS = 8
# A child that misses its own alarm by this long is stuck in C.
ALARM_GRACE_SECONDS = 2
REAP_SECONDS = 0.005
FAILURE_BY_ERRNO: dict[int, FailureKind] = {errno.ENOSPC: "disk_full", errno.EDQUOT: "disk_full"}


class Transfers:
    def __init__(
        self, scope: saving.Scope, requests: LineReader, wait: Callable[[list[int], float], None]
    ) -> None:
        self.scope = scope
        self.requests = requests
        self.wait = wait
        self.unreaped: list[int] = []

    def load(self, request: LoadRequest, path: str, tell_step: Step) -> TransferReply:
        import_saver()  # A saved file names its modules, and is read with the session's own import path.
        with OwnImports():
            from .saving.loader import load
        try:
            with StallAlarm(request["stallSeconds"], tell_step) as on_step:
                return load(self.scope, path, skip=request["skip"], on_step=on_step)
        except saving.Unreadable as error:
            return {"failure": "unreadable", "detail": str(error)}

    def save_here(self, request: SaveRequest, path: str) -> TransferReply:
        return self.write(request, path, saving.prepare(self.scope), lambda _name: None)

    def save_in_child(self, request: SaveRequest, path: str) -> TransferReply:
        """A fork sees the variables at one instant, can be dropped at once, and may crash harmlessly."""
        skip: dict[str, str] = request["skip"]
        for _ in range(MOST_ATTEMPTS):
            self.reap()
            try:
                child = SavingChild(self, request, path)
            except OSError as error:
                return {"failure": "no_fork", "detail": str(error), "skip": skip}
            try:
                reply = self.await_child(child, request["stallSeconds"] + ALARM_GRACE_SECONDS)
                if reply is not None:
                    return reply
                # Libraries with thread pools, such as polars, wait forever in a forked child.
                if request["thorough"] and child.is_asleep():
                    return {"failure": "no_fork", "detail": "the forked copy hung", "skip": skip}
            finally:
                self.end(child)
            if not child.step:
                break
            skip[child.step] = "saving it crashed or hung a copy of the interpreter"
        return {"failure": "crashed", "detail": "saving crashed or hung a copy of the interpreter"}

    def await_child(self, child: SavingChild, patience: float) -> TransferReply | None:
        """Returns None when the child has died or gone silent."""
        give_up = time.monotonic() + patience
        while not self.requests.has_input():
            while (line := child.lines.take_line()) is not None:
                message = decode(line)
                if "step" not in message:
                    reply: TransferReply = message
                    return reply
                child.step, give_up = message["step"], time.monotonic() + patience
            if child.lines.is_readable():
                if not child.lines.fill():
                    child.has_ended = True
                    return None
            elif time.monotonic() > give_up:
                return None
            else:
                self.wait([self.requests.fd, child.lines.fd], give_up - time.monotonic())
        return {"failure": "abandoned"}

    def write(
        self, request: SaveRequest, path: str, ambient: saving.Ambient, tell_step: Step
    ) -> TransferReply:
        try:
            with self.scope.watch.as_imported(), StallAlarm(request["stallSeconds"], tell_step) as on_step:
                save = import_saver()
                most, skip, earlier = request["mostBytes"], request["skip"], request.get("earlier")
                return save(
                    self.scope, ambient, path, on_step=on_step, most_bytes=most, skip=skip, earlier=earlier
                )
        except OSError as error:
            return {"failure": FAILURE_BY_ERRNO.get(error.errno or 0, "failed"), "detail": str(error)}

    def end(self, child: SavingChild) -> None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGKILL)
        os.close(child.lines.fd)
        self.unreaped.append(child.pid)
        # A large child takes a while to go, and a run may be waiting.
        give_up = time.monotonic() + REAP_SECONDS
        while self.reap() and (time.monotonic() < give_up or not self.requests.has_input()):
            time.sleep(0.001)

    def reap(self) -> bool:
        """Returns whether a child is still to be reaped."""
        for pid in self.unreaped[:]:
            with suppress(ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    continue
            self.unreaped.remove(pid)
        return bool(self.unreaped)


class SavingChild:
    def __init__(self, transfers: Transfers, request: SaveRequest, path: str) -> None:
        self.step = ""
        self.has_ended = False
        ambient = saving.prepare(transfers.scope)
        # A checkpoint leaves the saver's import to the fork, unless a thread could hold an import lock.
        if request["thorough"] or len(sys._current_frames()) > 1:
            import_saver()
        from_child, to_parent = os.pipe()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python warns of a fork with threads, but the fork is ours.
                self.pid = os.fork()
                if self.pid == 0:
                    save_and_exit(lambda tell: transfers.write(request, path, ambient, tell), to_parent)
        except OSError:
            os.close(from_child)
            raise
        finally:
            os.close(to_parent)
        self.lines = LineReader(from_child)

    def is_asleep(self) -> bool:
        return not self.has_ended and process_table.is_asleep(self.pid)


def import_saver() -> Callable[..., Transferred]:
    with OwnImports():
        from .saving.saver import save
    return save


def save_and_exit(save: Callable[[Step], TransferReply], to_parent: int) -> None:
    def tell(message: TransferReply | Progress) -> None:
        write_all(to_parent, encode(message))

    try:
        gc.disable()  # A collection would write to every object, and so copy every page.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        tell(save(lambda name: tell({"step": name})))
    finally:
        os._exit(0)


class StallAlarm:
    """Gives up on a variable that makes no progress. Each step winds the clock again."""

    def __init__(self, seconds: float, tell_step: Step) -> None:
        self.seconds = seconds
        self.tell_step = tell_step

    def __enter__(self) -> Step:
        self.before = signal.signal(signal.SIGALRM, self.on_alarm)
        return self.on_step

    def __exit__(self, *_: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if signal.getsignal(signal.SIGALRM) == self.on_alarm:  # A load may have brought a cell's own handler.
            signal.signal(signal.SIGALRM, signal.SIG_DFL if self.before is None else self.before)

    def on_step(self, name: str) -> None:
        signal.setitimer(signal.ITIMER_REAL, self.seconds)
        self.tell_step(name)

    def on_alarm(self, *_: object) -> None:
        raise saving.Stalled
