"""All that the launcher and the workers ask the system about processes. Another system needs a subclass."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

# On Linux: clock ticks since boot, then the newest pid, which orders the processes of one tick.
Moment = tuple[int, int]

PR_SET_CHILD_SUBREAPER = 36


class OpenFile:
    def __init__(self, path: str, stats: os.stat_result, position: int, flags: int, is_locked: bool) -> None:
        self.path = path
        self.stats = stats
        self.position = position
        self.flags = flags
        self.is_locked = is_locked


class ProcessTable:
    """The interface. Its own answers are those for a system that tells nothing."""

    def now(self) -> Moment:
        """A moment to compare the starts of processes with."""
        return (0, 0)

    def descendants(self, root: int, since: Moment = (0, 0)) -> list[int]:
        """The processes under `root`, leaving out any older than `since` and what those started."""
        children = self.children(since)
        found = children.pop(root, [])
        for pid in found:
            found.extend(children.pop(pid, []))
        return found

    def children(self, since: Moment) -> dict[int, list[int]]:
        """The processes that began after `since`, by their parents."""
        return {}

    def command_line(self, pid: int) -> bytes | None:
        """A process's arguments, each followed by a null byte."""
        return None

    def is_asleep(self, pid: int) -> bool:
        """Whether a process is waiting, and not computing."""
        return False

    def peak_bytes(self, pid: int) -> int:
        """The most memory that a live process has held."""
        return 0

    def open_file(self, pid: int, fd: int) -> OpenFile | None:
        """What a process's descriptor has open."""
        return None

    def own_data_bytes(self) -> tuple[int, int]:
        """How much of this process counts against RLIMIT_DATA, and how much of that is in use."""
        return (0, 0)

    def short_path_to_cwd(self) -> str | None:
        """A short path by which other processes reach this one's current folder."""
        return None

    def adopt_orphans(self) -> None:
        """Keeps a double-forked process under this one, where `descendants` finds it."""


class LinuxProcessTable(ProcessTable):
    def __init__(self) -> None:
        self.ticks_per_second = os.sysconf("SC_CLK_TCK")
        # Every request asks for `now`, so the file stays open.
        self.load_average = os.open("/proc/loadavg", os.O_RDONLY)

    def now(self) -> Moment:
        ticks = int(time.clock_gettime(time.CLOCK_BOOTTIME) * self.ticks_per_second)
        return (ticks, int(os.pread(self.load_average, 128, 0).split()[-1]))

    def children(self, since: Moment) -> dict[int, list[int]]:
        children: dict[int, list[int]] = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ValueError, IndexError):  # The process has ended.
                fields = stat_fields(pid)
                if (int(fields[19]), pid) > since:
                    children.setdefault(int(fields[1]), []).append(pid)
        return children

    def command_line(self, pid: int) -> bytes | None:
        return read_proc(pid, "cmdline")

    def is_asleep(self, pid: int) -> bool:
        return stat_fields(pid)[:1] == [b"S"]

    def peak_bytes(self, pid: int) -> int:
        return memory_figures(pid).get(b"VmHWM:", 0)

    def open_file(self, pid: int, fd: int) -> OpenFile | None:
        link = f"/proc/{pid}/fd/{fd}"
        with suppress(OSError, KeyError, ValueError):
            fields = dict(
                line.split(None, 1) for line in (read_proc(pid, f"fdinfo/{fd}") or b"").splitlines()
            )
            position, flags = int(fields[b"pos:"]), int(fields[b"flags:"], 8)
            return OpenFile(os.readlink(link), os.stat(link), position, flags, b"lock:" in fields)
        return None

    def own_data_bytes(self) -> tuple[int, int]:
        figures = memory_figures("self")
        return figures.get(b"VmData:", 0), figures.get(b"RssAnon:", 0)

    def short_path_to_cwd(self) -> str | None:
        path = f"/proc/{os.getpid()}/cwd"
        return path if os.path.isdir(path) else None

    def adopt_orphans(self) -> None:
        with suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def read_proc(pid: int | str, name: str) -> bytes | None:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return None


def stat_fields(pid: int) -> list[bytes]:
    """The fields after the command's name, which may itself hold spaces and brackets."""
    return (read_proc(pid, "stat") or b"").rpartition(b")")[2].split()


def memory_figures(pid: int | str) -> dict[bytes, int]:
    rows = map(bytes.split, (read_proc(pid, "status") or b"").splitlines())
    return {row[0]: int(row[1]) * 1024 for row in rows if row[-1:] == [b"kB"] and row[1].isdigit()}


def table_for(platform: str) -> ProcessTable:
    if platform == "darwin":
        from .libproc import LibprocTable

        return LibprocTable()
    return LinuxProcessTable() if platform == "linux" else ProcessTable()


process_table = table_for(sys.platform)
