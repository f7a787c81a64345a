"""xgboost's configuration, boosters and matrices."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..aside import as_a_file, contents_of, scratch_file
from ..instances import new_instance
from ..scope import Call, Chooser, Recipe, Saving

xgboost: Any = import_module("xgboost")


def before_fork(ambient: Ambient) -> None:
    """A booster writes its trees on OpenMP's threads."""
    ambient.read_early(xgboost.Booster, xgboost.Booster.__getstate__)


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    def matrix_recipe(matrix: Any) -> Recipe:
        with scratch_file(saving.ambient.temp, saving.writer.on_progress) as path:
            matrix.save_binary(path)
            return new_matrix, (contents_of(path),)

    def booster_recipe(booster: Any) -> Recipe | None:
        state = saving.ambient.memory.get(("early", id(booster)))
        return state and (new_instance, (kind, object, (), {}), state)

    if kind is xgboost.Booster:
        return booster_recipe
    return matrix_recipe if kind is xgboost.DMatrix else None


def new_matrix(contents: bytes) -> object:
    with as_a_file(contents) as path:
        return xgboost.DMatrix(path, silent=True)


def set_config(saved: dict[str, object]) -> None:
    now = xgboost.get_config()
    xgboost.set_config(**{name: value for name, value in saved.items() if now.get(name, value) != value})


SETTINGS = {"xgboost's configuration": lambda _: Call(set_config, (xgboost.get_config(),))}
ACCOUNTED_FOR = ("xgboost.set_config", "xgboost.config", "xgboost.core._LIB")
