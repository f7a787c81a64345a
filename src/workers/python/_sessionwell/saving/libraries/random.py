"""The state of `random`, as it was before the fork reseeded it."""

from __future__ import annotations

from importlib import import_module

from ..scope import Call


def set_state(state: object) -> None:
    if state is not None:
        import_module("random").setstate(state)


SETTINGS = {"the state of random": lambda ambient: Call(set_state, (ambient.random_state,))}
ACCOUNTED_FOR = ("random._inst",)
