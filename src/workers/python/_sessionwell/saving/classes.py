"""Classes that no import would bring back.

A class is copied as it now is. Its metaclass and `__init_subclass__` have done their work once,
and do not run again.
"""

from __future__ import annotations

import abc
import sys
import types
from importlib import import_module
from typing import Any

from .functions import require_same_python
from .scope import Call, Recipe, Refused, then

IS_HEAP_TYPE = 1 << 9
SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)
METHODS = (types.FunctionType, staticmethod, classmethod)
BUILT_IN = {id(kind): name for name, kind in vars(types).items() if isinstance(kind, type)}


def class_recipe(kind: type) -> Recipe:
    if id(kind) in BUILT_IN:
        return getattr, (types, BUILT_IN[id(kind)])
    if is_native(kind):
        raise Refused(f"the class {kind.__qualname__} is native code that cannot be imported")
    members = dict(vars(kind))
    slots = [name for name, value in members.items() if type(value) in SLOTS and value.__objclass__ is kind]
    outline: dict[str, object] = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    if "__slots__" in members:
        outline["__slots__"] = slots
    for name in (*slots, "_abc_impl", "__slotnames__"):
        members.pop(name, None)
    if isinstance(members.get("__module__"), str):
        del members["__module__"]
    # Members are set one by one, special methods first: an attribute may hold an instance that needs them.
    names = sorted(members, key=lambda name: not (name[:2] == "__" and type(members[name]) in METHODS))
    steps = [Call(set_member, (kind, name, members[name])) for name in names]
    arguments = (type(kind), kind.__name__, kind.__bases__, outline)
    return then(new_class, arguments, register_subclasses, (steps, registered_with(kind)))


def is_native(kind: type) -> bool:
    meta: type = type(kind)
    return (
        not kind.__flags__ & IS_HEAP_TYPE
        or any(parent.__module__ == "_ctypes" for parent in meta.__mro__)
        or isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    )


def registered_with(kind: type) -> list[type]:
    if "_abc_impl" not in vars(kind):
        return []
    references = import_module("_abc")._get_dump(kind)[0]
    return [subclass for subclass in (each() for each in references) if subclass is not None]


def new_class(meta: type, name: str, bases: tuple[type, ...], outline: dict[str, Any]) -> type:
    if meta is not type:
        require_same_python()  # What an enum keeps in its class differs between versions.
    parents = {id(parent): parent for base in bases for parent in base.__mro__[:-1]}.values()
    hooks = [(parent, vars(parent).get("__init_subclass__")) for parent in parents]
    hooks = [(parent, hook) for parent, hook in hooks if type(hook) in METHODS or is_generic(parent)]
    try:
        for parent, _ in hooks:
            set_member(parent, "__init_subclass__", classmethod(lambda _: None))
        kind: type = type.__new__(meta, name, bases, outline)
    finally:
        for parent, hook in hooks:
            set_member(parent, "__init_subclass__", hook)
    if isinstance(kind, abc.ABCMeta):
        import_module("_abc")._abc_init(kind)
    return kind


def is_generic(kind: type) -> bool:
    """From Python 3.12, `Generic`'s subclass hook is native, and refuses a class with no parameters yet."""
    return kind is getattr(sys.modules.get("typing"), "Generic", None)


def set_member(kind: type, name: str, value: object) -> None:
    type.__setattr__(kind, name, value)


def register_subclasses(kind: Any, state: tuple[object, list[type]]) -> None:
    for subclass in state[1]:
        abc.ABCMeta.register(kind, subclass)


def type_variable_recipe(variable: Any) -> Recipe:
    kind = type(variable)
    if kind.__name__ == "TypeAliasType":
        arguments, options = [variable.__value__], {"type_params": variable.__type_params__}
    else:
        arguments = list(getattr(variable, "__constraints__", ()))
        names = ("bound", "covariant", "contravariant", "infer_variance")
        options = {name: getattr(variable, f"__{name}__", None) for name in names}
        options = {name: value for name, value in options.items() if value}
        if hasattr(variable, "has_default") and variable.has_default():
            options["default"] = variable.__default__
    return new_type_variable, (kind, variable.__module__, [variable.__name__, *arguments], options)


def new_type_variable(kind: type, module: str, arguments: list[object], options: dict[str, object]) -> object:
    # A type variable takes its module from the caller's globals, and the module cannot be set afterwards.
    scope = {"__name__": module, "kind": kind, "arguments": arguments, "options": options}
    return eval("(lambda: kind(*arguments, **options))()", scope)
