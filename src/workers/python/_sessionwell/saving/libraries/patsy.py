"""The parts of a formula. They refuse to be pickled, only because patsy promises no lasting format."""

from __future__ import annotations

from types import FunctionType

from .. import instances
from ..scope import Chooser, Saving


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    refusal = getattr(kind, "__getstate__", None)
    if type(refusal) is not FunctionType or not str(refusal.__module__).startswith("patsy."):
        return None
    if instances.Layout(kind).base is not object:
        return None
    # Terms and factors are keys, so each is made whole at once.
    return lambda part: (instances.new_instance, (kind, object, (), dict(vars(part))))
