"""A notebook's `_`, `__`, `___`, `_3`, `_i`, `In` and `Out`, which count by the run's number."""

from __future__ import annotations

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MOST_KEPT = 100  # @limit keptResults
MOST_ITEMS = 10_000  # @limit keptResultItems
SIZED = (str, bytes, bytearray, list, tuple, set, frozenset, dict)


class Results:
    def __init__(self, namespace: dict[str, Any], sources: dict[str, str]) -> None:
        self.namespace = namespace
        self.last: object = None
        self.inputs = Inputs(sources)
        self.outputs = Outputs()
        # As builtins they are neither listed nor saved, and the code's own names come first.
        self.names = vars(builtins)
        self.names.update(In=self.inputs, Out=self.outputs, _ih=self.inputs, _oh=self.outputs)
        self.latest_cells = ("", "", "")

    def begin(self, source: str) -> None:
        self.names["_i"], self.names["_ii"], self.names["_iii"] = self.latest_cells
        self.latest_cells = (source, *self.latest_cells[:2])
        for after in source.split("_i")[1:]:
            number = after[: len(after) - len(after.lstrip("0123456789"))]
            if number and f"<cell {number}>" in self.inputs.sources:
                self.names[f"_i{number}"] = self.inputs.sources[f"<cell {number}>"]

    def remember(self, number: int, value: object) -> None:
        """`_` is the last result, unless the code has its own use for the name, as gettext has."""
        if self.namespace.get("_", self.last) is self.last:
            self.namespace["_"] = self.last = value
        else:
            self.last = None
        if value is self.outputs:
            return
        self.outputs.numbers = (number, *self.outputs.numbers[:2])
        try:
            kept = value if is_light(value) else copy_of_small_table(value)
        except Exception:  # A metaclass can make even the comparison of types fail.
            kept = None
        if kept is not None:
            self.outputs[number] = self.names[f"_{number}"] = kept
            if len(self.outputs) > MOST_KEPT:
                self.drop(next(iter(self.outputs)))
        for name, earlier in zip(("__", "___"), self.outputs.numbers[1:]):
            if earlier in self.outputs:
                self.names[name] = self.outputs[earlier]
            else:
                self.names.pop(name, None)

    def drop(self, number: int) -> None:
        del self.outputs[number]
        self.names.pop(f"_{number}", None)

    def forget(self, matches: Callable[[object], bool]) -> None:
        for number in [number for number, value in self.outputs.items() if matches(value)]:
            self.drop(number)
        for name in ("__", "___"):
            if matches(self.names.get(name)):
                self.names.pop(name, None)
        if matches(self.last) and self.namespace.get("_") is self.last:
            self.namespace.pop("_", None)
            self.last = None


def is_light(value: Any, depth: int = 2) -> bool:
    """Whether keeping a result costs little. A notebook keeps all, and so `del df` frees nothing there."""
    kind = type(value)
    if kind in (int, float, bool, complex, type(None), type, range):
        return True
    if kind in SIZED:
        if len(value) > MOST_ITEMS or kind in (str, bytes, bytearray):
            return len(value) <= MOST_ITEMS
        items = value.values() if kind is dict else value
        return depth > 0 and len(value) <= 100 and all(is_light(item, depth - 1) for item in items)
    home = str(kind.__module__).partition(".")[0]
    if home == "numpy" and isinstance(value, (sys.modules[home].ndarray, sys.modules[home].generic)):
        # A small view keeps its whole array alive.
        return bool(value.size <= MOST_ITEMS and getattr(value.base, "size", 0) <= MOST_ITEMS)
    return home in ("datetime", "decimal", "fractions", "pathlib", "sympy")


def copy_of_small_table(value: Any) -> object:
    """A copy, since `df.head()` can be a view that keeps all of `df` alive."""
    pandas = sys.modules.get("pandas")
    tables = (getattr(pandas, "DataFrame", None), getattr(pandas, "Series", None))
    return value.copy() if type(value) in tables and value.size <= MOST_ITEMS else None


class Outputs(dict[int, object]):
    numbers: tuple[int, ...] = ()

    def __missing__(self, number: object) -> object:
        raise KeyError(
            f"Out[{number!r}] is not kept. Only small, recent results are: assign the others to names."
        )


class Inputs:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def numbered(self) -> dict[int, str]:
        return {int(name[6:-1]): text for name, text in self.sources.items() if name[6:-1].isdigit()}

    def as_list(self) -> list[str]:
        cells = self.numbered()
        return [cells.get(number, "") for number in range(max(cells, default=0) + 1)]

    def __getitem__(self, at: Any) -> object:
        if isinstance(at, int) and at > 0 and at not in self.numbered():
            raise IndexError(f"In[{at}] is not a cell of this worker. session_history has every run.")
        return self.as_list()[at]

    def __iter__(self) -> object:
        return iter(self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __repr__(self) -> str:
        return repr(self.as_list())
