"""Confines this process and all that it starts with Landlock and seccomp. Needs no privilege."""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION = 1
RULE_PATH_BENEATH = 1

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
MAKE_DEVICE = 1 << 6 | 1 << 11
TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
# How many file rights the kernel knows, by the first ABI that has them.
RIGHT_COUNTS = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}
TCP_ABI, BIND_AND_CONNECT_TCP = 4, 0b11
SCOPE_ABI, SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 6, 0b11

ACCESS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": ~MAKE_DEVICE,
    "write_unlisted": ~(MAKE_DEVICE | READ_DIR | RESOLVE_UNIX),
}

PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
CAPABILITY_VERSION_3 = 0x20080522
# The audit architecture and the number of socket(2).
MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
IO_URING_SETUP, FIRST_X32_CALL, AF_UNIX = 425, 0x40000000, 1

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def abi() -> int:
    if sys.platform != "linux":
        return 0
    return max(0, int(libc.syscall(CREATE_RULESET, None, ctypes.c_size_t(0), ASK_VERSION)))


def confine(rules: list[tuple[str, str]], network: bool) -> None:
    version = abi()
    count = max(count for first, count in RIGHT_COUNTS.items() if first <= version)
    handled = (1 << count) - 1
    attributes = struct.pack(
        "QQQ",
        handled,
        BIND_AND_CONNECT_TCP if version >= TCP_ABI and not network else 0,
        SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version >= SCOPE_ABI else 0,
    )
    ruleset = checked(libc.syscall(CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for access, path in rules:
        allow(ruleset, path, ACCESS[access] & handled)
    checked(libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    checked(libc.syscall(RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)
    checked(libc.capset(struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24)))
    if not network and os.uname().machine in MACHINES:
        forbid_network_sockets(*MACHINES[os.uname().machine])


def allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(fd).st_mode
    if not stat.S_ISDIR(mode):
        rights &= FILE_RIGHTS
    if rights and not stat.S_ISLNK(mode):
        rule = struct.pack("=Qi", rights, fd)
        checked(libc.syscall(ADD_RULE, ruleset, RULE_PATH_BENEATH, rule, 0))
    os.close(fd)


def forbid_network_sockets(architecture: int, socket_call: int) -> None:
    """Landlock's own network rules need a recent kernel, and most kernels' leave UDP open."""
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    permit, refuse = 0x7FFF0000, 0x00050000 | errno.EACCES
    # Each step: operation, steps to skip if true, steps to skip if false, operand.
    steps = [
        (load, 0, 0, 4),  # the architecture
        (if_equal, 0, 7, architecture),
        (load, 0, 0, 0),  # the system call
        (if_at_least, 5, 0, FIRST_X32_CALL),
        (if_equal, 4, 0, IO_URING_SETUP),  # io_uring can make sockets too
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),  # the socket's family
        (if_equal, 0, 1, AF_UNIX),
        (give, 0, 0, permit),
        (give, 0, 0, refuse),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    checked(libc.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program, 0, 0))
