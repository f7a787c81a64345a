"""Confines this process, and all that it starts, with Landlock."""

from __future__ import annotations

import os
import stat
import struct
import sys

from .kernel import call

# What a later kernel adds is left unused until it has been tried.
NEWEST_ABI = 9
ASK_VERSION = 1
RULE_PATH_BENEATH, RULE_PORT = 1, 2

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
REMOVE_DIR, MAKE_DIR, MAKE_REG, MAKE_SYM = 1 << 4, 1 << 7, 1 << 8, 1 << 12
MAKE_DEVICE = 1 << 6 | 1 << 11
TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
TRUNCATE_ABI, TCP_ABI, IOCTL_ABI, SCOPE_ABI, UNIX_SOCKET_ABI = 3, 4, 5, 6, 9
# How many file rights the kernel knows, by the first ABI that has them.
RIGHT_COUNTS = {1: 13, 2: 14, TRUNCATE_ABI: 15, IOCTL_ABI: 16, UNIX_SOCKET_ABI: 17}
BIND_TCP, BIND_AND_CONNECT_TCP = 0b01, 0b11
SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 0b11

ACCESS = {
    "list": READ_DIR,
    "read": EXECUTE | READ_FILE | READ_DIR,
    "write": ~MAKE_DEVICE,
    "write_unlisted": ~(MAKE_DEVICE | READ_DIR | RESOLVE_UNIX),
    # Beside a secret file. Without the right to remove a file, code cannot give the secret a harmless name.
    "write_unread": READ_DIR | WRITE_FILE | TRUNCATE | REMOVE_DIR | MAKE_DIR | MAKE_REG | MAKE_SYM,
}

PR_SET_NO_NEW_PRIVS = 38
CAPABILITY_VERSION_3 = 0x20080522


class Settings:
    """The arguments: `network`, `broker`, `listen:PORT`, and many `ACCESS=PATH` or a `rules=FILE` of them."""

    def __init__(self, arguments: list[str]) -> None:
        for argument in arguments:
            if argument.startswith("rules="):
                with open(argument.partition("=")[2], "rb") as file:
                    listed = os.fsdecode(file.read()).split("\0")
                arguments = [other for other in arguments if other != argument] + listed
                break
        self.abi = abi()
        self.network = "network" in arguments
        self.broker = "broker" in arguments
        self.ports = [int(argument[7:]) for argument in arguments if argument.startswith("listen:")]
        self.rules = [argument.partition("=")[::2] for argument in arguments if "=" in argument]

    def paths(self, wanted: str) -> list[str]:
        return [path for access, path in self.rules if access == wanted]


def abi() -> int:
    try:
        version = call("landlock_create_ruleset", None, 0, ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0
    return min(version, NEWEST_ABI)


def restrict(settings: Settings, rules: list[tuple[str, str]], is_broker: bool = False) -> None:
    version = settings.abi
    count = max(count for first, count in RIGHT_COUNTS.items() if first <= version)
    handled = (1 << count) - 1
    attributes = struct.pack(
        "QQQ",
        handled,
        BIND_AND_CONNECT_TCP if version >= TCP_ABI and not settings.network else 0,
        SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS if version >= SCOPE_ABI else 0,
    )
    ruleset = call("landlock_create_ruleset", attributes, len(attributes), 0)
    for access, path in rules:
        allow(ruleset, path, ACCESS[access] & handled)
    for port in settings.ports if is_broker and version >= TCP_ABI else ():
        call("landlock_add_rule", ruleset, RULE_PORT, struct.pack("QQ", BIND_TCP, port), 0)
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def allow(ruleset: int, path: str, rights: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:
        return
    mode = os.fstat(fd).st_mode
    if not stat.S_ISDIR(mode):
        rights &= FILE_RIGHTS
    if rights and not stat.S_ISLNK(mode):
        call("landlock_add_rule", ruleset, RULE_PATH_BENEATH, struct.pack("=Qi", rights, fd), 0)
    os.close(fd)


def drop_capabilities() -> None:
    call("capset", struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24))
