"""The filter for what Landlock does not cover: it refuses a call, or hands it to the broker."""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from collections.abc import Iterator

from .kernel import ARCHITECTURE, NUMBERS, call
from .landlock import IOCTL_ABI, SCOPE_ABI, TRUNCATE_ABI, UNIX_SOCKET_ABI, Settings

# Which 32-bit word of the arguments, a mask, and the value that it must give.
Test = tuple[int, int, int]
# Calls, what they get, and on what conditions. The first rule that holds decides.
Rule = tuple[str, int, list[Test]]

ALLOW, ASK_BROKER, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
DENY, FORBID, ABSENT = FAIL | errno.EACCES, FAIL | errno.EPERM, FAIL | errno.ENOSYS
SET_MODE_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 1 << 3, 1 << 5
# From setxattrat on come more ways to change a file, and x32's calls. Programs fall back to the older ones.
FIRST_UNKNOWN_CALL = 463

METADATA_CALLS = """chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes futimesat
    utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"""
IPC_CALLS = "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl"
SCHEDULING_CALLS = "sched_setparam sched_setscheduler sched_setaffinity sched_setattr"
SIGNAL_CALLS = "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo"

SET_FLAGS, SET_ATTRIBUTES = 0x40086602, 0x401C5820
# The kinds of ioctl that belong to file systems. Many change a file through a descriptor that only reads.
FILE_SYSTEM_IOCTLS = (ord("f"), ord("v"), ord("X"), ord("r"), 0x94, 0xF5)
# GETFLAGS, GETVERSION, FSGETXATTR and FIEMAP only read. The two clones need a descriptor that writes.
HARMLESS_IOCTLS = (0x80086601, 0x80087601, 0x801C581F, 0xC020660B, 0x40049409, 0x4020940D)
F_SETOWN, F_SETOWN_EX, FIOSETOWN, SIOCSPGRP = 8, 15, 0x8901, 0x8902
PR_SET_DUMPABLE = 4
SOCKET_TYPE = 0xF
MSG_FASTOPEN = 0x20000000
# Both bits of the access mode, which open a file for ioctls alone.
NEITHER = 3


def equals(argument: int, value: int, mask: int = 0xFFFFFFFF) -> Test:
    return (2 * argument, mask, value)


def is_null(argument: int) -> list[Test]:
    return [(2 * argument + half, 0xFFFFFFFF, 0) for half in (0, 1)]


def rules_for(settings: Settings) -> Iterator[Rule]:
    # A ring makes its calls past any filter.
    yield "io_uring_setup", FORBID, []
    yield "mq_open mq_unlink add_key request_key keyctl", DENY, []
    yield from socket_rules(settings)
    yield from open_rules(settings.abi)
    if settings.broker:
        # Once the broker is gone, a listener of the code's own could answer in its place.
        yield "seccomp", FORBID, [equals(1, NEW_LISTENER, NEW_LISTENER)]
        # In a detached mount, a file has a path of the code's choosing.
        yield "open_tree fsopen fspick mount_setattr", FORBID, []
        # The broker could not read the calls of a process that is undumpable. gpg and ssh go on without.
        yield "prctl", FORBID, [equals(0, PR_SET_DUMPABLE), equals(1, 0)]
        yield from process_rules(settings.abi)
        yield from file_rules(settings.abi)
        yield IPC_CALLS, ASK_BROKER, []


def socket_rules(settings: Settings) -> Iterator[Rule]:
    is_unix = equals(0, socket.AF_UNIX)
    if settings.broker and settings.abi < UNIX_SOCKET_ABI:
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):
            yield "socket", ASK_BROKER, [is_unix, equals(1, kind, SOCKET_TYPE)]
            yield "socketpair", ALLOW, [is_unix, equals(1, kind, SOCKET_TYPE)]
        # Each datagram can name an address, in memory that a filter cannot read.
        yield "socket socketpair", DENY, [is_unix]
        yield "bind connect", ASK_BROKER, []
    if settings.broker and not settings.network:
        for family in (socket.AF_INET, socket.AF_INET6):
            yield "socket", ASK_BROKER, [equals(0, family), equals(1, socket.SOCK_STREAM, SOCKET_TYPE)]
        yield "bind listen", ASK_BROKER, []
        # This flag connects, past both the broker and Landlock.
        for name, flags in (("sendto sendmmsg", 3), ("sendmsg", 2)):
            yield name, DENY, [equals(flags, MSG_FASTOPEN, MSG_FASTOPEN)]
        if settings.ports:
            # A dev server lists the interfaces to print its addresses, and Node fails where it cannot.
            yield "socket", ALLOW, [equals(0, socket.AF_NETLINK), equals(2, socket.NETLINK_ROUTE)]
    # Landlock's own network rules need a recent kernel, and most kernels' leave UDP open.
    if not settings.network:
        yield "socket socketpair", ALLOW, [is_unix]
        yield "socket socketpair", DENY, []


