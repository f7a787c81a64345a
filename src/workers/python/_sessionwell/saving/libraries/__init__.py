"""What is known about each library, in a file that is imported only once the session has imported it.

A file may define:

- `SETTINGS`: for each name that a failure is reported under, a function that takes the `Ambient`, and
  returns what applies the setting when it is loaded.
- `chooser_for(kind, saving)`: how the values of a type are saved, or None if the type is not its own.
  A chooser that returns None leaves the value to the usual way.
- `before_fork(ambient)`: what must be done in the worker itself. `ambient.py` lists the files that have it.
- `ACCOUNTED_FOR`: the dotted names of the inner state that the file carries, or that is only a cache.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

from ...own_imports import OwnImports
from ..ambient import Ambient
from ..scope import reason_for

WORKER = __name__.partition(".")[0]
# For each file, the module that shows that its library is in use. Settings are applied in this order.
FILES = {
    "functools": "functools",
    "contexts": "_thread",
    "logging": "logging",
    "mock": "unittest.mock",
    "decimal": "decimal",
    "csv": "_csv",
    "sqlite": "sqlite3.dbapi2",
    "numpy": "numpy",
    "pandas": "pandas.core",
    "matplotlib": "matplotlib.rcsetup",
    "scipy": "scipy.special",
    "joblib": "joblib.parallel",
    "sklearn": "sklearn._config",
    "bokeh": "bokeh.io.state",
    "patsy": "patsy.util",
    "statsmodels": "statsmodels.base.data",
    "xgboost": "xgboost.core",
    "polars": "polars.lazyframe",
    "duckdb": "duckdb.value",
    "pydantic": "pydantic._internal._generics",
    "gmpy": "gmpy2.gmpy2",
    "sympy": "sympy.core",
    "torch": "torch.nn",
    "magics": f"{WORKER}.magics.shell",
    "random": "random",
    "process": "sys",
}
UNFIT: dict[str, str] = {}


def in_use() -> list[Any]:
    for name, sign in FILES.items():
        if sign in sys.modules and f"{__name__}.{name}" not in sys.modules and name not in UNFIT:
            try:
                with OwnImports():
                    import_module(f"{__name__}.{name}")
            except Exception as error:
                UNFIT[name] = f"this version's state cannot be read: {reason_for(error)}"
    found = (sys.modules.get(f"{__name__}.{name}") for name, sign in FILES.items() if sign in sys.modules)
    return [library for library in found if library]


def settings(ambient: Ambient) -> Iterator[tuple[str, Callable[[], object]]]:
    ambient.running.update({f"module {name}": reason for name, reason in UNFIT.items()})
    for library in in_use():
        for name, read in getattr(library, "SETTINGS", {}).items():
            yield name, partial(read, ambient)
            yield from ambient.take_postponed()


def accounts_for(module: str, name: str) -> bool:
    """Whether a change to this global of a library, or to what it holds, needs no naming."""
    known = (f"{prefix}." for library in in_use() for prefix in getattr(library, "ACCOUNTED_FOR", ()))
    return f"{module}.{name}.".startswith(tuple(known))
