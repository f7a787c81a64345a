"""Instances that pickle would rebuild by running their class's code again, often wrongly."""

from __future__ import annotations

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType
from typing import Any

from .scope import Recipe, Refused, then

HOOKS = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs_ex__")
IMMUTABLE = (int, float, complex, str, bytes, tuple, frozenset)
MUTABLE = (OrderedDict, defaultdict, deque, dict, list, set)
KNOWN_BASES = (*IMMUTABLE, *MUTABLE, Counter, object)
ATOMS = (str, int, float, bool, bytes, type(None))


class Layout:
    """Where the instances of one class keep their state."""

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.base: Any = next(base for base in (*IMMUTABLE, *MUTABLE, object) if base in kind.__mro__)
        others = [parent for parent in kind.__mro__ if parent not in KNOWN_BASES]
        self.slots = slots_of(others)
        self.has_dict = kind.__dictoffset__ != 0
        # Asking a mock's class for `__hash__` would make one more mock.
        hashes = (vars(each)["__hash__"] for each in kind.__mro__ if "__hash__" in vars(each))
        self.has_own_hash = isinstance(next(hashes), FunctionType)
        is_native = any(isinstance(vars(each).get("__new__"), BuiltinFunctionType) for each in others)
        has_hooks = any(hook in vars(each) for each in others for hook in HOOKS)
        self.is_plain = not is_native and not has_hooks
        # A simple class is left to pickle, which gives the same result faster.
        runs_code = hasattr(kind, "__getattr__") or kind.__new__ is not object.__new__  # type: ignore[comparison-overlap]
        self.is_simple = not (runs_code or self.slots or self.has_own_hash)

    def recipe(self, instance: Any) -> Recipe | None:
        attributes = object.__getattribute__(instance, "__dict__") if self.has_dict else None
        # More references than the instance's, ours and the argument's: something else holds the dict.
        if self.is_simple and (attributes is None or sys.getrefcount(attributes) <= 3):
            return None
        slots = slot_values(instance, self.slots)
        early: dict[str, object] = {}
        if self.has_own_hash:  # In a cycle, the instance is hashed before it is filled.
            known = [*(attributes or {}).items(), *((slot.__name__, value) for slot, value in slots)]
            early = {name: value for name, value in known if is_atom(value)}
        arguments = (self.kind, self.base, constructor_arguments(instance, self.base), early)
        return then(new_instance, arguments, fill, (attributes, slots, self.base, items(instance, self.base)))


def is_plain_wrapper(kind: type) -> bool:
    is_wrapper = any(isinstance(vars(each).get("__getattr__"), FunctionType) for each in kind.__mro__)
    return is_wrapper and kind.__new__ is object.__new__ and Layout(kind).is_plain  # type: ignore[comparison-overlap]


def is_atom(value: object) -> bool:
    return type(value) in ATOMS or (type(value) is tuple and all(map(is_atom, value)))


def slots_of(kinds: Any) -> list[Any]:
    return [each for kind in kinds for each in vars(kind).values() if type(each) is MemberDescriptorType]


def slot_values(instance: object, slots: list[Any]) -> list[tuple[Any, object]]:
    values = []
    for slot in slots:
        with suppress(AttributeError):
            values.append((slot, slot.__get__(instance)))
    return values


def constructor_arguments(instance: Any, base: Any) -> Any:
    if base is frozenset:
        return (frozenset(frozenset.__iter__(instance)),)
    return base.__getnewargs__(instance) if base in IMMUTABLE else ()


def items(instance: Any, base: Any) -> object:
    """The arguments that make the base's `__init__` fill an instance with the same contents."""
    if base is defaultdict:
        return instance.default_factory, dict(dict.items(instance))
    if base is deque:
        return list(deque.__iter__(instance)), instance.maxlen
    if base in (dict, OrderedDict):
        return (dict(base.items(instance)),)
    return (base(base.__iter__(instance)),) if base in (list, set) else None


def new_instance(kind: type, base: Any, arguments: tuple[object, ...], early: dict[str, object]) -> object:
    instance = base.__new__(kind, *arguments)
    for name, value in early.items():
        if type(slot := getattr(kind, name, None)) is MemberDescriptorType:
            slot.__set__(instance, value)
        else:
            object.__getattribute__(instance, "__dict__")[name] = value
    return instance


def fill(instance: Any, state: tuple[Any, ...]) -> None:
    attributes, slots, base, contents = state
    if attributes is not None:
        object.__setattr__(instance, "__dict__", attributes)
    for slot, value in slots:
        slot.__set__(instance, value)
    if base is OrderedDict:  # `OrderedDict.__init__` would call a subclass's `__setitem__`.
        for key, value in contents[0].items():
            OrderedDict.__setitem__(instance, key, value)
    elif contents is not None:
        base.__init__(instance, *contents)


def enum_member_recipe(member: Any) -> Recipe:
    base = type(member)._member_type_
    if base is not object and base not in IMMUTABLE:
        base = Layout(type(member)).base
    if base in MUTABLE or not any(base.__new__ is each.__new__ for each in (object, *IMMUTABLE)):
        raise Refused(f"an enum of {base.__name__} values cannot be saved")
    early = {name: value for name, value in vars(member).items() if is_atom(value)}
    arguments = (type(member), base, constructor_arguments(member, base), early)
    return then(new_instance, arguments, fill, (vars(member), [], base, None))


def exception_recipe(error: BaseException) -> Recipe | None:
    kind = type(error)
    if any(isinstance(getattr(kind, hook, None), FunctionType) for hook in HOOKS):
        return None
    base: Any = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    slots = slot_values(error, [slot for slot in slots_of(kind.__mro__) if slot.__name__ != "__weakref__"])
    # A native field reads as None when unset, `obj` can be anything, and a group's fields are read-only.
    slots = [
        (slot, value)
        for slot, value in slots
        if slot.__objclass__.__module__ != "builtins"
        or (value is not None and slot.__name__ not in ("obj", "message", "exceptions"))
    ]
    arguments = (error.message, list(error.exceptions)) if "Group" in base.__name__ else ()  # type: ignore[attr-defined]
    state = (error.args, error.__cause__, error.__context__, vars(error), error.__traceback__, slots)
    return then(new_instance, (kind, base, arguments, {}), fill_exception, state)


def fill_exception(error: BaseException, state: tuple[Any, ...]) -> None:
    for name, value in zip(("args", "__cause__", "__context__", "__dict__", "__traceback__"), state[:-1]):
        vars(BaseException)[name].__set__(error, value)
    for slot, value in state[-1]:
        slot.__set__(error, value)
