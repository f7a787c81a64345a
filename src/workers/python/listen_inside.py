"""Runs outside the sandbox: opens listening sockets in its network, and hands them to the next program.

Arguments: bubblewrap's process, the launcher's, the numbers, addresses and ports as JSON, and that
program's command.
"""

from __future__ import annotations

import fcntl
import json
import os
import socket
import struct
import sys
from contextlib import suppress

sys.path.append(os.path.dirname(__file__))

from _confine.kernel import call  # noqa: E402
from _confine.namespaces import become_owner_of  # noqa: E402

SIOCSIFADDR, SIOCSIFNETMASK = 0x8916, 0x891C
IP_FREEBIND = 15
LOOPBACK_INDEX = 1


def add_to_loopback(listener: socket.socket, address: str, number: int) -> None:
    if listener.family == socket.AF_INET6:
        packed = socket.inet_pton(socket.AF_INET6, address)
        fcntl.ioctl(listener, SIOCSIFADDR, struct.pack("16sIi", packed, 128, LOOPBACK_INDEX))
        return
    for request, value in ((SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.255")):
        label = b"lo:%d" % number
        fcntl.ioctl(
            listener, request, struct.pack("16sH2x4s16x", label, socket.AF_INET, socket.inet_aton(value))
        )


def listen(number: int, address: str, port: int) -> int:
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    if address != "::1" and not address.startswith("127."):
        # Another port of the same host may have brought the address.
        with suppress(FileExistsError):
            add_to_loopback(listener, address, number)
        # A new IPv6 address is tentative for a moment.
        listener.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
    listener.bind((address, port))
    listener.listen()
    listener.set_inheritable(True)
    return listener.detach()


def main(wrapper: str, launcher: str, wanted: str, *command: str) -> None:
    # The namespace's owner may use ports under 1024, as the session's code may not.
    call("setns", become_owner_of("net", wrapper, launcher), 0)
    listeners = []
    for number, address, port in json.loads(wanted):
        try:
            listeners.append((number, listen(number, address, port)))
        except OSError:
            if address != "::1":  # A machine may have no IPv6, and localhost works without.
                raise
    os.execv(command[0], [*command, json.dumps(listeners)])


main(*sys.argv[1:])
