"""Leads what IPython and the chart libraries show to the session, and stands in for a missing IPython."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

from . import display
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import FrameType
    from typing import Any

STAND_IN = os.path.join(os.path.dirname(__file__), "rich", "stand_in")
PROTOCOL = ("display", "update_display", "clear_output", "publish_display_data", "DisplayHandle")


def adapt_ipython(module: Any) -> None:
    vars(module).update({name: getattr(display, name) for name in PROTOCOL})


def adapt_pyplot(pyplot: Any) -> None:
    # pyplot sets attributes on `show`, which a bound method would refuse.
    pyplot.show = lambda *_arguments, **_options: display.current().show_open_figures()
    pyplot.Figure.show = lambda figure, *_arguments, **_options: display.current().show_figure(figure)


def adapter_for(name: str) -> Callable[[Any], None]:
    def adapt(module: Any) -> None:
        # These libraries' inner names change between versions, which must not fail their import.
        try:
            getattr(display.rich().charts, name)(module)
        except Exception as error:
            warn(f"[sessionwell] Charts of {module.__name__} may not be shown: {error}\n")

    return adapt


AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "IPython.display": adapt_ipython,
    "IPython.core.display": adapt_ipython,
    "IPython.core.display_functions": adapt_ipython,
    "matplotlib.pyplot": adapt_pyplot,
    "plotly.io._renderers": adapter_for("adapt_plotly"),
    "bokeh.io.showing": adapter_for("adapt_bokeh"),
}


class StandInLast:
    """Finds our `IPython.display` where no other finder has an IPython."""

    def find_spec(self, name: str, _path: Any = None, _target: Any = None) -> ModuleSpec | None:
        if name != "IPython" or is_loading_a_library(sys._getframe()):
            return None
        return PathFinder.find_spec(name, [STAND_IN])


def is_loading_a_library(frame: FrameType | None) -> bool:
    """A library that finds an IPython while it loads goes on to use parts that the stand-in lacks."""
    while frame:
        if frame.f_code.co_name == "<module>":
            return "-packages" + os.sep in frame.f_code.co_filename
        frame = frame.f_back
    return False
