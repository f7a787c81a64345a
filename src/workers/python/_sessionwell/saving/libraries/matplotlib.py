"""matplotlib's rcParams."""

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


SETTINGS = {"matplotlib's rcParams": params}
ACCOUNTED_FOR = ("matplotlib.rcParams",)
