"""The processes under the wrapper: keeps their signals and limits among them, and ends them."""

from __future__ import annotations

import errno
import os
import signal
from collections.abc import Iterator

from .kernel import failure, libc
from .request import Request, as_int

# Which argument names the process, where it is not the first.
TARGET_AT = {"setpriority": 1, "ioprio_set": 1, "fcntl": 2}
MOST_WALKS = 5


def parent_and_group(pid: int) -> tuple[int, int] | None:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            parent, group = file.read().rpartition(b")")[2].split()[1:3]
    except (OSError, ValueError):
        return None
    return int(parent), int(group)


def all_processes() -> Iterator[tuple[int, int, int]]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if facts := parent_and_group(pid):
            yield pid, *facts


def is_ours(pid: int) -> bool:
    # An ancestor may end during the walk, which gives its children a new parent.
    for _ in range(MOST_WALKS):
        ancestor = pid
        while facts := parent_and_group(ancestor):
            ancestor = facts[0]
            if ancestor in (0, os.getpid()):
                return ancestor != 0
        if ancestor == pid:
            raise failure(errno.ESRCH)
    return False


def is_our_group(wanted: int) -> bool:
    """The command has a session of its own, so a group is wholly inside or wholly outside."""
    for pid, _, group in all_processes():
        try:
            if group == wanted:
                return is_ours(pid)
        except ProcessLookupError:
            continue
    raise failure(errno.ESRCH)


def serve(request: Request) -> None:
    """The target is a number in a register, which no thread can change before the kernel reads it."""
    target = as_int(request.arguments[TARGET_AT.get(request.name, 0)])
    if target == -1 or (target and not (is_ours(target) if target > 0 else is_our_group(-target))):
        raise failure(errno.EPERM)
    request.proceed()


def end_all() -> None:
    """Each process that is killed hands its children to this one, until none is left."""
    try:
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            children = [(pid, group) for pid, parent, group in all_processes() if parent == os.getpid()]
            for pid, group in children:
                libc.kill(pid if group == os.getpgrp() else -group, signal.SIGKILL)
                libc.kill(pid, signal.SIGKILL)
            if children:
                os.waitpid(-1, 0)
    except ChildProcessError:
        return
