"""Mounts by descriptor, with the calls of Linux 5.12. No function here follows a link."""

from __future__ import annotations

import os
import struct

from .kernel import call

AT_FDCWD, AT_EMPTY_PATH, AT_RECURSIVE = -100, 0x1000, 0x8000
RESOLVE_NO_SYMLINKS = 0x04
OPEN_TREE_CLONE, FSCONFIG_SET_STRING, FSCONFIG_CMD_CREATE = 1, 1, 6
FROM_AND_TO_DESCRIPTORS = 0x04 | 0x40
READ_ONLY, NO_SUID, NO_DEVICES = 1, 2, 4
SEALED = READ_ONLY | NO_SUID | NO_DEVICES
MS_PRIVATE = 1 << 18
MNT_DETACH, UMOUNT_NOFOLLOW = 2, 8


def find(path: bytes, folder: int = AT_FDCWD) -> int | None:
    """Gives None where nothing is there, and fails on a link."""
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC, 0, RESOLVE_NO_SYMLINKS)
    try:
        return call("openat2", folder, path, how, len(how))
    except (FileNotFoundError, NotADirectoryError):
        return None


def clone(source: int, flags: int, without: int = 0, is_recursive: bool = True) -> int:
    """Gives a mount that is attached nowhere, so that code never sees it with other flags."""
    reach = AT_EMPTY_PATH | (AT_RECURSIVE if is_recursive else 0)
    mount = call("open_tree", source, b"", OPEN_TREE_CLONE | reach)
    # A private mount takes in none of the host's later mounts, which would not be read-only.
    attributes = struct.pack("QQQQ", flags, without, MS_PRIVATE, 0)
    call("mount_setattr", mount, b"", reach, attributes, len(attributes))
    return mount


def empty_folder() -> int:
    context = call("fsopen", b"tmpfs", 0)
    call("fsconfig", context, FSCONFIG_SET_STRING, b"mode", b"0755", 0)
    call("fsconfig", context, FSCONFIG_CMD_CREATE, None, None, 0)
    mount = call("fsmount", context, 0, SEALED)
    os.close(context)
    return mount


def attach(mount: int, place: int) -> None:
    """Closes both descriptors."""
    call("move_mount", mount, b"", place, b"", FROM_AND_TO_DESCRIPTORS)
    os.close(mount)
    os.close(place)


def detach(folder: int, name: bytes) -> None:
    os.fchdir(folder)
    call("umount2", name, MNT_DETACH | UMOUNT_NOFOLLOW)
