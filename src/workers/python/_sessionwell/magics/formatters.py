"""`get_ipython().display_formatter`, with which code says how to show another library's types."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from .. import display


class Formatter:
    def __init__(self, mime_type: str) -> None:
        self.mime_type = mime_type
        self.enabled = True
        # By a type, or by its module and name.
        self.functions: dict[object, Callable[..., Any]] = {}

    def for_type(self, typ: type | str, func: Callable[..., Any] | None = None) -> object:
        """Shows the type's values with `func`, and returns the function that did so before."""
        earlier = self.functions.get(typ)
        if func is not None:
            self.functions[typ] = func
        return earlier

    def for_type_by_name(
        self, type_module: str, type_name: str, func: Callable[..., Any] | None = None
    ) -> object:
        """Like `for_type`, for a type that need not be imported yet."""
        return self.for_type(f"{type_module}.{type_name}", func)

    def pop(self, typ: type | str, default: object = None) -> object:
        name = typ if isinstance(typ, str) else name_of(typ)
        return self.functions.pop(typ, None) or self.functions.pop(name, default)

    def __call__(self, value: object) -> object:
        keys = (key for kind in type(value).__mro__ for key in (kind, name_of(kind)))
        function = next((self.functions[key] for key in keys if key in self.functions), None)
        if function is None or not self.enabled:
            return None
        if self.mime_type != "text/plain":
            return function(value)
        # A function for plain text writes to a printer.
        pieces: list[str] = []
        function(
            value, SimpleNamespace(text=pieces.append, pretty=lambda part: pieces.append(repr(part))), False
        )
        return "".join(pieces)


class DisplayFormatter:
    def __init__(self) -> None:
        self.formatters = {kind: Formatter(kind) for kind in ("text/plain", *display.REPR_METHODS)}

    def forms_of(self, value: object) -> display.Bundle:
        forms = (
            (kind, formatter(value)) for kind, formatter in self.formatters.items() if formatter.functions
        )
        return {kind: form for kind, form in forms if form is not None}

    def format(self, obj: object, **_options: object) -> tuple[display.Bundle, display.Bundle]:
        return display.current().bundle_of(obj) or ({}, {})


def name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"
