"""csv's field limit."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..scope import Call

csv: Any = import_module("_csv")

SETTINGS = {"csv's field limit": lambda _: Call(csv.field_size_limit, (csv.field_size_limit(),))}
