"""pydantic's generic models: `Page[int]` must be the class that the loaded instances have."""

from __future__ import annotations

from importlib import import_module
from operator import getitem
from typing import Any

from ..owners import is_importable
from ..scope import Call, Chooser, Recipe, Saving

generics: Any = import_module("pydantic._internal._generics")


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    def model_recipe(model: Any) -> Recipe | None:
        metadata = vars(model).get("__pydantic_generic_metadata__") or {}
        if (origin := metadata.get("origin")) is None:
            return None
        if is_importable(origin):
            return getitem, (origin, metadata["args"])
        keys = [key for key, value in cache().items() if value is model]
        saving.ambient.later(model, f"class {model.__name__}", lambda: Call(remember, (model, keys)))
        return None

    return model_recipe if is_model_metaclass(kind) else None


def is_model_metaclass(kind: type) -> bool:
    return any(parent.__name__ == "ModelMetaclass" for parent in kind.__mro__)


def cache() -> Any:
    found = generics._GENERIC_TYPES_CACHE
    if type(found).__name__ != "ContextVar":  # It was one in 2.11.
        return found
    if found.get() is None:
        found.set(generics.GenericTypesCache())
    return found.get()


def remember(model: type, keys: list[object]) -> None:
    cache().update(dict.fromkeys(keys, model))


ACCOUNTED_FOR = ("pydantic._internal._generics",)
