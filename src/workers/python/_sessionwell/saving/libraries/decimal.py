"""decimal's context."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..scope import Call

decimal: Any = import_module("decimal")

SETTINGS = {"decimal's context": lambda _: Call(decimal.setcontext, (decimal.getcontext(),))}
