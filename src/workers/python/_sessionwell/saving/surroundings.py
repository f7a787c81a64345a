"""The current folder, import path, environment and compiler flags, as far as cells have changed them."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from typing import Any

from .places import Moves, temp_paths
from .scope import Loading, Scope


def surroundings(scope: Scope) -> dict[str, Any]:
    folder = None
    with suppress(OSError):
        folder = os.getcwd()
    before = scope.initial_environ
    paths = [path for path in sys.path if isinstance(path, str)]
    first_original = next((at for at, path in enumerate(paths) if path in scope.initial_path), 0)
    return {
        "workdirs": [scope.workdir, os.path.realpath(scope.workdir)],
        "temps": temp_paths(scope),
        "folder": folder,
        "path": paths,
        "initialPath": scope.initial_path,
        "pathBefore": paths[:first_original],
        "pathAfter": [path for path in paths[first_original:] if path not in scope.initial_path],
        "environ": {name: value for name, value in os.environ.items() if before.get(name) != value},
        "unset": [name for name in before if name not in os.environ],
        "flags": scope.cells.flags,
    }


def restore_surroundings(scope: Scope, saved: dict[str, Any], moves: Moves) -> dict[str, str]:
    """Returns what could not be restored."""
    either = "|".join(map(re.escape, saved["workdirs"]))
    old_workdir = re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-])")

    def moved(text: str) -> str:
        return old_workdir.sub(lambda _: scope.workdir, moves.text(text))

    Loading.moved = moved
    scope.cells.flags |= saved["flags"]
    if [*map(moved, saved.get("initialPath", ()))] == scope.initial_path:
        sys.path[:] = map(moved, saved["path"])
    else:  # Another Python or another project has other folders of its own.
        path = [*map(moved, saved["pathBefore"]), *scope.initial_path]
        sys.path[:] = [*path, *(each for each in map(moved, saved["pathAfter"]) if each not in path)]
    os.environ.update({name: moved(value) for name, value in saved["environ"].items()})
    for name in saved["unset"]:
        os.environ.pop(name, None)
    try:
        if saved["folder"] is not None:
            os.chdir(moved(saved["folder"]))
    except OSError as error:
        return {"the current folder": str(error)}
    return {}
