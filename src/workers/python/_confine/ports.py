"""Lets confined code listen on the ports that the person forwards, on loopback only.

Code gets a TCP socket that is tied to an interface which does not exist, so nothing that the kernel is
left to do with it reaches anyone. Once a bind is allowed, a socket that the broker bound takes its number.
"""

from __future__ import annotations

import errno
import os
import socket
import struct

from .kernel import failure
from .landlock import Settings
from .request import Request, as_int

MOST_UNBOUND = 256
SO_BINDTOIFINDEX, NO_INTERFACE = 62, 0x7FFFFFFF
AS_IPV6 = bytes(10) + b"\xff\xff"
LOOPBACK, LOOPBACK_6 = bytes([127, 0, 0, 1]), bytes(15) + b"\1"
V6_ONLY = (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_REUSEADDR),
    (socket.SOL_SOCKET, socket.SO_REUSEPORT),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
    (socket.IPPROTO_TCP, socket.TCP_NODELAY),
]


class Ports:
    def __init__(self, settings: Settings) -> None:
        self.granted = settings.ports
        self.unbound: dict[int, socket.socket] = {}

    def make(self, request: Request) -> None:
        family, kind, protocol = map(as_int, request.arguments[:3])
        if protocol not in (0, socket.IPPROTO_TCP):
            raise failure(errno.EPROTONOSUPPORT)
        made = socket.socket(family, kind)
        made.setsockopt(socket.SOL_SOCKET, SO_BINDTOIFINDEX, NO_INTERFACE)
        number = request.give(made.fileno(), kind & socket.SOCK_CLOEXEC)
        self.unbound[os.fstat(made.fileno()).st_ino] = made
        if len(self.unbound) > MOST_UNBOUND:
            del self.unbound[next(iter(self.unbound))]
        request.answer(number)

    def copy_of(self, request: Request) -> socket.socket | None:
        try:
            return self.unbound.get(os.fstat(request.file_of(request.arguments[0])).st_ino)
        except OSError:
            return None

    def serve(self, request: Request) -> None:
        """An unbound socket may only be bound: `listen` alone would take a port of the kernel's choosing."""
        copy = self.copy_of(request)
        if copy is None or request.name != "bind":
            raise failure(errno.EACCES)
        is_ipv6 = copy.family == socket.AF_INET6
        size = 24 if is_ipv6 else 8
        if as_int(request.arguments[2]) < size:
            raise failure(errno.EINVAL)
        address = request.read(request.arguments[1], size)
        (port,) = struct.unpack_from("!H", address, 2)
        if port not in self.granted:
            # The supervisor reads this, since a server in the background may print its failure nowhere.
            os.write(2, b"refused port %d\n" % port)
            raise failure(errno.EACCES)
        host = on_loopback(
            address[8:] if is_ipv6 else address[4:], is_ipv6 and bool(copy.getsockopt(*V6_ONLY))
        )
        with socket.socket(copy.family) as real:
            for option in [*OPTIONS, V6_ONLY] if is_ipv6 else OPTIONS:
                real.setsockopt(*option, copy.getsockopt(*option))
            os.set_blocking(real.fileno(), os.get_blocking(copy.fileno()))
            real.bind((socket.inet_ntop(copy.family, host), port))
            number = request.arguments[0]
            request.give(real.fileno(), request.flags_of(number) & os.O_CLOEXEC, in_place_of=number)
        del self.unbound[os.fstat(copy.fileno()).st_ino]
        request.answer()


def on_loopback(host: bytes, is_ipv6_only: bool) -> bytes:
    """Many servers ask for every interface by default, and get the loopback in its place."""
    if host == bytes(16):
        return LOOPBACK_6 if is_ipv6_only else AS_IPV6 + LOOPBACK
    if host.startswith(AS_IPV6):
        return AS_IPV6 + on_loopback(host[len(AS_IPV6) :], False)
    if host == bytes(4):
        return LOOPBACK
    if host == LOOPBACK_6 or (len(host) == 4 and host[0] == 127):
        return host
    raise failure(errno.EACCES)
