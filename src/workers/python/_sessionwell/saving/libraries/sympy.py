"""sympy's expressions, which its own pickling would evaluate again, and its global assumptions."""

from __future__ import annotations

import copyreg
from importlib import import_module
from typing import Any

from .. import instances
from ..ambient import Ambient
from ..scope import Call, Chooser, Recipe, Saving

sympy: Any = import_module("sympy")
core: Any = import_module("sympy.core.function")
parameters: Any = import_module("sympy.core.parameters").global_parameters
printer: Any = import_module("sympy.printing.printer").Printer

EVALUATED = (sympy.Add, sympy.Mul, sympy.Pow, core.Application, sympy.Rel)


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    if kind is core.UndefinedFunction:  # `Function("f")` is a class, and equal to any other of its name.
        return copyreg.dispatch_table.get(kind)  # type: ignore[return-value]
    if not issubclass(kind, EVALUATED):
        return None
    slots = [
        slot for slot in instances.slots_of(kind.__mro__) if slot.__name__ not in ("_mhash", "_assumptions")
    ]

    def expression_recipe(expression: Any) -> Recipe:
        parts = {slot.__name__: value for slot, value in instances.slot_values(expression, slots)}
        return new_expression, (kind, {**parts, **getattr(expression, "__dict__", {})})

    return expression_recipe


def new_expression(kind: Any, parts: dict[str, object]) -> object:
    expression = sympy.Basic.__new__(kind)
    for name, value in parts.items():
        object.__setattr__(expression, name, value)
    return expression


def settings(_: Ambient) -> Call:
    state = set(sympy.assumptions.global_assumptions), dict(vars(parameters)), dict(printer._global_settings)
    return Call(set_settings, (*state, sympy.Dummy._count))


def set_settings(
    assumed: set[object], switches: dict[str, object], printing: dict[str, object], dummies: int
) -> None:
    sympy.assumptions.global_assumptions.update(assumed)
    for name, value in switches.items():
        setattr(parameters, name, value)
    printer._global_settings.update(printing)
    sympy.Dummy._count = max(sympy.Dummy._count, dummies)  # An unnamed Dummy is named by this count.


SETTINGS = {"sympy's assumptions and settings": settings}
ACCOUNTED_FOR = (
    *("sympy.assumptions.assume.global_assumptions", "sympy.core.parameters", "sympy.core.cache"),
    *("sympy.core.symbol.Dummy", "sympy.printing.printer.Printer", "sympy.core.singleton.S"),
)
