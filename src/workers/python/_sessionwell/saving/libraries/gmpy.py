"""gmpy2's context, which sympy and mpmath make as they work."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..scope import Chooser, Saving

gmpy2: Any = import_module("gmpy2")
CONTEXT = type(gmpy2.context())


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    return context_recipe if kind is CONTEXT else None


def context_recipe(context: Any) -> Any:
    options = (name for name, part in vars(CONTEXT).items() if hasattr(part, "__set__"))
    return make_context, ({name: getattr(context, name) for name in options},)


def make_context(options: dict[str, object]) -> object:
    context = gmpy2.context()
    for name, value in options.items():
        if getattr(context, name) != value:
            setattr(context, name, value)
    return context
