"""The display protocol as code calls it. What rich values need is in `rich/`, which loads on first use."""

from __future__ import annotations

import os
import sys
from _thread import RLock
from contextlib import contextmanager
from weakref import ref

from .outbox import as_printed, outbox, shortened
from .own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterator
    from types import ModuleType
    from typing import Any

    from .rich.publisher import Publisher

    # A value in each of its MIME types, or the metadata about those.
    Bundle = dict[str, Any]

REPR_METHODS = {
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "image/svg+xml": "_repr_svg_",
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "application/json": "_repr_json_",
    "application/javascript": "_repr_javascript_",
    "application/pdf": "_repr_pdf_",
}
RICH_METHODS = (*REPR_METHODS.values(), "_repr_mimebundle_", "_ipython_display_", "_repr_pretty_")
ALWAYS_PLAIN = {int, float, bool, str, bytes, list, tuple, dict, set}
LOADING = RLock()


class Captured:
    """A display that was held back."""

    def __init__(self, data: Bundle, metadata: Bundle) -> None:
        self.data = data
        self.metadata = metadata

    def display(self) -> None:
        publish_display_data(self.data, self.metadata)

    def _repr_mimebundle_(self, **_options: object) -> tuple[Bundle, Bundle]:
        return self.data, self.metadata

    def __repr__(self) -> str:
        return f"<captured display: {', '.join(self.data)}>"


