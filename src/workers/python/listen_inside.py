"""Runs outside the sandbox: opens listening sockets in its network, and hands them to the next program.

Arguments: a process of the sandbox, the addresses and ports as JSON, and that program's command.
"""

from __future__ import annotations

import ctypes
import fcntl
import json
import os
import socket
import struct
import sys

NS_GET_USERNS = 0xB701
SIOCSIFADDR, SIOCSIFNETMASK = 0x8916, 0x891C
IP_FREEBIND = 15
LOOPBACK_INDEX = 1


def enter_network_of(pid: str) -> None:
    """Enters as the namespace's owner, who may use ports under 1024, as the session's code may not."""
    libc = ctypes.CDLL(None, use_errno=True)
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    for namespace in (fcntl.ioctl(network, NS_GET_USERNS), network):
        if libc.setns(namespace, 0) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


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


def listen(address: str, port: int, added: list[str]) -> int:
    listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    if address not in added and address != "::1" and not address.startswith("127."):
        added.append(address)
        add_to_loopback(listener, address, len(added))
        # A new IPv6 address is tentative for a moment.
        listener.setsockopt(socket.SOL_IP, IP_FREEBIND, 1)
    listener.bind((address, port))
    listener.listen()
    listener.set_inheritable(True)
    return listener.detach()


def main(pid: str, wanted: str, *command: str) -> None:
    enter_network_of(pid)
    listeners = []
    added: list[str] = []
    for index, (address, port) in enumerate(json.loads(wanted)):
        try:
            listeners.append((index, listen(address, port, added)))
        except OSError:
            if address != "::1":  # A machine may have no IPv6, and localhost works without.
                raise
    os.execv(command[0], [*command, json.dumps(listeners)])


main(*sys.argv[1:])
