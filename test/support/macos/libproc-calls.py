# macOS's libproc, answered from Linux's /proc. This text goes at the end of the stand-in's libproc.py.
# The structures are spelt out field by field, so that they check the offsets which the product reads.
# ruff: noqa: F821
import ctypes as c


def structure(*groups):
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (c.Structure,), {"_fields_": fields})


U16, U32, U64 = c.c_uint16, c.c_uint32, c.c_uint64
BsdInfo = structure(
    (U32, "flags status xstatus pid ppid uid gid ruid rgid svuid svgid rfu"),
    (c.c_char * 16, "comm"),
    (c.c_char * 32, "name"),
    (U32, "nfiles pgid pjobc tdev tpgid nice"),
    (U64, "start_sec start_usec"),
)
TaskInfo = structure(
    (U64, "virtual resident user system threads_user threads_system"),
    (U32, "policy faults pageins cow sent received mach unix csw threadnum numrunning priority"),
)
OPEN_FILE = (
    *((U32, "openflags status"), (U64, "offset"), (U32, "type guardflags")),
    *((U32, "dev"), (U16, "mode nlink"), (U64, "ino"), (U32, "uid gid"), (U64 * 8, "times")),
    *((U64, "size blocks"), (U32, "blksize flags gen rdev"), (U64 * 2, "spare")),
)
VnodeInfo = structure(*OPEN_FILE, (U32, "vtype pad"), (U32 * 2, "fsid"), (c.c_char * 1024, "path"))
PipeInfo = structure(*OPEN_FILE, (U64, "handle peerhandle"), (U32, "pipe_status rfu"))


def answer(buffer, size, data):
    data = bytes(data)
    if len(data) > size:
        return 0
    c.memmove(buffer, data, len(data))
    return len(data)


def proc_file(path):
    with open(f"/proc/{path}", "rb") as file:
        return file.read()


class System:
    def proc_listpids(self, _kind, _which, buffer, size):
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return answer(buffer, size, (c.c_int * len(pids))(*pids))

    def proc_pidinfo(self, pid, flavour, _argument, buffer, size):
        with suppress(OSError, IndexError):
            fields = proc_file(f"{pid}/stat").rpartition(b")")[2].split()
            if fields[0] != b"Z":
                bsd = BsdInfo(ppid=int(fields[1]), start_sec=int(fields[19]), start_usec=pid)
                return answer(buffer, size, {3: bsd, 4: TaskInfo(numrunning=fields[0] != b"S")}[flavour])
        return 0

    def proc_pidfdinfo(self, pid, fd, flavour, buffer, size):
        with suppress(OSError):
            path, stats = os.readlink(f"/proc/{pid}/fd/{fd}".encode()), os.stat(f"/proc/{pid}/fd/{fd}")
            if flavour == 6 and path.startswith(b"pipe:"):
                return answer(buffer, size, PipeInfo(handle=stats.st_ino))
            if flavour == 2 and path.startswith(b"/"):
                facts = dict(line.split(None, 1) for line in proc_file(f"{pid}/fdinfo/{fd}").splitlines())
                flags = int(facts[b"flags:"], 8)
                how = (flags & 3) + 1 | 0x8 * bool(flags & os.O_APPEND) | 0x4000 * (b"lock:" in facts)
                file = {"dev": stats.st_dev, "mode": stats.st_mode, "ino": stats.st_ino, "path": path}
                return answer(buffer, size, VnodeInfo(openflags=how, offset=int(facts[b"pos:"]), **file))
        return 0

    def sysctl(self, name, _length, buffer, size, _new, _new_size):
        with suppress(OSError):
            words = proc_file(f"{name[2]}/cmdline")
            data = bytes(c.c_int(words.count(0))) + b"/program\0\0\0" + words + b"NAME=value\0"
            size[0] = answer(buffer, size[0], data)
            return 0
        return -1


def load(self):
    self.ctypes, self.system = c, System()


def now(self):
    """Linux tells a start only to the tick, so ticks stand for seconds and pids for microseconds."""
    ticks = int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))
    return ticks, int(proc_file("loadavg").split()[-1])


Library.__init__, LibprocTable.now = load, now
