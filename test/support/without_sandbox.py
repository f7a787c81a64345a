"""Runs a command as on a machine where no sandbox works: the kernel seems to lack Landlock and namespaces."""

import ctypes
import errno
import os
import struct
import sys

LANDLOCK_CREATE_RULESET, CLONE3, CLONE_NEWUSER, CLONE_NEWNS = 444, 435, 0x10000000, 0x20000
CLONE, UNSHARE = {"x86_64": (56, 272), "aarch64": (220, 97)}[os.uname().machine]
LOAD, IF_EQUAL, IF_ANY_BIT, GIVE = 0x20, 0x15, 0x45, 0x06
STEPS = [
    (LOAD, 0, 0, 0),
    (IF_EQUAL, 7, 0, LANDLOCK_CREATE_RULESET),
    (IF_EQUAL, 6, 0, CLONE3),
    (IF_EQUAL, 1, 0, CLONE),
    (IF_EQUAL, 0, 2, UNSHARE),
    (LOAD, 0, 0, 16),
    (IF_ANY_BIT, 1, 0, CLONE_NEWUSER | CLONE_NEWNS),
    (GIVE, 0, 0, 0x7FFF0000),
    (GIVE, 0, 0, 0x50000 | errno.EPERM),
    (GIVE, 0, 0, 0x50000 | errno.ENOSYS),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in STEPS))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(STEPS), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
