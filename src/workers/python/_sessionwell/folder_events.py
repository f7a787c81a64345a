"""Asks Linux in one call whether anything has happened in a set of folders.

The standard library has no file watcher. Without this one, every run must stat each imported file of the
project: 0.12 ms for 50 files, and 1.2 ms for 500, which is 60% on top of a warm call of 2 ms.
"""

from __future__ import annotations

import os
from os import read  # Bound now, since a cell may mock it.

# inotify's events: modify, attrib, close_write, moved_from, moved_to, create, delete, delete_self, move_self.
CHANGES = 0xFCE


class FolderEvents:
    def __init__(self) -> None:
        self.fd = -1
        self.folders: set[str] = set()
        self.has_failed = False

    def watch_folder_of(self, path: str) -> None:
        for folder in {os.path.dirname(path), os.path.dirname(os.path.realpath(path))} - self.folders:
            self.folders.add(folder)
            self.has_failed = self.has_failed or not self.watch(folder)

    def watch(self, folder: str) -> bool:
        try:
            import ctypes

            libc = ctypes.CDLL(None)
            if self.fd < 0:
                self.fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            return bool(libc.inotify_add_watch(self.fd, os.fsencode(folder), CHANGES) >= 0)
        except (ImportError, AttributeError, OSError):
            return False

    def is_quiet(self) -> bool:
        """True only when it is certain that nothing has happened since the last call."""
        if self.fd < 0 or self.has_failed:
            return False
        try:
            self.has_failed = not read(self.fd, 65536)
        except BlockingIOError:
            return True
        except OSError:
            self.has_failed = True
        return False
