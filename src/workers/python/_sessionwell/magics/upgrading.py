"""After a reload, gives what still holds a module's old functions and classes the new code."""

from __future__ import annotations

import gc
from contextlib import suppress
from enum import Enum
from types import FunctionType
from typing import Any

FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__", "__doc__")
CLASSES_OWN = {"__dict__", "__weakref__", "__module__", "__slots__", "_abc_impl"}


class Upgrade:
    def __init__(self, module: str) -> None:
        self.module = module
        # By the old object's id. Holding the old object keeps that id from being used again.
        self.pairs: dict[int, tuple[Any, Any]] = {}
        self.problems: list[str] = []
        self.functions: dict[str, list[FunctionType]] = {}

    def apply(self, old: dict[str, Any], new: dict[str, Any], holders: list[dict[str, Any]]) -> list[str]:
        """Returns what could not be brought up to date."""
        # A callback in a list may be several reloads old, or a copy that a restore has made.
        for holder in gc.get_referrers(new):
            if isinstance(holder, FunctionType) and "<" not in holder.__qualname__:
                self.functions.setdefault(holder.__qualname__, []).append(holder)
        for name in old.keys() & new.keys():
            if getattr(old[name], "__module__", None) == self.module:
                self.match(old[name], new[name])
        self.move_instances()
        # With the names bound anew, `isinstance` holds, and a checkpoint saves a reference to the module.
        for holder in holders:
            for name, value in list(holder.items()):
                if id(value) in self.pairs:
                    holder[name] = self.pairs[id(value)][1]
        return self.problems

    def match(self, old: Any, new: Any) -> None:
        if old is new or id(old) in self.pairs:
            return
        if isinstance(old, type) and isinstance(new, type):
            if old.__module__ == self.module and old.__qualname__ == new.__qualname__:
                self.match_classes(old, new)
        elif isinstance(old, FunctionType) and isinstance(new, FunctionType):
            self.match_functions(old, new)
        elif isinstance(old, (staticmethod, classmethod)) and type(old) is type(new):
            self.match(old.__func__, new.__func__)
        elif isinstance(old, property) and isinstance(new, property):
            for part in ("fget", "fset", "fdel"):
                self.match(getattr(old, part), getattr(new, part))
        elif callable(old) and hasattr(old, "__wrapped__") and hasattr(new, "__wrapped__"):
            self.pairs[id(old)] = old, new
            self.match(old.__wrapped__, new.__wrapped__)

    def match_functions(self, old: FunctionType, new: FunctionType) -> None:
        # An alias such as `handler = first` may now name another function, and `first` must not change.
        if old.__module__ != self.module or old.__qualname__ != new.__qualname__:
            return
        self.pairs[id(old)] = old, new
        for version in [
            each for each in self.functions.get(old.__qualname__, ()) if each.__code__ == old.__code__
        ]:
            with suppress(ValueError):  # Code with other free variables does not fit the old closure.
                for part in FUNCTION_PARTS:
                    setattr(version, part, getattr(new, part))
        self.match(vars(old).get("__wrapped__"), vars(new).get("__wrapped__"))

    def match_classes(self, old: Any, new: Any) -> None:
        self.pairs[id(old)] = old, new
        if issubclass(old, Enum):
            for name in old.__members__.keys() & getattr(new, "__members__", {}).keys():
                self.pairs[id(old[name])] = old[name], new[name]
            return
        for name in vars(old).keys() & vars(new).keys() - CLASSES_OWN:
            self.match(vars(old)[name], vars(new)[name])

    def move_instances(self) -> None:
        classes = [old for old, _ in self.pairs.values() if isinstance(old, type)]
        for old in classes:
            for child in type.__subclasses__(old):
                if id(child) not in self.pairs and child.__module__ != self.module:
                    bases = tuple(self.pairs.get(id(base), (base, base))[1] for base in child.__bases__)
                    self.change(child, "__bases__", bases, f"the subclass {child.__name__} keeps")
        for holder in gc.get_referrers(*classes) if classes else ():
            if id(type(holder)) in self.pairs and not isinstance(holder, (type, Enum)):
                new = self.pairs[id(type(holder))][1]
                self.change(holder, "__class__", new, f"existing instances of {new.__name__} keep")

    def change(self, target: Any, name: str, value: object, subject: str) -> None:
        try:
            # This passes a frozen dataclass's own `__setattr__`.
            setter: Any = type.__setattr__ if isinstance(target, type) else object.__setattr__
            setter(target, name, value)
        except TypeError as error:
            if (problem := f"{subject} the old class: {error}") not in self.problems:
                self.problems.append(problem)
