"""Loggers, their handlers, and logging's own settings."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from ...adapters import HANDLERS_OF_LIBRARIES
from .. import instances
from ..ambient import Ambient
from ..functions import set_attributes
from ..scope import Call, Chooser, Loading, Recipe, Saving, then

logging: Any = import_module("logging")

STATE = ("filters", "propagate", "disabled")


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    if issubclass(kind, logging.Logger):
        return logger_recipe
    if issubclass(kind, logging.Handler) and instances.Layout(kind).is_plain:
        return handler_recipe
    return None


def logger_recipe(logger: Any) -> Recipe:
    """A logger that has a place in the tree is set up by `loggers`, whether or not a variable holds it."""
    if logger is logging.root:
        return logging.getLogger, ()
    if logging.root.manager.loggerDict.get(logger.name) is logger:
        return named_logger, (type(logger), logger.name)
    return then(instances.new_instance, (type(logger), object, (), {}), set_attributes, vars(logger))


def named_logger(kind: type, name: str) -> object:
    manager = logging.root.manager
    usual, manager.loggerClass = manager.loggerClass, kind
    try:
        return logging.getLogger(name)
    finally:
        manager.loggerClass = usual


def handler_recipe(handler: Any) -> Recipe:
    state = {**vars(handler), "lock": None}
    if isinstance(handler, logging.FileHandler):
        # A loaded handler opens its file at the next record, and appends, so that no log is emptied.
        state.update(stream=None, mode="a", delay=True)
    return then(instances.new_instance, (type(handler), object, (), {}), set_up_handler, state)


def set_up_handler(handler: Any, state: dict[str, Any]) -> None:
    logging.Handler.__init__(handler)
    vars(handler).update(state)
    if "baseFilename" in state:
        handler.baseFilename = Loading.moved(state["baseFilename"])
    handler.createLock()
    handler.set_name(handler._name)


def loggers(ambient: Ambient) -> None:
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger) and (logger is logging.root or not is_as_new(logger)):
            ambient.later(logger, f"logger {logger.name}", lambda logger=logger: logger_settings(logger))  # type: ignore[misc]


def is_as_new(logger: Any) -> bool:
    has_own_handlers = any(id(each) not in HANDLERS_OF_LIBRARIES for each in logger.handlers)
    is_changed = logger.level or logger.filters or logger.disabled or not logger.propagate or has_own_handlers
    # A cell may have taken away the handler that a library gave its logger.
    return not is_changed and (logger.handlers or "." in logger.name or logger.name not in sys.modules)


def logger_settings(logger: Any) -> Call:
    """A library makes its own handlers again when it is imported, so only their levels are kept."""
    handlers = [each.level if id(each) in HANDLERS_OF_LIBRARIES else each for each in logger.handlers]
    state = {name: getattr(logger, name) for name in STATE}
    return Call(set_up_logger, (logger, (logger.level, {**state, "handlers": handlers})))


def set_up_logger(logger: Any, state: tuple[int, dict[str, Any]]) -> None:
    made_again = [each for each in logger.handlers if id(each) in HANDLERS_OF_LIBRARIES]
    handlers = []
    for each in state[1]["handlers"]:
        if not isinstance(each, int):
            handlers.append(each)
        elif made_again:
            handlers.append(made_again.pop(0))
            handlers[-1].setLevel(each)
    logger.setLevel(state[0])
    set_attributes(logger, {**state[1], "handlers": handlers})


def levels(_: Ambient) -> Call:
    return Call(
        set_levels, (dict(logging._levelToName), dict(logging._nameToLevel), logging.root.manager.disable)
    )


def set_levels(names: dict[int, str], numbers: dict[str, int], disabled: int) -> None:
    logging._levelToName.update(names)
    logging._nameToLevel.update(numbers)
    logging.disable(disabled)


SETTINGS = {"logging's levels": levels, "the loggers": loggers}
ACCOUNTED_FOR = tuple(
    f"logging.{name}"
    for name in (
        *(
            "root",
            "Logger.manager",
            "_handlers",
            "_handlerList",
            "_at_fork_reinit_lock_weakset",
            "_levelToName",
        ),
        *("_nameToLevel",),
    )
)
