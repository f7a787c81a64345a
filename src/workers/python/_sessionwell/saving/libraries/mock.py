"""The calls that a mock has recorded."""

from __future__ import annotations

from ..instances import Layout
from ..scope import Chooser, Saving


def chooser_for(kind: type, _saving: Saving) -> Chooser | None:
    """A call makes up any attribute, and so never ends when pickle asks an empty one for `__setstate__`."""
    is_call = kind.__module__ == "unittest.mock" and kind.__name__ == "_Call"
    return Layout(kind).recipe if is_call else None
