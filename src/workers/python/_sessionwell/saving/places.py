"""Turns the paths that variables hold to a fork's own workdir and temp folder.

Under bubblewrap the old paths lead there already, so nothing changes. Other sandboxes cannot mount or link.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any, BinaryIO

from .scope import Scope

BLOCK = 1 << 20
# Marshalled code holds the name of its file, which only tracebacks use.
CODE = re.compile(rb"[\xe3c].\0\0\0", re.DOTALL)
UNMOVED = "its bytes hold a path into the workdir or temp folder that the session had before"


def temp_paths(scope: Scope) -> list[str]:
    temp = scope.initial_environ.get("TMPDIR")
    return [temp, os.path.realpath(temp)] if temp else []


def leads_to(old: str, new: str) -> bool:
    try:
        return os.path.realpath(old) == os.path.realpath(new)
    except OSError:  # The short name of another sandbox's temp folder is a link that we may not read.
        return False


class Moves:
    def __init__(self, scope: Scope, saved: dict[str, Any]) -> None:
        pairs = [(old, scope.workdir) for old in saved["workdirs"]]
        pairs += zip(saved.get("temps", ()), temp_paths(scope))
        self.new = {old: new for old, new in pairs if not leads_to(old, new)}
        # A path under /tmp may be a granted one, or only text, unless the temp folder has that name.
        if temp := self.new.pop("/tmp", None):
            self.new.update({f"/tmp/{name}": f"{temp}/{name}" for name in os.listdir(temp)})
        self.has_missed = False
        if not self.new:
            return
        either = "|".join(map(re.escape, sorted(self.new, key=len, reverse=True)))
        self.old = re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-])")
        # NumPy keeps text in four bytes a character.
        encoded = [
            form for old in self.new for form in (os.fsencode(old), old.encode("utf-32-le", "replace"))
        ]
        self.in_bytes = re.compile(b"|".join(map(re.escape, encoded)))
        # Pickle splits a pathlib path into its parts, so only one part can be searched for.
        self.marks = {os.fsencode(max(old.split("/"), key=distinctness)) for old in self.new}

    def are_needed_in(self, stream: BinaryIO) -> bool:
        tail = b""
        while self.new and (block := stream.read(BLOCK)):
            text, tail = tail + block, block[-4096:]
            if any(mark in text for mark in self.marks) or self.in_bytes.search(text):
                return True
        return False

    def text(self, text: str) -> str:
        return self.old.sub(lambda old: self.new[old[0]], text) if self.new else text

    def constant(self, value: object) -> object:
        if type(value) is str:
            return self.text(value)
        if type(value) is bytes and not CODE.match(value):
            self.check(value)
        return value

    def parts(self, items: list[Any]) -> list[Any]:
        """The items of a tuple, which may be the parts of a pathlib path."""
        if len(items) < 3 or not all(type(item) is str for item in items) or items[0] != "/":
            return items
        path = "/" + "/".join(items[1:])
        moved = self.text(path)
        return items if moved == path else ["/", *moved[1:].split("/")]

    def check(self, data: Any) -> None:
        """Bytes are never changed, since a length or a checksum may lie among them."""
        self.has_missed = self.has_missed or self.in_bytes.search(data) is not None

    def checking(self, read_into: Callable[[memoryview, int], None]) -> Callable[[memoryview, int], None]:
        def read_and_check(view: memoryview, start: int) -> None:
            read_into(view, start)
            self.check(view)

        return read_and_check if self.new else read_into

    def take_missed(self) -> bool:
        missed, self.has_missed = self.has_missed, False
        return missed


def distinctness(part: str) -> tuple[bool, int]:
    return part.startswith("ses_") or part == "cwd", len(part)
