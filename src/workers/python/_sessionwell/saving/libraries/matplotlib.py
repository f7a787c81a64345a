"""matplotlib's rcParams, backend and colormaps. A run closes its figures, so pyplot holds none."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

matplotlib: Any = import_module("matplotlib")


def params(_: Ambient) -> Call | None:
    original = dict(dict.items(matplotlib.rcParamsOrig))
    now = dict.items(matplotlib.rcParams)  # `rcParams.items()` would choose a backend.
    changed = {key: value for key, value in now if "backend" not in key and value != original.get(key)}
    return Call(set_params, (changed,)) if changed else None


def set_params(changed: dict[str, object]) -> None:
    matplotlib.rcParams.update(changed)


def backend(_: Ambient) -> Call | None:
    name = dict.get(matplotlib.rcParams, "backend")
    return Call(set_backend, (name,)) if isinstance(name, str) else None


def set_backend(name: str) -> None:
    if dict.get(matplotlib.rcParams, "backend") != name:
        matplotlib.use(name)


def colormaps(_: Ambient) -> Call | None:
    registry = getattr(matplotlib, "colormaps", None)
    if registry is None:
        return None
    added = {name: each for name, each in registry._cmaps.items() if name not in registry._builtin_cmaps}
    return Call(add_colormaps, (added,)) if added else None


def add_colormaps(added: dict[str, object]) -> None:
    # seaborn adds its own as it is imported, but only those whose names are still free.
    matplotlib.colormaps._cmaps.update(added)


SETTINGS = {
    "matplotlib's rcParams": params,
    "matplotlib's backend": backend,
    "matplotlib's colormaps": colormaps,
}
ACCOUNTED_FOR = ("matplotlib.rcParams", "matplotlib.colormaps", "matplotlib.cm._colormaps")
