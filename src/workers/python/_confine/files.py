"""Changes a file's mode, owner, times, attributes or length for confined code, if it may write the file."""

from __future__ import annotations

import errno
import os
import resource
import stat
import struct

from .kernel import call, failure
from .landlock import Settings
from .request import AT_FDCWD, Request, as_int, path_to
from .seccomp import SET_FLAGS

AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH = 0x100, 0x1000
LARGEST_ATTRIBUTE = 65536
# Files that no folder holds, so that changing them touches nothing of the person's.
NAMELESS = ("pipe:[", "socket:[", "/memfd:")

# For each call: what it changes, how it names its file, and which argument holds its flags.
CALLS: dict[str, tuple[str, str, int | None]] = {
    "chmod": ("mode", "path", None),
    "fchmod": ("mode", "fd", None),
    "fchmodat": ("mode", "at", None),
    "fchmodat2": ("mode", "at", 3),
    "chown": ("owner", "path", None),
    "lchown": ("owner", "link", None),
    "fchown": ("owner", "fd", None),
    "fchownat": ("owner", "at", 4),
    "utime": ("times", "path", None),
    "utimes": ("times", "path", None),
    "futimesat": ("times", "at", None),
    "utimensat": ("times", "at", 3),
    "setxattr": ("attribute", "path", None),
    "lsetxattr": ("attribute", "link", None),
    "fsetxattr": ("attribute", "fd", None),
    "removexattr": ("no_attribute", "path", None),
    "lremovexattr": ("no_attribute", "link", None),
    "fremovexattr": ("no_attribute", "fd", None),
    "truncate": ("length", "path", None),
    "ioctl": ("flags", "fd", None),
}


def is_among(path: str, tops: set[str]) -> bool:
    while path and path not in tops:
        path = path.rpartition("/")[0]
    return bool(path) or "/" in tops


class Files:
    """Code cannot move a file into or out of what it may write, so an open file's verdict cannot change."""

    def __init__(self, settings: Settings) -> None:
        self.writable = set(settings.paths("write"))
        self.shared = set(settings.paths("write_unlisted"))

    def serve(self, request: Request) -> None:
        change, form, flags_at = CALLS[request.name]
        first, second = request.arguments[:2]
        values = request.arguments[2 if form == "at" else 1 :]
        if form == "fd" or (change == "times" and form == "at" and not second):
            if request.flags_of(first) & os.O_PATH:
                raise failure(errno.EBADF)
            file = request.file_of(first)
        elif form == "at":
            flags = as_int(request.arguments[flags_at]) if flags_at else 0
            file = find_at(request, first, request.text(second), flags)
        else:
            file = request.find(request.text(first), follow=form == "path")
        if not self.may_change(file, only_touches=change == "times" and not values[0]):
            raise failure(errno.EACCES)
        CHANGES[change](request, file, values)
        request.answer()

    def may_change(self, file: int, only_touches: bool) -> bool:
        facts, path = os.fstat(file), os.readlink(path_to(file))
        if path.startswith(NAMELESS) and not (path.startswith("/") and facts.st_nlink):
            return True
        # Code may write to /dev/null, and root's code owns it.
        if (stat.S_ISCHR(facts.st_mode) or stat.S_ISBLK(facts.st_mode)) and not only_touches:
            return False
        return is_among(path, self.writable) or is_among(path.rpartition("/")[0], self.shared)


def find_at(request: Request, folder: int, path: bytes, flags: int) -> int:
    if flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH):
        raise failure(errno.EINVAL)
    if not path and flags & AT_EMPTY_PATH:
        return request.file_of(folder)
    return request.find(path, folder, follow=not flags & AT_SYMLINK_NOFOLLOW)


def set_mode(_: Request, file: int, values: list[int]) -> None:
    if stat.S_ISLNK(os.fstat(file).st_mode):
        raise failure(errno.EOPNOTSUPP)
    os.chmod(path_to(file), values[0] & 0o7777)


def set_owner(_: Request, file: int, values: list[int]) -> None:
    call("fchownat", file, b"", values[0], values[1], AT_EMPTY_PATH)


def set_times(request: Request, file: int, values: list[int]) -> None:
    times = request.read(values[0], 16 if request.name == "utime" else 32) if values[0] else None
    if request.name in ("utime", "utimes"):
        call(request.name, path_to(file).encode(), times)
    else:
        call(request.name, AT_FDCWD, path_to(file).encode(), times, 0)


def set_attribute(request: Request, file: int, values: list[int]) -> None:
    name, value, size, flags = values[:4]
    if not 0 <= size <= LARGEST_ATTRIBUTE:
        raise failure(errno.E2BIG)
    os.setxattr(path_to(file), request.text(name), request.read(value, size), as_int(flags))


def remove_attribute(request: Request, file: int, values: list[int]) -> None:
    os.removexattr(path_to(file), request.text(values[0]))


def set_length(request: Request, file: int, values: list[int]) -> None:
    largest = resource.prlimit(request.thread, resource.RLIMIT_FSIZE)[0]
    if 0 <= largest < values[0]:
        raise failure(errno.EFBIG)
    os.truncate(path_to(file), values[0])


def set_flags(request: Request, file: int, values: list[int]) -> None:
    if stat.S_IFMT(os.fstat(file).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise failure(errno.ENOTTY)
    which = as_int(values[0])
    given = request.read(values[1], struct.calcsize("i" if which == SET_FLAGS else "7I"))
    call("ioctl", request.open(path_to(file), os.O_RDONLY | os.O_NONBLOCK), which, given.ljust(32, b"\0"))


CHANGES = {
    "mode": set_mode,
    "owner": set_owner,
    "times": set_times,
    "attribute": set_attribute,
    "no_attribute": remove_attribute,
    "length": set_length,
    "flags": set_flags,
}
