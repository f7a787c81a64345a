"""Instances whose class has its own pickling, which often leaves attributes out or resets them."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from ..watching.groups import package_of
from ..watching.places import ATTRIBUTES, Missing, put, read
from ..watching.watch import WORKER, Watch
from .instances import HOOKS
from .replay import set_state
from .scope import Recipe


def may_alter(kind: type, watch: Watch) -> bool:
    """A library with native code leaves out its handles, which would be void in another process."""
    for parent in kind.__mro__:
        if any(type(vars(parent).get(hook)) is FunctionType for hook in HOOKS):
            # The worker's own objects lead to the new worker's, which must keep their attributes.
            if package_of(parent.__module__) == WORKER:
                return False
            group = watch.groups.get(parent.__module__)
            if group is None or group.is_own:
                return True
            return not group.is_familiar and group.package not in watch.native_packages
    return False


def whole_recipe(value: Any) -> Recipe | str:
    """The class's own recipe runs as it would, and then every attribute is set as it was."""
    attributes = read(ATTRIBUTES, value)
    recipe: Recipe | str = value.__reduce_ex__(5)
    if isinstance(recipe, str):
        return recipe
    make, arguments, state, items, pairs, setter = (*recipe, None, None, None, None)[:6]
    return make, arguments, (type(value), state, setter, attributes), items, pairs, make_whole


def make_whole(value: object, saved: tuple[Any, ...]) -> None:
    kind, state, setter, attributes = saved
    if state is not None:
        (setter or set_state)(value, state)
    if type(value) is kind:
        for name, each in {**dict.fromkeys(read(ATTRIBUTES, value), Missing), **attributes}.items():
            put(ATTRIBUTES, value, name, each)
