"""What is known about each library, in a file that is imported only once the session has imported it.

A file may define:

- `SETTINGS`: for each name that a failure is reported under, a function that takes the `Ambient`, and
  returns what applies the setting when it is loaded.
- `chooser_for(kind, saving)`: how the values of a type are saved, or None if the type is not its own.
- `ACCOUNTED_FOR`: the dotted names of the inner state that the file carries, or that is only a cache.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from ...own_imports import OwnImports
from ..ambient import Ambient

WORKER = __name__.partition(".")[0]
# For each file, the module that shows that its library is in use. Settings are applied in this order.
FILES = {
    "process": "sys",
    "logging": "logging",
    "decimal": "decimal",
    "csv": "_csv",
    "numpy": "numpy",
    "pandas": "pandas.core",
    "matplotlib": "matplotlib.rcsetup",
    "magics": f"{WORKER}.magics.shell",
    "random": "random",
}


def in_use() -> list[Any]:
    return [file(name) for name, sign in FILES.items() if sign in sys.modules]


def file(name: str) -> Any:
    if f"{__name__}.{name}" not in sys.modules:
        with OwnImports():
            import_module(f"{__name__}.{name}")
    return sys.modules[f"{__name__}.{name}"]


def settings(ambient: Ambient) -> dict[str, Callable[[], object]]:
    readers = (each for library in in_use() for each in getattr(library, "SETTINGS", {}).items())
    return {name: partial(read, ambient) for name, read in readers}


def accounts_for(module: str, name: str) -> bool:
    """Whether a change to this global of a library, or to what it holds, needs no naming."""
    known = (f"{prefix}." for library in in_use() for prefix in getattr(library, "ACCOUNTED_FOR", ()))
    return f"{module}.{name}.".startswith(tuple(known))