class Display:
    instance: Display

    def __init__(self, workdir: str, temp: str, shrink_png: list[str]) -> None:
        self.workdir = workdir
        self.temp = temp
        self.shrink_png = shrink_png
        self.publisher: Publisher | None = None
        self.captures: list[list[Captured]] = []
        self.shown_figures: list[Any] = []
        # `%precision` sets this.
        self.float_format = "%r"
        # The forms that code has registered with `get_ipython().display_formatter`.
        self.registered_forms: Callable[[object], Bundle] | None = None
        Display.instance = self

    def begin_run(self) -> None:
        self.shown_figures.clear()
        if self.publisher:
            self.publisher.begin_run()

    def end_run(self) -> None:
        if self.publisher:
            self.publisher.end_run()

    def show_result(self, value: object) -> None:
        if self.captures or self.registered_forms or is_rich(value):
            if shown := self.bundle_of(value):
                self.publish(*shown, is_result=True)
        else:
            outbox.send({"output": "result", "data": {"text/plain": shortened(text_of(value))}}, is_last=True)

    def bundle_of(self, value: Any) -> tuple[Bundle, Bundle] | None:
        """Returns None for a value that has shown itself."""
        shown = self.own_bundle_of(value)
        if shown and self.registered_forms:
            return {**shown[0], **self.registered_forms(value)}, shown[1]
        return shown

    def own_bundle_of(self, value: Any) -> tuple[Bundle, Bundle] | None:
        if is_figure(value):
            return {"text/plain": text_of(value), **self.draw(value)}, {}
        if not is_rich(value):
            return {"text/plain": text_of(value)}, {}
        try:
            formats = rich().formats
        except OSError:  # Earlier cells hold every descriptor.
            return {"text/plain": text_of(value)}, {}
        shown: tuple[Bundle, Bundle] | None = formats.bundle_of(value)
        return shown

    def publish(
        self,
        data: Bundle,
        metadata: Bundle,
        *,
        is_result: bool = False,
        display_id: str | None = None,
        is_update: bool = False,
    ) -> None:
        plain = data.get("text/plain") if len(data) == 1 and not metadata else None
        if self.captures:
            self.captures[-1].append(Captured(data, metadata))
        elif isinstance(plain, str) and not display_id and not self.publisher:
            data = {"text/plain": as_printed(plain)}
            outbox.send({"output": "result" if is_result else "display", "data": data})
        else:
            self.rich_publisher().publish(data, metadata, is_result, display_id, is_update)

    def rich_publisher(self) -> Publisher:
        with LOADING:
            self.publisher = self.publisher or rich().publisher.Publisher(
                self.workdir, self.temp, self.shrink_png
            )
        return self.publisher

    @contextmanager
    def capture(self) -> Iterator[list[Captured]]:
        """Holds back displays, results and the figures that are left open."""
        outputs: list[Captured] = []
        self.captures.append(outputs)
        try:
            yield outputs
            self.show_open_figures()
        finally:
            self.captures.pop()

    def draw(self, figure: Any) -> Bundle:
        # `plt.show()` followed by `fig` would show one figure twice.
        if not figure.stale and any(figure is shown() for shown in self.shown_figures):
            return {}
        png = rich().pictures.render_figure(figure)
        figure.stale = False
        self.shown_figures.append(ref(figure))
        return {"image/png": png}

    def show_figure(self, figure: Any) -> None:
        try:
            picture = self.draw(figure)
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(figure)
        if picture:
            self.publish({"text/plain": text_of(figure), **picture}, {})

    def show_open_figures(self) -> None:
        """Stands in for `pyplot.show`, and ends every run."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or not hasattr(pyplot, "get_fignums"):
            return
        failure = None
        try:
            for figure in [pyplot.figure(number) for number in pyplot.get_fignums()]:
                try:
                    if len(figure.get_children()) > 1:  # An empty figure has only its background.
                        self.show_figure(figure)
                except Exception as error:
                    failure = failure or error  # One bad label must not cost the other figures.
        finally:
            pyplot.close("all")
        if failure:
            raise failure

    def show_all(self, *values: object, **options: Any) -> DisplayHandle | None:
        """Checkpoints of 0.1.0 hold an imported `display` as this method."""
        return display(*values, **options)


def current() -> Display:
    return Display.instance


def rich() -> ModuleType:
    name = f"{__package__}.rich"
    # A second thread must wait for the whole import.
    with LOADING:
        if name not in sys.modules:
            with OwnImports():
                __import__(name)
        return sys.modules[name]


def text_of(value: object) -> str:
    if isinstance(value, float) and current().float_format != "%r":
        return current().float_format % value
    return repr(value)


def is_figure(value: object) -> bool:
    figures = sys.modules.get("matplotlib.figure")
    return figures is not None and isinstance(value, figures.Figure)


def is_rich(value: object) -> bool:
    # Asking the type skips classes, mocks and proxies, which claim to have every method.
    kind = type(value)
    if type(kind) is type and kind in ALWAYS_PLAIN:
        return False
    return is_figure(value) or any(hasattr(kind, method) for method in RICH_METHODS)


def display(
    *values: Any,
    raw: bool = False,
    metadata: Bundle | None = None,
    display_id: object = None,
    update: bool = False,
    clear: bool = False,
    transient: Bundle | None = None,
    include: Collection[str] | None = None,
    exclude: Collection[str] | None = None,
    **_options: object,
) -> DisplayHandle | None:
    """Shows each value. With `display_id`, returns a handle whose `update` replaces what was shown."""
    handle = DisplayHandle(None if display_id is True else display_id) if display_id else None
    if handle:
        transient = {"display_id": handle.display_id}
        if not values:
            values, raw = ({},), True
    if clear:
        clear_output(wait=True)
    for value in values:
        if is_figure(value) and (handle or update):
            value.stale = True  # A handle's picture is always drawn, since it replaces another.
        shown = (value, {}) if raw else current().bundle_of(value)
        if shown is None or (is_figure(value) and "image/png" not in shown[0]):
            continue
        data, about = shown
        if not raw and (include or exclude):
            wanted = set(include or data) - set(exclude or ())
            data = {kind: form for kind, form in data.items() if kind in wanted}
        publish_display_data(data, {**about, **(metadata or {})}, transient=transient, update=update)
    return handle


def publish_display_data(
    data: Bundle,
    metadata: Bundle | None = None,
    *_source: object,
    transient: Bundle | None = None,
    update: bool = False,
    **_options: object,
) -> None:
    """Shows a value that is given in each of its MIME types."""
    if not isinstance(data, dict):
        raise TypeError(f"A raw display is a dict of MIME types, and not a {type(data).__name__}.")
    display_id = (transient or {}).get("display_id")
    if update and not display_id:
        raise TypeError("An update needs the display_id of what it replaces.")
    display_id = str(display_id) if display_id else None
    current().publish(dict(data), dict(metadata or {}), display_id=display_id, is_update=bool(update))


def update_display(value: object, *, display_id: object, **options: Any) -> None:
    """Replaces what was shown with this `display_id`."""
    display(value, **{**options, "display_id": display_id, "update": True})


def clear_output(wait: bool = False) -> None:
    """Begins a frame of an animation, whose displays replace those of the frame before."""
    if current().captures:
        current().captures[-1].clear()
    else:
        current().shown_figures.clear()
        current().rich_publisher().begin_frame(wait)


class DisplayHandle:
    def __init__(self, display_id: object = None) -> None:
        self.display_id = display_id or os.urandom(16).hex()

    def display(self, value: object, **options: Any) -> None:
        display(value, display_id=self.display_id, **options)

    def update(self, value: object, **options: Any) -> None:
        update_display(value, display_id=self.display_id, **options)

    def __repr__(self) -> str:
        return f"<DisplayHandle display_id={self.display_id}>"
