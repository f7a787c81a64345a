"""A model's data. Its own pickling evaluates the formula again, in a scope that it guesses at."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .. import instances
from ..scope import Chooser, Recipe, Saving, then

data: Any = import_module("statsmodels.base.data")


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    return data_recipe if issubclass(kind, data.ModelData) else None


def data_recipe(value: object) -> Recipe:
    state: Recipe = (vars(value), [], object, None)
    return then(instances.new_instance, (type(value), object, (), {}), instances.fill, state)
