"""scikit-learn's configuration."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..scope import Call

sklearn: Any = import_module("sklearn")


def set_config(saved: dict[str, object]) -> None:
    now = sklearn.get_config()
    sklearn.set_config(**{name: value for name, value in saved.items() if now.get(name, value) != value})


SETTINGS = {"scikit-learn's configuration": lambda _: Call(set_config, (sklearn.get_config(),))}
ACCOUNTED_FOR = ("sklearn._config",)
