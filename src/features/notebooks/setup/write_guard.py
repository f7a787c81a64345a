def write_guard(place):
    """Refuses writes to the real folders by a path that a cell works out, as the session's sandbox did."""
    import ctypes
    import os
    import struct
    import sys

    def within(path, folder):
        return path == folder or path.startswith(folder.rstrip("/") + "/")

    # Each audit event that changes a file, with the positions of its paths.
    changes: dict[str, tuple[int, ...]] = dict.fromkeys(("os.link", "os.rename", "shutil.move"), (0, 1))
    changes["os.symlink"] = (1,)
    for event in ("remove", "rmdir", "mkdir", "truncate", "chmod", "chown", "utime"):
        changes["os." + event] = (0,)
    changes.update(dict.fromkeys(("open", "shutil.rmtree", "sqlite3.connect"), (0,)))
    writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
    real = [folder for folder in place["real"] if folder != "/"]

    def refuse_real_writes(event, args):
        if event not in changes or (event == "open" and not args[2] & writing):
            return
        for given in (args[at] for at in changes[event]):
            if not isinstance(given, (str, bytes, os.PathLike)):
                continue
            path = os.path.realpath(os.fsdecode(given))
            if within(path, place["base"]) or (event == "os.mkdir" and os.path.isdir(path)):
                continue
            if any(within(path, folder) or within(folder, path) for folder in real):
                raise PermissionError(13, "This export writes only in its scratch copy", path)

    sys.addaudithook(refuse_real_writes)

    if sys.platform != "linux":
        return
    # Landlock holds C libraries and child processes to the same rule. The numbers are from linux/landlock.h.
    syscall = ctypes.CDLL(None).syscall
    version = syscall(444, None, ctypes.c_size_t(0), 1)
    if version < 2:
        return
    rights = 0x3FF2 | (0x4000 if version > 2 else 0)
    # From version 6, a cell's `pkill` also reaches only what the cells have started.
    handled = struct.pack("QQQ", rights, 0, 2 if version > 5 else 0)
    ruleset = syscall(444, handled, ctypes.c_size_t(len(handled)), 0)
    shared = [] if any(within(folder, "/tmp") for folder in real) else ["/tmp"]
    for folder in (place["base"], "/dev", *shared, *place["writable"]):
        if os.path.isdir(folder):
            descriptor = os.open(folder, os.O_PATH)
            syscall(445, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
    ctypes.CDLL(None).prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    syscall(446, ruleset, 0)
    os.close(ruleset)
