"""Loggers and their handlers."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..functions import set_attributes
from ..scope import Chooser, Recipe, Saving, then

logging: Any = import_module("logging")


def chooser_for(kind: type, _: Saving) -> Chooser | None:
    return logger_recipe if issubclass(kind, logging.Logger) else None


def logger_recipe(logger: Any) -> Recipe:
    """Pickle would keep only a logger's name, and lose its level and handlers."""
    state = {name: getattr(logger, name) for name in ("handlers", "filters", "propagate", "disabled")}
    name = None if logger is logger.root else logger.name
    return then(import_module("logging").getLogger, (name,), set_up_logger, (logger.level, state))


def set_up_logger(logger: Any, state: tuple[int, dict[str, object]]) -> None:
    logger.setLevel(state[0])
    set_attributes(logger, state[1])


SETTINGS = {"logging's settings": lambda _: logging.root}
ACCOUNTED_FOR = ("logging.root",)
