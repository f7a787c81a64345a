"""Tells a change of state, which a save must carry or name, from a cache or a lazy import."""

from __future__ import annotations

from types import FunctionType, ModuleType

from ..environment import RUNTIME
from . import knowledge
from .groups import is_own_file, package_of
from .places import ATOMS, ATTRIBUTES, ITEMS, WHOLE, Missing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .clues import Clues
    from .places import Place

# How sure it is that a change is state. One that is only POSSIBLE is carried if it can be, and never named.
POSSIBLE, MADE, ASSIGNED = 1, 2, 3


def judge(
    place: Place, key: Any, old: Any, new: Any, runs: list[Clues], has_native: bool
) -> tuple[int, list[Clues]]:
    """Returns how sure it is, where 0 is no state, and the runs that can have made the change."""
    group, names = place.group, place.names(key)
    name = names[-1] if names else ""
    if name in knowledge.BOOKKEEPING or (group.name, name) in knowledge.NOT_WATCHED:
        return 0, []
    if group.name == "builtins" and name.lstrip("_i").isdigit():  # The worker keeps results here.
        return 0, []
    if place.parent is None and type(new) is ModuleType and new.__name__ == f"{group.name}.{name}":
        return 0, []
    if assigning := [run for run in runs if assigns(run, place, name)]:
        return ASSIGNED, assigning
    users = [run for run in runs if {"*", f"@{group.package.lstrip('_')}"}.intersection(run.reads)]
    users = users or [run for run in runs if any(facts.calls for facts in run.code)]
    if group.is_own or (group.name, name) in knowledge.ALWAYS_STATE:
        return MADE, users
    is_cache = any(map(knowledge.is_cache, names))
    if is_lazy_import(place, name, old, new) or (is_cache and id(type(new)) not in ATOMS):
        return 0, []
    if group.is_familiar and is_kept_lookup(place, old, new):
        return 0, []
    setting = [
        run
        for run in runs
        if any(name in each.names or group.package.lstrip("_") in each.set_natively for each in run.setters)
    ]
    if not place.is_namespace():
        setting += [run for run in runs if any(id(place.target) in each.objects for each in run.setters)]
    else:  # As when `register_accessor("geo")` makes the attribute `geo`.
        setting += [run for run in runs if run.setters and any(name in each.texts for each in run.code)]
    written = id(place.target), key if place.kind == ATTRIBUTES else WHOLE
    setting += [run for run in runs if written in run.writes and not is_cache]
    if setting and not (is_cache and place.kind != ATTRIBUTES):
        return MADE, setting
    if is_cache:
        return 0, []
    if not group.is_familiar:
        # A flag that says that native code is set up would be untrue in a new process.
        is_flag = has_native and new is True and not any(run.setters for run in runs)
        if is_flag and not knowledge.SET_UP.isdisjoint(knowledge.words_of(name)):
            return 0, []
        is_first_use = place.kind == ATTRIBUTES and (old is None or old is Missing) and has_native
        return (POSSIBLE if is_first_use and not any(run.setters for run in runs) else MADE), users
    if place.is_namespace():
        patching = [run for run in runs if run.may_patch(place.target)]
        if is_users_code(new) or (patching and name[:1] != "_"):
            return MADE, patching or users
        return (POSSIBLE if is_foreign_code(new, group.package) else 0), users
    added = [key, new] if place.kind == ITEMS or key is not WHOLE else new
    registering = [run for run in runs if run.has_setter_word()] if any(map(is_users_code, added)) else []
    return (MADE if registering else 0), registering


def assigns(run: Clues, place: Place, name: str) -> bool:
    if not run.assigns:
        return False
    if place.is_namespace():
        return run.mentions(name)
    if any(map(knowledge.is_cache, place.names(None))):
        return id(place.target) in run.changed
    inside = (each for each in place.line() if not each.is_namespace())
    return any(id(each.target) in run.changed for each in inside) or (run.patches and run.mentions(name))


def is_lazy_import(place: Place, name: str, old: object, new: Any) -> bool:
    if place.parent is not None or not (old is Missing or old is None):
        return False
    is_definition = type(new) is FunctionType or issubclass(type(new), type)
    is_same_name = is_definition and new.__name__ == name and not is_users_code(new)
    return (
        issubclass(type(new), ModuleType) or is_same_name or (old is Missing and "__getattr__" in place.last)
    )


def is_kept_lookup(place: Place, old: object, new: Any) -> bool:
    """An object's `__getattr__` may keep the function that it has found, as torch's operators do."""
    looks_up = place.kind == ATTRIBUTES and hasattr(type(place.target), "__getattr__")
    return looks_up and old is Missing and callable(new) and not is_users_code(new)


def code_in(value: Any) -> Any:
    if type(value) is property:
        return value.fget
    return value.__func__ if type(value) in (staticmethod, classmethod) else value


def is_users_code(value: Any) -> bool:
    value = code_in(value)
    if type(value) is FunctionType:
        return value.__code__.co_filename.startswith("<cell ") or is_own_file(value.__code__.co_filename)
    kind = value if issubclass(type(value), type) else type(value)
    return vars(kind).get("__module__") in ("__main__", "unittest.mock")


def is_foreign_code(value: Any, package: str) -> bool:
    """As when `tqdm.pandas()` gives a data frame a method."""
    value = code_in(value)
    if type(value) is not FunctionType or value.__code__.co_filename.startswith((RUNTIME, "<")):
        return False
    return package_of(value.__globals__.get("__name__")) != package
