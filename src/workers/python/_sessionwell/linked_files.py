"""Turns a link to the read-only project into a private copy, just before Python writes through it."""

from __future__ import annotations

import os
import re
import shutil
import sys
from contextlib import suppress
from tempfile import mkdtemp
from urllib.parse import unquote

WRITING = os.O_WRONLY | os.O_RDWR
CHANGING_IN_PLACE = ("os.truncate", "os.chmod", "os.utime")
CHANGING_A_FOLDER = ("os.mkdir", "os.remove", "os.rmdir")
# A connection does not say whether it will write, so a larger database waits for a refused write.
LARGEST_DATABASE_MB = 64  # @limit copiedDatabaseMb
# The supervisor takes an entry with this beginning for one of ours.
DRAFT = ".sessionwell-"
IN_A_WORKDIR = re.compile(r"(.*/sessions/[^/]+/work)/(.+)", re.DOTALL)


class LinkedFiles:
    def __init__(self, workdir: str, project: str) -> None:
        self.view = os.path.realpath(workdir)
        self.project = project
        self.writable: list[str] = []
        events = {"open", "sqlite3.connect", "os.rename", *CHANGING_IN_PLACE, *CHANGING_A_FOLDER}

        def audit(event: str, arguments: tuple[object, ...]) -> None:
            if event in events:
                # If this fails, the write is refused in the usual words, and the supervisor tries.
                with suppress(Exception):
                    self.before(event, *arguments)

        sys.addaudithook(audit)

    def before(self, event: str, path: object, *rest: object) -> None:
        if event == "open":
            flags = rest[1]
            if isinstance(flags, int) and flags & WRITING:
                through = not flags & (os.O_EXCL | os.O_NOFOLLOW)
                # `os.open` gives no mode, and may mean a name in another folder than the current one.
                self.make_private(path, through, keeps_content=rest[0] is None or not flags & os.O_TRUNC)
        elif event == "sqlite3.connect":
            self.before_connect(path)
        elif event == "os.rename":
            self.make_private(path, through=False)
            self.make_private(rest[0], through=False)
        else:
            self.make_private(path, through=event in CHANGING_IN_PLACE)

    def before_connect(self, database: object) -> None:
        path = text_of(database)
        if path.startswith("file:"):
            path, _, options = path.removeprefix("file:").partition("?")
            if {"mode=ro", "immutable=1"} & set(options.split("&")):
                return
            path = unquote(path)
        if path in ("", ":memory:") or (
            os.path.exists(path) and os.path.getsize(path) > LARGEST_DATABASE_MB << 20
        ):
            return
        for ending in ("-wal", "-shm", "-journal", ""):
            self.make_private(path + ending, through=True)

    def make_private(self, given: object, through: bool, keeps_content: bool = True) -> None:
        """Without `through`, only the folders on the way are made private."""
        path = os.path.abspath(text_of(given))
        if DRAFT in path or not (inner := self.name_in_view(path)):
            return
        names = inner.split("/")
        for count in range(1, len(names) + through):
            name = "/".join(names[:count])
            link, real = f"{self.view}/{name}", f"{self.project}/{name}"
            if not os.path.islink(link):
                continue
            if os.readlink(link) != real or any(f"{real}/".startswith(f"{each}/") for each in self.writable):
                return
            self.replace(link, real, keeps_content)

    def name_in_view(self, path: str) -> str:
        """A fork's variables may name the workdir that they came from, which is a link to this one."""
        if path.startswith(self.view + "/"):
            return path[len(self.view) + 1 :]
        found = IN_A_WORKDIR.match(path)
        return found[2] if found and os.path.realpath(found[1]) == self.view else ""

    def replace(self, link: str, real: str, keeps_content: bool) -> None:
        drafts = mkdtemp(prefix=DRAFT, dir=os.path.dirname(link))
        draft = f"{drafts}/draft"
        try:
            if os.path.isdir(real):
                os.mkdir(draft)
                for name in os.listdir(real):
                    os.symlink(f"{real}/{name}", f"{draft}/{name}")
                os.rename(link, f"{drafts}/link")
            elif keeps_content:
                shutil.copy2(real, draft)
            else:
                os.close(os.open(draft, os.O_CREAT))
                shutil.copymode(real, draft)
            os.rename(draft, link)
        finally:
            shutil.rmtree(drafts, ignore_errors=True)


def text_of(path: object) -> str:
    """Empty for a descriptor."""
    return os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
