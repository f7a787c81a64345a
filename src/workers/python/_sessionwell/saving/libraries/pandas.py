"""pandas' options, and the links by which its frames copy on write."""

from __future__ import annotations

import copyreg
from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..arrays import has_own_pickling
from ..scope import Call, Chooser, Recipe, Saving, then

pandas: Any = import_module("pandas")


CACHES = ("_mgr", "_flags", "_attrs", "_item_cache", "_is_copy", "_cacher", "_name")


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    if issubclass(kind, (pandas.DataFrame, pandas.Series)):
        return frame_recipe
    return (
        sharing_recipe if str(kind.__module__).startswith("pandas.") and not issubclass(kind, type) else None
    )


def frame_recipe(frame: Any) -> Recipe | None:
    """pandas' own pickling drops an attribute such as `df.label`."""
    known = {*CACHES, *frame._internal_names_set, *frame._metadata, *frame._accessors}
    added = {name: value for name, value in vars(frame).items() if name not in known}
    if not added or has_own_pickling(type(frame)):
        return None
    return then(new_object, (type(frame),), fill_frame, (frame.__getstate__(), added))


def fill_frame(frame: Any, state: tuple[object, dict[str, object]]) -> None:
    frame.__setstate__(state[0])
    vars(frame).update(state[1])


def sharing_recipe(value: Any) -> Recipe | None:
    """pandas copies shared memory before it writes, but only if it knows who else has it."""
    if type(value).__name__ == "BlockValuesRefs":
        return type(value), ()
    if type(value).__name__ in ("BlockManager", "SingleBlockManager"):
        sharers = [getattr(block, "refs", None) for block in value.blocks]
    elif isinstance(value, pandas.Index):
        sharers = [getattr(value, "_references", None)]
    else:
        return None
    if not any(sharers):
        return None
    make, *rest = value.__reduce_ex__(5)
    is_new = make is copyreg.__newobj__  # type: ignore[attr-defined]
    return share, (Call(new_object if is_new else make, *rest), sharers)


def new_object(kind: Any, *arguments: object) -> object:
    return kind.__new__(kind, *arguments)


def share(value: Any, sharers: list[Any]) -> object:
    if hasattr(value, "blocks"):
        for block, shared in zip(value.blocks, sharers):
            block.refs = shared
            shared.add_reference(block)
    else:
        value._references = sharers[0]
        sharers[0].add_index_reference(value)
    return value


def options(_: Ambient) -> Call | None:
    config = pandas._config.config
    changed = {}
    for key, option in config._registered_options.items():
        group, name = config._get_root(key)
        if group[name] != option.defval:
            changed[key] = group[name]
    return Call(set_options, (changed,)) if changed else None


def set_options(changed: dict[str, object]) -> None:
    for key, value in changed.items():
        pandas.set_option(key, value)


SETTINGS = {"pandas' options": options}
ACCOUNTED_FOR = ("pandas._config",)
