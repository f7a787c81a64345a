"""How scipy's special functions treat errors."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

special: Any = import_module("scipy.special")


def errors(_: Ambient) -> Call:
    return Call(set_errors, (special.geterr(),))


def set_errors(saved: dict[str, str]) -> None:
    special.seterr(**{kind: action for kind, action in saved.items() if kind in special.geterr()})


SETTINGS = {"the error handling of scipy.special": errors}
