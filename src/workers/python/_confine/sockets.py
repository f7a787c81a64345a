"""Connects Unix sockets for confined code, only to what it listens on itself or may write.

The broker makes each such socket and keeps a copy until it is bound or connected, so it can make those calls
itself. With the network on, the kernel must be left to connect the other kinds, and another thread could
then slip a Unix socket in. So code gets a stand-in that is connected already, which the kernel can connect
nowhere. The real socket takes its number once that is connected or listening.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import stat
import struct

from .files import is_among
from .kernel import call, failure
from .landlock import TCP_ABI, Settings
from .request import AT_FDCWD, Request, as_int, path_to

# Nothing tells the broker that code closed a socket which it never used, so the oldest copy goes.
MOST_UNUSED = 1024
FAMILY = struct.pack("H", socket.AF_UNIX)
LONGEST_ADDRESS = 110
PLAIN_OPTIONS = (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO, socket.SO_PASSCRED, socket.SO_REUSEADDR)


class Sockets:
    def __init__(self, settings: Settings) -> None:
        self.uses_stand_ins = settings.network
        self.guards_tcp = settings.abi >= TCP_ABI
        self.writable = set(settings.paths("write"))
        self.unused: dict[int, socket.socket] = {}
        # An epoll shows whether the socket that took an abstract name is open, and does not keep it open.
        self.abstract: dict[tuple[int, bytes], select.epoll] = {}

    def make(self, request: Request) -> None:
        _, kind, protocol = map(as_int, request.arguments[:3])
        if self.uses_stand_ins:
            made, other_end = socket.socketpair(socket.AF_UNIX, kind, protocol)
            other_end.close()
        else:
            made = socket.socket(socket.AF_UNIX, kind, protocol)
        number = request.give(made.fileno(), kind & socket.SOCK_CLOEXEC)
        self.unused[os.fstat(made.fileno()).st_ino] = made
        if len(self.unused) > MOST_UNUSED:
            self.unused.pop(list(self.unused)[0], None)
        request.answer(number)

    def copy_of(self, request: Request) -> socket.socket | None:
        facts = os.fstat(request.file_of(request.arguments[0]))
        if not stat.S_ISSOCK(facts.st_mode):
            raise failure(errno.ENOTSOCK)
        return self.unused.get(facts.st_ino)

    def is_for_kernel(self, request: Request) -> bool:
        """Whether a call on a socket that the broker does not hold is safe, whatever it turns out to name."""
        # Another thread could slip a TCP socket in, which only Landlock's own rule would keep unbound.
        if not self.uses_stand_ins and (request.name == "connect" or not self.guards_tcp):
            return False
        try:
            return self.copy_of(request) is None
        except OSError:
            return True

    def bind(self, request: Request) -> None:
        copy, real, name = self.begin(request)
        # Landlock confines the broker's writes as it does the caller's, so the path needs no check.
        os.fchdir(request.file_of(AT_FDCWD))
        os.umask(int(request.field("status", "Umask"), 8))
        if name.startswith(b"/proc/self/"):
            name = b"/proc/%d/%s" % (request.thread, name.removeprefix(b"/proc/self/"))
        try:
            call("bind", real.fileno(), FAMILY + name, len(FAMILY + name))
        finally:
            os.chdir("/")
        if self.uses_stand_ins:
            # A socket that listens cannot connect. The caller's own `listen` then sets the backlog.
            real.listen()
        if not name or name[0] == 0:
            self.abstract = {key: watch for key, watch in self.abstract.items() if is_open(watch)}
            watch = select.epoll()
            watch.register(real.fileno(), 0)
            self.abstract[real.type, real.getsockname()] = watch
        self.finish(request, copy, real)

    def connect(self, request: Request) -> None:
        copy, real, name = self.begin(request)
        if not name:
            raise failure(errno.EINVAL)
        if name[0] == 0:
            watch = self.abstract.get((real.type, name))
            if not (watch and is_open(watch)):
                raise failure(errno.EPERM)
        else:
            file = path_to(request.find(name.partition(b"\0")[0]))
            if not is_among(os.readlink(file), self.writable):
                raise failure(errno.EACCES)
            name = file.encode()
        call("connect", real.fileno(), FAMILY + name, len(FAMILY + name))
        self.finish(request, copy, real)

    def begin(self, request: Request) -> tuple[socket.socket, socket.socket, bytes]:
        copy = self.copy_of(request)
        if copy is None:
            raise failure(errno.EOPNOTSUPP)
        size = as_int(request.arguments[2])
        address = request.read(request.arguments[1], size) if 0 < size <= LONGEST_ADDRESS else b""
        if not address.startswith(FAMILY):
            raise failure(errno.EINVAL)
        return copy, socket_like(copy) if self.uses_stand_ins else copy, address[len(FAMILY) :]

    def finish(self, request: Request, copy: socket.socket, real: socket.socket) -> None:
        if real is not copy:
            number = request.arguments[0]
            request.give(real.fileno(), request.flags_of(number) & os.O_CLOEXEC, in_place_of=number)
        self.unused.pop(os.fstat(copy.fileno()).st_ino, None)
        # This closes before the answer, or a socket that the caller closes at once would linger for a moment.
        real.close()
        request.answer()


def socket_like(stand_in: socket.socket) -> socket.socket:
    real, level = socket.socket(socket.AF_UNIX, stand_in.type), socket.SOL_SOCKET
    os.set_blocking(real.fileno(), os.get_blocking(stand_in.fileno()))
    for option in PLAIN_OPTIONS:
        real.setsockopt(level, option, stand_in.getsockopt(level, option, 16))
    for option in (socket.SO_SNDBUF, socket.SO_RCVBUF):
        if (size := stand_in.getsockopt(level, option)) != real.getsockopt(level, option):
            # The kernel doubles the size that it is given.
            real.setsockopt(level, option, size // 2)
    return real


def is_open(watch: select.epoll) -> bool:
    with open(f"/proc/self/fdinfo/{watch.fileno()}", "rb") as facts:
        return b"tfd:" in facts.read()
