"""polars' configuration, and its frames, which a fork must save without polars' pool of threads."""

from __future__ import annotations

import io
from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call, Chooser, Recipe, Saving

polars: Any = import_module("polars")


def before_fork(ambient: Ambient) -> None:
    """A lazy frame does not give up the frames inside it, and joins their chunks on the pool."""
    ambient.read_early(polars.LazyFrame, polars.LazyFrame.serialize)


def chooser_for(kind: type, saving: Saving) -> Chooser | None:
    def lazy_recipe(lazy: Any) -> Recipe | None:
        plan = saving.ambient.memory.get(("early", id(lazy)))
        return plan and (new_lazy_frame, (plan,))

    if kind is polars.DataFrame:
        return lambda frame: (kind, (frame.get_columns(),)) if frame.width else None
    if kind is polars.Series:
        return series_recipe
    return lazy_recipe if kind is polars.LazyFrame else None


def series_recipe(series: Any) -> Recipe:
    return new_series, (series.rechunk().__getstate__(),)


def new_series(state: bytes) -> object:
    series = polars.Series()
    series.__setstate__(state)
    return series


def new_lazy_frame(plan: bytes) -> object:
    return polars.LazyFrame.deserialize(io.BytesIO(plan))


def set_config(saved: str, has_string_cache: bool) -> None:
    if saved != polars.Config.save():
        polars.Config.load(saved)
    if has_string_cache and not polars.using_string_cache():
        polars.enable_string_cache()


SETTINGS = {
    "polars' configuration": lambda _: Call(set_config, (polars.Config.save(), polars.using_string_cache()))
}
NATIVE_SETTERS = (
    *("set_float_fmt", "set_float_precision", "set_thousands_separator", "set_decimal_separator"),
    *("set_trim_decimal_zeros", "enable_string_cache", "disable_string_cache"),
)
PACKAGES = ("polars", "_polars_runtime_32", "_polars_runtime_64", "_polars_runtime_compat")
ACCOUNTED_FOR = ("polars.config", *(f"{package}.{name}" for package in PACKAGES for name in NATIVE_SETTERS))
