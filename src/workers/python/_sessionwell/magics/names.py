"""The magics that list, delete and store variables."""

from __future__ import annotations

import gc
import os
import pickle
import re
from collections.abc import Iterable
from contextlib import suppress

from .call import Call
from .scripts import SCRIPTS_OWN

LONGEST_INFO = 50
STORE_FOLDER = ".store"


def who_ls(call: Call) -> list[str]:
    """Gives the variables' names, or only those of the types that follow."""
    kinds = call.plain_words()
    return sorted(
        name
        for name, value in list(call.cells.namespace.items())
        if not str(name).startswith("_") and (not kinds or type(value).__name__ in kinds)
    )


def listed(call: Call) -> list[str]:
    names = who_ls(call)
    if not names:
        print("No variables match your requested type." if call.line else "Interactive namespace is empty.")
    return names


def who(call: Call) -> None:
    """Prints the variables' names, or only those of the types that follow."""
    if names := listed(call):
        print("".join(f"{name}\t " for name in names))


def whos(call: Call) -> None:
    """Prints a table of the variables, or only of those of the types that follow."""
    values = {name: call.cells.namespace[name] for name in listed(call)}
    if not values:
        return
    rows = [(name, type(value).__name__, info_on(value)) for name, value in values.items()]
    rows.insert(0, ("Variable", "Type", "Data/Info"))
    first, second = (max(len(row[at]) for row in rows) + 3 for at in (0, 1))
    lines = [f"{name:<{first}}{kind:<{second}} {info}" for name, kind, info in rows]
    print(lines[0], "-" * len(lines[0]), *lines[1:], sep="\n")


def info_on(value: object) -> str:
    kind = type(value).__name__
    try:
        if isinstance(value, (dict, list, tuple, set, frozenset)):
            return f"n={len(value)}"
        shape, size, dtype, size_in_bytes = (
            getattr(value, name, None) if kind in ("ndarray", "DataFrame", "Series") else None
            for name in ("shape", "size", "dtype", "nbytes")
        )
        if shape is not None and kind == "ndarray":
            return f"{'x'.join(map(str, shape))}: {size} elems, type `{dtype}`, {size_in_bytes} bytes"
        text = f"Shape: {shape}" if shape is not None else str(value).replace("\n", "\\n")
    except Exception as error:
        return f"<{type(error).__name__} in str()>"
    half = LONGEST_INFO // 2
    return text if len(text) < LONGEST_INFO else f"{text[:half]}<...>{text[-half:]}"


def delete(call: Call, names: Iterable[str]) -> None:
    for name in list(names):
        del call.cells.namespace[name]
    gc.collect()


def reset(call: Call) -> None:
    """Deletes every variable. %reset out drops only the kept results, and %reset array only arrays."""
    words = call.plain_words()
    targets = {word for word in words if not word.startswith("-")}
    if {*words} - {"-f", "-s", "-sf", "-fs", "--aggressive", "in", "out", "dhist", "array"}:
        raise call.refusal("takes only -f, -s, in, out, dhist and array. %xdel NAME deletes one variable.")
    namespace = call.cells.namespace
    if not targets or "out" in targets:
        call.cells.results.forget(lambda _: True)
    if not targets:
        delete(call, namespace.keys() - SCRIPTS_OWN)
    elif "array" in targets:
        delete(call, (name for name, value in namespace.items() if type(value).__name__ == "ndarray"))


def reset_selective(call: Call) -> None:
    """Deletes the variables whose names match a regular expression."""
    _, pattern = call.options("f", call.line)
    if not pattern:
        raise call.refusal("needs a regular expression.")
    call.line = ""
    delete(call, filter(re.compile(pattern).search, who_ls(call)))


def xdel(call: Call) -> None:
    """Deletes a variable, with the other names and results that hold its value. -n deletes one name."""
    options, name = call.options("n", call.line.partition("#")[0])
    namespace = call.cells.namespace
    if name not in namespace:
        print(f"NameError: name {name!r} is not defined")
        return
    held = id(namespace[name])
    # Equal numbers and texts are often one object, and the other variables that hold it are not aliases.
    by_name = "n" in options or isinstance(namespace[name], (int, float, str, bytes, type(None)))
    call.cells.results.forget(lambda value: id(value) == held)
    aliases = {each for each, value in namespace.items() if id(value) == held and not by_name}
    delete(call, ({name} & namespace.keys()) | (aliases - SCRIPTS_OWN))


def store(call: Call) -> None:
    """%store NAME pickles a variable in the workdir. -r reads it back, -d deletes it, and -z deletes all."""
    options, rest = call.options("r d z")
    folder = os.path.join(call.shell.workdir, STORE_FOLDER)
    stored: list[str] = []
    with suppress(FileNotFoundError):
        stored = sorted(os.listdir(folder))
    names = rest.split()
    if not options and not names:
        print("Stored variables:", *stored)
    for name in names or (stored if options.keys() & {"r", "z"} else []):
        path = os.path.join(folder, name)
        if options and name not in stored:
            print(f"no stored variable or alias {name}")
        elif "r" in options:
            with open(path, "rb") as file:
                call.cells.namespace[name] = pickle.load(file)
        elif options:
            os.remove(path)
        elif name.isidentifier() and name in call.cells.namespace:
            value = call.evaluate(name)
            data = pickle.dumps(value)
            os.makedirs(folder, exist_ok=True)
            with open(path, "wb") as output:
                output.write(data)
            print(f"Stored {name!r} ({type(value).__name__})")
        else:
            raise call.refusal(f"finds no variable {name}.")
