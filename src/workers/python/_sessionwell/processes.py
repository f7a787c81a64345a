"""The sandbox's process tree, as the launcher sees it."""

from __future__ import annotations

import os
import sys
import time

from .light import signal, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    # Clock ticks since boot, then the newest pid to order the processes within one tick.
    Moment = tuple[int, int]

HAS_PROC = sys.platform == "linux"
PR_SET_CHILD_SUBREAPER = 36


class Clock:
    def __init__(self) -> None:
        self.ticks_per_second = os.sysconf("SC_CLK_TCK")
        self.load_average = os.open("/proc/loadavg", os.O_RDONLY) if HAS_PROC else None

    def now(self) -> Moment:
        if self.load_average is None:
            return (0, 0)
        ticks = int(time.clock_gettime(time.CLOCK_BOOTTIME) * self.ticks_per_second)
        return (ticks, int(os.pread(self.load_average, 128, 0).split()[-1]))


def descendants(root: int, since: Moment = (0, 0)) -> list[int]:
    """The processes under `root`, leaving out any older than `since` and what those started."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc") if HAS_PROC else []:
        with suppress(OSError, ValueError, IndexError), open(f"/proc/{int(name)}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            if (int(fields[19]), int(name)) > since:
                children.setdefault(int(fields[1]), []).append(int(name))
    found = list(children.pop(root, []))
    for pid in found:
        found.extend(children.pop(pid, []))
    return found


def send(pid: int, number: int) -> None:
    # Under Landlock the call may wait for the broker, and a signal can interrupt that.
    while True:
        with suppress(InterruptedError):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
            return


def interrupt(worker: int, since: Moment, for_children: int) -> None:
    """Spares the servers and pools that earlier runs started, which a group signal would end."""
    if not HAS_PROC:
        send(-worker, signal.SIGINT)
        return
    children = descendants(worker, since)
    send(worker, signal.SIGINT)
    for pid in children:
        send(pid, for_children)


def kill_worker(pid: int) -> None:
    """Kills a worker's group. A child that left it, as a daemon does, lives on."""
    send(-pid, signal.SIGKILL)


def reap_children() -> Iterator[tuple[int, int]]:
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended


def adopt_orphans() -> None:
    """Keeps a double-forked process in our tree, where `kill_descendants` finds it."""
    if HAS_PROC:
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants(workers: list[int]) -> None:
    for pid in workers:
        kill_worker(pid)
    give_up = time.monotonic() + 2
    while (left := descendants(os.getpid())) and time.monotonic() < give_up:
        for pid in left:
            send(pid, signal.SIGKILL)
        time.sleep(0.002)
        list(reap_children())
