"""csv's field limit and dialects."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

csv: Any = import_module("_csv")
OPTIONS = [
    "delimiter",
    "doublequote",
    "escapechar",
    "lineterminator",
    "quotechar",
    "quoting",
    "skipinitialspace",
    "strict",
]


def dialects(_: Ambient) -> Call:
    found = {name: csv.get_dialect(name) for name in csv.list_dialects()}
    return Call(
        set_dialects, ({name: {key: getattr(found[name], key) for key in OPTIONS} for name in found},)
    )


def set_dialects(saved: dict[str, dict[str, object]]) -> None:
    for name in csv.list_dialects():
        csv.unregister_dialect(name)
    for name, options in saved.items():
        csv.register_dialect(name, **options)


SETTINGS = {
    "csv's field limit": lambda _: Call(csv.field_size_limit, (csv.field_size_limit(),)),
    "csv's dialects": dialects,
}
ACCOUNTED_FOR = ("_csv._dialects",)
