"""`%run`: runs a script, a module or a notebook, and keeps its variables."""

from __future__ import annotations

import builtins
import glob
import json
import os
import sys
import tokenize
from importlib.util import find_spec
from time import perf_counter
from types import ModuleType
from typing import Any

from .call import Call, path_of
from .timing import duration

SCRIPTS_OWN = {"__name__", "__file__", "__doc__", "__package__", "__loader__", "__spec__", "__builtins__"}


def run(call: Call) -> None:
    """Runs a script or a notebook. Options: -i (it sees the variables), -m MODULE, -n, -t, -e, -G."""
    options, rest = call.options("i n e t G m=")
    words = call.words(rest)
    if "m" in options:
        path, package = module_file(call, options["m"])
    elif words:
        path, package = script_file(call, words.pop(0)), None
    else:
        raise call.refusal("needs a file, as in %run script.py.")
    if "G" not in options:
        words = [each for word in words for each in expand_wildcards(word, rest)]
    started = perf_counter()
    argv, sys.argv = sys.argv, [path, *words]
    try:
        if path.endswith((".ipynb", ".ipy")):
            for code in cells_in(call, path):
                call.shell.ex(code)
        else:
            run_script(call, os.path.abspath(path), package, options)
    except SystemExit as request:
        if request.code and "e" not in options:
            raise
    finally:
        sys.argv = argv
    if "t" in options:
        print(f"Wall time: {duration(perf_counter() - started)}")


def expand_wildcards(word: str, line: str) -> list[str]:
    is_quoted = f"'{word}'" in line or f'"{word}"' in line
    return [word] if is_quoted else sorted(glob.glob(os.path.expanduser(word))) or [word]


def script_file(call: Call, given: str) -> str:
    path = path_of(given)
    for each in (path, f"{path}.py"):
        if os.path.isfile(each):
            return each
    project = os.environ.get("PROJECT")
    if project and os.path.isfile(os.path.join(project, path)):
        raise call.refusal(f"finds no {given} in {os.getcwd()}. The project has it: {project}/{path}")
    raise FileNotFoundError(2, os.strerror(2), given)


def module_file(call: Call, name: str) -> tuple[str, str | None]:
    spec = find_spec(name)
    if spec and spec.submodule_search_locations is not None:
        spec = find_spec(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise call.refusal(f"finds no module {name} that can be run.")
    return str(spec.origin), spec.parent


def cells_in(call: Call, path: str) -> list[str]:
    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    if path.endswith(".ipy"):
        return [text]
    try:
        return ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError):
        raise call.refusal(f"cannot read {path} as a notebook of format 4.") from None


def run_script(call: Call, path: str, package: str | None, options: dict[str, str]) -> None:
    with tokenize.open(path) as file:
        source = file.read()
    ours, main = call.cells.namespace, sys.modules["__main__"]
    module = main if "i" in options else ModuleType("__main__")
    theirs: dict[str, Any] = vars(module)
    before = {name: ours[name] for name in SCRIPTS_OWN & ours.keys()}
    name = os.path.splitext(os.path.basename(path))[0] if "n" in options else "__main__"
    theirs.update(__name__=name, __file__=path, __package__=package, __builtins__=builtins)
    folder = [] if package is not None or os.path.dirname(path) in sys.path else [os.path.dirname(path)]
    sys.path[:0] = folder
    sys.modules["__main__"] = module
    if call.cells.linecache:
        call.cells.linecache.checkcache(path)
    try:
        call.cells.execute(source, path, theirs)
    finally:
        sys.modules["__main__"] = main
        # The folder stays importable, but last, since a restore must find what the script imported.
        sys.path[:] = [*(each for each in sys.path if each not in folder), *folder]
        ours.update(theirs)
        for name in SCRIPTS_OWN:
            ours.pop(name, None)
        ours.update(before)
