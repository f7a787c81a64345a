"""What `name?` and `name??` print: the facts needed to use a value, and not its whole manual."""

from __future__ import annotations

import inspect
import re
import textwrap
from contextlib import suppress
from typing import Any

from .variables import describe_one

DOC_CHARACTERS = 1200
SOURCE_CHARACTERS = 6000
MOST_COLUMNS = 60
MOST_ATTRIBUTES = 40
SECTION = re.compile(r"^(\S.*)\n-{3,}\n", re.MULTILINE)


def show_help(value: Any, name: str, with_source: bool = False) -> None:
    has_own_manual = inspect.isroutine(value) or inspect.isclass(value) or inspect.ismodule(value)
    lines = about_code(value, name) if has_own_manual else about_data(value, name)
    if with_source:
        with suppress(Exception):
            subject = value if has_own_manual else type(value)
            lines = [
                lines[0],
                cut(inspect.getsource(subject), SOURCE_CHARACTERS, f"inspect.getsource({name})"),
            ]
    print("\n".join(line for line in lines if line))


def about_code(value: Any, name: str) -> list[str]:
    heading = f"{name}: {type(value).__name__}"
    with suppress(Exception):
        signature = inspect.signature(value)
        # A library's annotations are often longer than all the rest.
        bare = [one.replace(annotation=one.empty) for one in signature.parameters.values()]
        is_short = len(str(signature)) <= 200
        heading = f"{name}{signature if is_short else inspect.Signature(bare)}"
    doc = inspect.getdoc(value) or ""
    if len(doc) > DOC_CHARACTERS:
        doc = f"{cut(outline_of(doc), DOC_CHARACTERS)}\nhelp({name}) has the rest."
    return [heading, doc]


def outline_of(doc: str) -> str:
    """Shortens a docstring in numpy's style to its opening and each parameter's first line."""
    opening, *sections = SECTION.split(doc)
    if not sections:
        return doc
    wanted = [
        text for title, text in zip(sections[::2], sections[1::2]) if title in ("Parameters", "Returns")
    ]
    entries = ["\n".join(re.findall(r"^\S.*", text, re.MULTILINE)) for text in wanted]
    return "\n".join([opening.strip().split("\n\n")[0], "\nReturns: ".join(entries)])


def about_data(value: Any, name: str) -> list[str]:
    facts = describe_one(name, value)
    kind = type(value)
    details = [f"{key} {facts.get(key)}" for key in ("shape", "size", "dtype") if key in facts]
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    lines = [", ".join([f"{name}: {module}{kind.__qualname__}", *details])]
    if "columns" in facts:
        lines.append("Columns: " + some_of(facts["columns"], MOST_COLUMNS, facts["shape"][-1]))
    if "value" in facts:
        return [*lines, facts["value"]]
    with suppress(Exception):
        lines.append(cut(repr(value.head(3) if "shape" in facts and hasattr(kind, "head") else value), 600))
    if details:
        return lines
    with suppress(Exception):
        if callable(value):
            lines.append(f"Called as {name}{inspect.signature(value)}")
    with suppress(Exception):
        public = [attribute for attribute in dir(value) if not attribute.startswith("_")]
        lines.append("Attributes: " + some_of(public, MOST_ATTRIBUTES, len(public)) if public else "")
    return [*lines, cut(textwrap.dedent(inspect.getdoc(value) or "").split("\n\n")[0], 300)]


def some_of(names: list[str], most: int, total: int) -> str:
    return ", ".join(names[:most]) + (f" and {total - most} more" if total > most else "")


def cut(text: str, most: int, whole: str = "") -> str:
    """Cuts between words, so that a granted value is not halved."""
    if len(text) <= most:
        return text.rstrip()
    kept = re.sub(r"\S*\Z", "", text[:most]).rstrip()
    return f"{kept} …" + (f"\n{whole} has the rest." if whole else "")
