"""What `parallel_config` and `parallel_backend` set when they are used without `with`."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

parallel: Any = import_module("joblib.parallel")


def configuration(_: Ambient) -> Call | None:
    # An option that is not set holds a marker, which joblib knows by its identity.
    defaults = getattr(parallel, "default_parallel_config", {})
    chosen = getattr(parallel._backend, "config", {})
    changed = {key: value for key, value in chosen.items() if value is not defaults.get(key)}
    return Call(configure, (changed,)) if changed else None


def configure(changed: dict[str, object]) -> None:
    parallel._backend.config = {**parallel.default_parallel_config, **changed}


SETTINGS = {"joblib's configuration": configuration}
