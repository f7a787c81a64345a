"""What a thread or a context holds of its own: `threading.local` and ContextVars."""

from __future__ import annotations

import _thread
import gc
import sys
from typing import Any

from ..scope import Call, Chooser, Recipe, Saving, then

LOCAL: Any = _thread._local


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    if issubclass(kind, LOCAL):
        return local_recipe
    if kind is getattr(sys.modules.get("_contextvars"), kind.__name__, None):
        recipes: dict[str, Chooser] = {
            "ContextVar": lambda variable: variable_recipe(variable, saving),
            "Token": token_recipe,
            "Context": lambda context: then(kind, (), fill_context, list(context.items())),
        }
        return recipes.get(kind.__name__)
    return None


def local_recipe(local: Any) -> Recipe:
    """The arguments are kept for `__init__`, which runs again in each thread."""
    parts = gc.get_referents(local)
    at = next(at for at, part in enumerate(parts) if type(part) is tuple)
    options = next((part for part in parts[at + 1 : at + 2] if type(part) is dict), {})
    options = options if all(type(key) is str for key in options) else {}
    return then(new_local, (type(local), parts[at], options), fill_local, dict(vars(local)))


def new_local(kind: type, arguments: tuple[object, ...], options: dict[str, object]) -> object:
    return LOCAL.__new__(kind, *arguments, **options)


def fill_local(local: object, attributes: dict[str, object]) -> None:
    vars(local).update(attributes)


def variable_recipe(variable: Any, saving: Saving) -> Recipe:
    contexts = sys.modules["_contextvars"]
    try:
        options = {"default": contexts.Context().run(variable.get)}
    except LookupError:
        options = {}
    if variable in contexts.copy_context():
        # A token is made by setting its variable, so the value is set after all the tokens.
        saving.ambient.later(
            variable, f"context variable {variable.name}", lambda: Call(variable.set, (variable.get(),))
        )
    return new_variable, (type(variable), variable.name, options)


def new_variable(kind: Any, name: str, options: dict[str, object]) -> object:
    return kind(name, **options)


def token_recipe(token: Any) -> Recipe:
    before = () if token.old_value is token.MISSING else (token.old_value,)
    return new_token, (token.var, before, repr(token).startswith("<Token used "))


def new_token(variable: Any, before: tuple[object, ...], is_used: bool) -> object:
    undo = [variable.set(value) for value in before]
    token = variable.set(None)
    for each in [token] * is_used + undo:
        variable.reset(each)
    return token


def fill_context(context: Any, items: list[tuple[Any, object]]) -> None:
    for variable, value in items:
        context.run(variable.set, value)
