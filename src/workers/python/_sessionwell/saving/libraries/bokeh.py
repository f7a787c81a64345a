"""Where bokeh's `show` and `save` send a plot."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

state: Any = import_module("bokeh.io.state")


def outputs(_: Ambient) -> Call:
    now = state.curstate()
    file = now.file and (now.file.filename, now.file.title, now.file.resources.mode)
    return Call(set_outputs, (file, now.notebook and now.notebook_type))


def set_outputs(file: tuple[object, ...] | None, notebook: str | None) -> None:
    if file:
        state.curstate().output_file(*file)
    if notebook:
        state.curstate().output_notebook(notebook)


SETTINGS = {"bokeh's outputs": outputs}
ACCOUNTED_FOR = tuple(f"bokeh.io.state._STATE.{name}" for name in ("_file", "_notebook", "_notebook_type"))
