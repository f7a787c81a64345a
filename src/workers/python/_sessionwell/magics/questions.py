"""`name?`, and the magics that tell about the session."""

from __future__ import annotations

import builtins
import re
from fnmatch import fnmatchcase

from .. import object_help
from .call import Call
from .table import BUILT_IN, built_in


def pinfo(call: Call) -> None:
    """Prints help on a name, as name? does."""
    name = call.line
    titles = [title for title in (name, f"%{name}", f"%%{name}") if title in call.shell.titles()]
    try:
        value = call.evaluate(name)
    except (NameError, AttributeError, LookupError, SyntaxError):
        if titles:
            magic = built_in(titles[0]) if titles[0] in BUILT_IN else call.shell.registered.get(titles[0])
            print(f"{titles[0]}: {magic and magic.__doc__ or 'It has no description.'}")
        else:
            print(f"Object `{name}` not found.")
        return
    object_help.show_help(value, name, with_source=call.name in ("pinfo2", "psource", "pfile"))


def psearch(call: Call) -> None:
    """Prints the names that match a pattern, as np.*load*? does."""
    owner, dot, pattern = call.line.rpartition(".")
    try:
        names = dir(call.evaluate(owner)) if owner else [*call.scope(), *vars(builtins)]
    except (NameError, AttributeError, SyntaxError):
        names = []
    shown = {name for name in names if pattern.startswith("_") or not name.startswith("_")}
    print("\n".join(owner + dot + name for name in sorted(shown) if fnmatchcase(name, pattern)))


def lsmagic(call: Call) -> None:
    """Lists the magics. %name? describes one."""
    print(*call.shell.titles())


def history(call: Call) -> None:
    """Prints this worker's cells, or ranges such as 2-5. Options: -n, -l COUNT, -g TEXT."""
    options, rest = call.options("n o p t r u l= g=")
    cells = call.cells.results.inputs.numbered()
    ranges = [(int(first), int(last or first)) for first, last in re.findall(r"(\d+)(?:-(\d+))?", rest)]
    numbers = [number for number in cells if not ranges or any(a <= number <= b for a, b in ranges)]
    if "l" in options:
        numbers = numbers[-call.number(options, "l", 10) - 1 : -1]
    for number in numbers:
        if fnmatchcase(cells[number], f"*{options.get('g', '')}*"):
            print(f"{number:>4}: {cells[number]}" if options.keys() & {"n", "g"} else cells[number])
