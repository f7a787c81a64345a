"""Shows values: as text, or as pictures that are saved in `figures/` and sent in a bounded size."""

from __future__ import annotations

import binascii
import os
import sys
from weakref import ref

from . import pictures
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .protocol import Picture

MOST_PICTURES = 8
LONGEST_RESULT = 1_000_000  # @limit resultCharacters


class Display:
    def __init__(self, workdir: str, shrink_png: list[str]) -> None:
        self.workdir = workdir
        self.shrink_png = shrink_png
        self.next_number = 1
        self.pictures: list[Picture] = []
        self.shown_figures: list[Any] = []

    def as_result(self, value: object) -> str:
        self.show_picture(value)
        text = text_of(value)
        if len(text) <= LONGEST_RESULT:
            return text
        half = LONGEST_RESULT // 2
        left_out = f"[{len(text) - LONGEST_RESULT} characters not kept; print the value to get all]"
        return f"{text[:half]}\n{left_out}\n{text[-half:]}"

    def show_all(self, *values: object, **_options: object) -> None:
        """The notebook's `display`."""
        for value in values:
            if not self.show_picture(value):
                print(text_of(value))

    def show_picture(self, value: object) -> bool:
        figures = sys.modules.get("matplotlib.figure")
        if figures and isinstance(value, figures.Figure):
            self.show_figure(value)
            return True
        try:
            png = pictures.png_of(value)
        except Exception as error:
            warn(f"[picture not drawn: {type(error).__name__}: {error}]\n")
            return False
        if png is not None:
            self.add(png)
        return png is not None

    def show_figure(self, figure: Any) -> None:
        # `plt.show()` followed by `fig` would show one figure twice.
        if not figure.stale and any(figure is shown() for shown in self.shown_figures):
            return
        try:
            png = pictures.render_figure(figure)
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(figure)
        figure.stale = False
        self.shown_figures.append(ref(figure))
        self.add(png)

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

    def add(self, png: bytes) -> None:
        path = self.save(png)
        picture = pictures.bounded(png, self.shrink_png) if len(self.pictures) < MOST_PICTURES else None
        if picture is None:
            why = "too many for one result" if len(self.pictures) >= MOST_PICTURES else "too large"
            warn(f"[picture not attached, {why}: {path}]\n")
            return
        data = binascii.b2a_base64(picture[1], newline=False).decode()
        self.pictures.append({"mimeType": picture[0], "data": data})

    def save(self, png: bytes) -> str:
        while True:
            path = f"figures/figure-{self.next_number}.png"
            self.next_number += 1
            try:
                os.makedirs(os.path.join(self.workdir, "figures"), exist_ok=True)
                with open(os.path.join(self.workdir, path), "xb") as file:
                    file.write(png)
                return path
            except OSError as error:
                if isinstance(error, FileExistsError) and error.filename.endswith(path):
                    continue
                warn(f"[picture not saved in figures/: {error.strerror}]\n")
                return "not saved"

    def take_pictures(self) -> list[Picture]:
        taken, self.pictures = self.pictures, []
        self.shown_figures.clear()
        return taken


def text_of(value: object) -> str:
    """IPython's `Markdown`, `HTML` and the like keep their text out of their repr."""
    if type(value).__module__ == "IPython.core.display" and not hasattr(value, "_repr_png_"):
        text = getattr(value, "data", None)
        if isinstance(text, str):
            return text
    return repr(value)
