"""One use of a magic: its text, the code around it, and the reading of its arguments."""

from __future__ import annotations

import os
import re
import shlex
import zlib
from contextlib import suppress

from ..failures import UsageError
from ..sources import split_lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from .shell import Shell

PLACEHOLDER = re.compile(
    r"\{(?P<escaped>\{[^{}]*\})\}|(?<!\$)\{(?P<code>[^{}]+)\}|\$(?P<dollar>\$)?(?P<name>[^\W\d]\w*(?:\.\w+)*)"
)
OPTION = re.compile(r"(?:--(?P<long>[a-z][\w-]*)=?|-(?P<short>[A-Za-z]+))")
VALUE = re.compile(r"""\s*("[^"]*"|'[^']*'|\S+)""")


class Call:
    def __init__(self, shell: Shell, name: str, line: str, body: str | None, frame: FrameType) -> None:
        self.shell = shell
        self.cells = shell.cells
        self.name = name
        self.line = line
        self.body = body
        self.globals = frame.f_globals
        self.locals = frame.f_locals
        self.file = frame.f_code.co_filename
        self.line_number = frame.f_lineno

    @property
    def title(self) -> str:
        return f"%{self.name}" if self.body is None else f"%%{self.name}"

    def refusal(self, text: str) -> UsageError:
        return UsageError(f"{self.title} {text}")

    def scope(self) -> dict[str, Any]:
        """The caller's names as globals, since a comprehension or a lambda sees no others."""
        return self.globals if self.locals is self.globals else {**self.globals, **self.locals}

    def evaluate(self, expression: str) -> object:
        tree, _ = self.cells.parse(f"({expression}\n)", "<expression>")
        return eval(self.cells.compile(tree.body, "<expression>", as_value=True), self.scope())

    def expanded(self) -> str:
        """Fills in `{expression}` and `$name`. What is not Python stays for the shell, as awk needs."""
        scope = self.scope()

        def value_of(match: re.Match[str]) -> str:
            if match["escaped"]:
                return match["escaped"]
            if match["dollar"]:
                return match[0][1:]
            if match["name"]:
                name = match["name"]
                if name.partition(".")[0] not in scope or self.line.count("'", 0, match.start()) % 2:
                    return match[0]
                while name:  # In `$stem.csv`, the ending is no attribute.
                    with suppress(Exception):
                        return f"{self.evaluate(name)}{match['name'][len(name) :]}"
                    name = name.rpartition(".")[0]
                return match[0]
            code = match["code"].strip()
            # awk's `{print}` and `{next}`, and a regular expression's `{1,3}`, are Python by accident.
            if (code.isidentifier() and code not in scope) or re.fullmatch(r"\d*\s*,[\d,\s]*|\d+", code):
                return match[0]
            try:
                return str(self.evaluate(code))
            except Exception:
                return match[0]

        return PLACEHOLDER.sub(value_of, self.line)

    def options(self, known: str, text: str | None = None) -> tuple[dict[str, str], str]:
        """Takes the options off the line's start, and leaves the rest as typed, since it may be code.

        `known` is like "q n= no-stderr", where `=` marks an option that takes a value.
        """
        takes_value = {name.rstrip("="): name.endswith("=") for name in known.split()}
        found: dict[str, str] = {}
        rest = (self.expanded() if text is None else text).strip()
        while option := OPTION.match(rest):
            name = option["long"] or option["short"][0]
            if name not in takes_value:
                listed = ", ".join(flag_of(each) for each in takes_value) or "none"
                raise self.refusal(f"has no option {flag_of(name)} here. Its options: {listed}.")
            rest = rest[option.end() if option["long"] else 2 :]
            found[name] = ""
            if takes_value[name]:
                if not (value := VALUE.match(rest)):
                    raise self.refusal(f"needs a value after {flag_of(name)}.")
                found[name], rest = unquoted(value[1]), rest[value.end() :]
            elif option["short"] and len(option["short"]) > 1:
                rest = f"-{rest}"
            rest = rest.lstrip()
        return found, rest.removeprefix("-- ")

    def words(self, text: str | None = None) -> list[str]:
        try:
            return shlex.split(self.expanded() if text is None else text)
        except ValueError as error:
            raise self.refusal(f"cannot read its arguments: {error}.") from None

    def plain_words(self) -> list[str]:
        """For a magic that takes no path or text, in which a `#` can only start a comment."""
        return self.words(self.expanded().partition("#")[0])

    def number(self, options: dict[str, str], name: str, default: int) -> int:
        """An option's whole number, which a variable may give."""
        text = options.get(name, str(default))
        with suppress(Exception):
            return int(text if text.isdigit() else str(self.evaluate(text.strip("${}"))))
        raise self.refusal(f"needs a whole number after {flag_of(name)}, and got {text!r}.")

    def placed(self, code: str) -> tuple[str, str]:
        """Returns the source and the file name with which tracebacks and `inspect` find the code's lines."""
        below = split_lines(self.cells.sources.get(self.file, ""))[self.line_number :]
        if code.strip() and "\n".join(below).rstrip("\n") == code.rstrip("\n"):
            return "\n" * self.line_number + code, self.file
        cell = self.file[:-1] if self.file.startswith("<cell ") else "<cell"
        name = f"{cell} code {zlib.crc32(ascii(code).encode()):08x}>"
        if name not in self.cells.sources:
            self.cells.begin(name, code)
        return code, name

    def run(self, code: str) -> object:
        return self.cells.execute(*self.placed(code), self.globals, self.locals)


def path_of(text: str) -> str:
    """`$PROJECT/job.py` names no Python variable, so it is left for the environment."""
    return text if os.path.exists(text) else os.path.expandvars(os.path.expanduser(text))


def flag_of(name: str) -> str:
    return f"-{name}" if len(name) == 1 else f"--{name}"


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
