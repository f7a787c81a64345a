"""Signals, kills and reaps the sandbox's processes."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from .process_table import process_table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .process_table import Moment


def send(pid: int, number: int) -> None:
    # Under Landlock the call may wait for the broker, and a signal can interrupt that.
    while True:
        with suppress(InterruptedError):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
            return


def interrupt(worker: int, since: Moment, for_children: int) -> None:
    """Spares the servers and pools that earlier runs started, which a group signal would end."""
    children = process_table.descendants(worker, since)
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


def kill_descendants(workers: list[int]) -> None:
    for pid in workers:
        kill_worker(pid)
    give_up = time.monotonic() + 2
    while (left := process_table.descendants(os.getpid())) and time.monotonic() < give_up:
        for pid in left:
            send(pid, signal.SIGKILL)
        time.sleep(0.002)
        list(reap_children())