def open_rules(abi: int) -> Iterator[Rule]:
    """Early Landlock asks only whether a file is opened to read or to write."""
    for name, flags in (("open", 1), ("openat", 2)):
        if abi < IOCTL_ABI:
            yield name, DENY, [equals(flags, NEITHER, NEITHER)]
        if abi < TRUNCATE_ABI:
            yield name, DENY, [equals(flags, os.O_TRUNC, os.O_TRUNC | NEITHER)]
    if abi < IOCTL_ABI:
        yield "openat2", ABSENT, []


def file_rules(abi: int) -> Iterator[Rule]:
    yield METADATA_CALLS + (" truncate" if abi < TRUNCATE_ABI else ""), ASK_BROKER, []
    for request in (SET_FLAGS, SET_ATTRIBUTES):
        yield "ioctl", ASK_BROKER, [equals(1, request)]
    for request in HARMLESS_IOCTLS:
        yield "ioctl", ALLOW, [equals(1, request)]
    for kind in FILE_SYSTEM_IOCTLS:
        yield "ioctl", FAIL | errno.ENOTTY, [equals(1, kind << 8, 0xFF00)]


def process_rules(abi: int) -> Iterator[Rule]:
    yield "prlimit64", ALLOW, is_null(2)
    yield f"prlimit64 {SCHEDULING_CALLS}", ALLOW, [equals(0, 0)]
    yield f"prlimit64 {SCHEDULING_CALLS}", ASK_BROKER, []
    for name, one_process in (("setpriority", 0), ("ioprio_set", 1)):
        yield name, ALLOW, [equals(0, one_process), equals(1, 0)]
        yield name, ASK_BROKER, [equals(0, one_process)]
        yield name, FORBID, []
    if abi < SCOPE_ABI:
        yield SIGNAL_CALLS, ASK_BROKER, []
        yield "pidfd_send_signal", ABSENT, []
        # The owner of a descriptor gets its signals.
        yield "fcntl", ASK_BROKER, [equals(1, F_SETOWN)]
        yield "fcntl", FORBID, [equals(1, F_SETOWN_EX)]
        for request in (FIOSETOWN, SIOCSPGRP):
            yield "ioctl", FORBID, [equals(1, request)]


def program_for(settings: Settings) -> list[tuple[int, int, int, int]]:
    """Each step is an operation, the steps to skip if it is true, those if it is false, and an operand."""
    load, mask, if_equal, if_at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    number, architecture, arguments = 0, 4, 16
    blocks: dict[str, list[tuple[int, int, int, int]]] = {}
    for names, action, tests in rules_for(settings):
        steps = [(give, 0, 0, action)]
        for word, bits, value in tests:
            look = [(load, 0, 0, arguments + 4 * word), (mask, 0, 0, bits)]
            steps = [*look, (if_equal, 0, len(steps), value), *steps]
        for name in NUMBERS.keys() & names.split():
            blocks.setdefault(name, []).extend(steps)
    program = [(load, 0, 0, architecture), (if_equal, 1, 0, ARCHITECTURE), (give, 0, 0, ABSENT)]
    program += [(load, 0, 0, number), (if_at_least, 0, 1, FIRST_UNKNOWN_CALL), (give, 0, 0, ABSENT)]
    for name, steps in blocks.items():
        program += [(if_equal, 0, len(steps) + 1, NUMBERS[name]), *steps, (give, 0, 0, ALLOW)]
    return [*program, (give, 0, 0, ALLOW)]


def install(settings: Settings) -> int:
    """With a broker, gives the descriptor on which it listens."""
    steps = program_for(settings)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    if not settings.broker:
        return call("seccomp", SET_MODE_FILTER, 0, program)
    try:
        # From Linux 5.19, a signal does not interrupt a call that the broker has begun.
        return call("seccomp", SET_MODE_FILTER, NEW_LISTENER | WAIT_KILLABLE, program)
    except OSError:
        return call("seccomp", SET_MODE_FILTER, NEW_LISTENER, program)
