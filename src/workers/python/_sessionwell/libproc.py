"""The process table of macOS. It calls libproc, since `ps` is setuid and cannot run under Seatbelt."""

from __future__ import annotations

import os
import stat
import struct
import time
from contextlib import suppress

from .process_table import Moment, OpenFile, ProcessTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A flavour's number, and the fields that are read of its structure, from XNU's bsd/sys/proc_info.h.
BSD_INFO = (3, struct.Struct("=16xI100xQQ"))  # The parent, and the start in seconds and microseconds.
TASK_INFO = (4, struct.Struct("=88xi4x"))  # How many threads are running.
FILE_INFO = (2, struct.Struct("=I4xq8xIH2xQ136x1024s"))  # Flags, position, device, mode, inode and path.
PIPE_INFO = (6, struct.Struct("=160xQ16x"))  # The kernel's handle of the pipe's end.
PROC_ALL_PIDS = 1
CTL_KERN, KERN_PROCARGS2 = 1, 49
# The kernel's own flags for an open file, from bsd/sys/fcntl.h.
FREAD, FWRITE, FAPPEND, FWASLOCKED = 0x1, 0x2, 0x8, 0x4000
MOST_PIDS = 100_000
USUAL_DESCRIPTORS = 256


class Library:
    """Loaded at its first use, which a cell that ends by itself never makes."""

    def __init__(self) -> None:
        import ctypes

        self.ctypes = ctypes
        self.system: Any = ctypes.CDLL(None)

    def pids(self) -> list[int]:
        buffer = (self.ctypes.c_int * MOST_PIDS)()
        size = self.system.proc_listpids(PROC_ALL_PIDS, 0, buffer, self.ctypes.sizeof(buffer))
        # Where a sandbox refuses the list, every number is tried.
        return [pid for pid in buffer[: size // 4] if pid] if size > 0 else list(range(1, MOST_PIDS))

    def info(
        self, pid: int, kind: tuple[int, struct.Struct], fd: int | None = None
    ) -> tuple[Any, ...] | None:
        flavour, layout = kind
        buffer = self.ctypes.create_string_buffer(layout.size)
        if fd is None:
            size = self.system.proc_pidinfo(pid, flavour, self.ctypes.c_uint64(0), buffer, layout.size)
        else:
            size = self.system.proc_pidfdinfo(pid, fd, flavour, buffer, layout.size)
        return layout.unpack(buffer.raw) if size == layout.size else None

    def arguments(self, pid: int) -> bytes | None:
        name = (self.ctypes.c_int * 3)(CTL_KERN, KERN_PROCARGS2, pid)
        size = self.ctypes.c_size_t(os.sysconf("SC_ARG_MAX"))
        buffer = self.ctypes.create_string_buffer(size.value)
        if self.system.sysctl(name, 3, buffer, self.ctypes.pointer(size), None, self.ctypes.c_size_t(0)):
            return None
        # A count, the program's path, padding, the arguments, and then the environment.
        (count,) = struct.unpack_from("=i", buffer)
        words = buffer.raw[4 : size.value].partition(b"\0")[2].lstrip(b"\0").split(b"\0", count)
        return b"".join(word + b"\0" for word in words[:count])


class LibprocTable(ProcessTable):
    def __init__(self) -> None:
        # The workers are forks of the launcher, and inherit this.
        self.launcher = os.getpid()
        self.loaded: Library | None = None

    @property
    def library(self) -> Library:
        self.loaded = self.loaded or Library()
        return self.loaded

    def now(self) -> Moment:
        return divmod(time.time_ns() // 1000, 1_000_000)

    def children(self, since: Moment) -> dict[int, list[int]]:
        session = os.getsid(0)
        starts: dict[int, Moment] = {}
        parents: dict[int, int] = {}
        in_session: set[int] = set()
        for pid in self.library.pids():
            with suppress(OSError):  # There is no such process.
                if os.getsid(pid) == session:
                    in_session.add(pid)
                if info := self.library.info(pid, BSD_INFO):
                    parents[pid], starts[pid] = info[0], (info[1], info[2])
        began = starts.get(self.launcher, self.now())
        children: dict[int, list[int]] = {}
        for pid, parent in parents.items():
            # No process can adopt orphans here, so those of its session count as the launcher's.
            is_orphan = pid in in_session and starts.get(parent, (0, 0)) < began < starts[pid]
            if starts[pid] > since:
                children.setdefault(self.launcher if is_orphan else parent, []).append(pid)
        return children

    def command_line(self, pid: int) -> bytes | None:
        return self.library.arguments(pid)

    def is_asleep(self, pid: int) -> bool:
        return self.library.info(pid, TASK_INFO) == (0,)

    def open_file(self, pid: int, fd: int) -> OpenFile | None:
        if pipe := self.library.info(pid, PIPE_INFO, fd):
            # libproc gives no inode for a pipe, so our own descriptor of it stands in, if we have one.
            own = (
                n for n in range(USUAL_DESCRIPTORS) if self.library.info(os.getpid(), PIPE_INFO, n) == pipe
            )
            return OpenFile("", next(map(os.fstat, own), stats_of(stat.S_IFIFO, 0, -1)), 0, 0, False)
        if not (info := self.library.info(pid, FILE_INFO, fd)):
            return None
        how, position, device, mode, inode, path = info
        access = {FREAD: os.O_RDONLY, FWRITE: os.O_WRONLY}.get(how & (FREAD | FWRITE), os.O_RDWR)
        return OpenFile(
            os.fsdecode(path.partition(b"\0")[0]),
            stats_of(mode, inode, device),
            position,
            access | (os.O_APPEND if how & FAPPEND else 0),
            bool(how & FWASLOCKED),
        )


def stats_of(mode: int, inode: int, device: int) -> os.stat_result:
    return os.stat_result((mode, inode, device, 0, 0, 0, 0, 0, 0, 0))
