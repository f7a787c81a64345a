"""Shows values: as text, or as pictures that are saved in `figures/` and sent in a bounded size."""

from __future__ import annotations

import binascii
import os
import sys

from . import pictures
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_PICTURES = 8
LONGEST_RESULT = 1_000_000


class Display:
    def __init__(self, workdir: str) -> None:
        self.workdir = workdir
        self.next_number = 1
        self.pictures: list[dict[str, str]] = []
        self.shown: set[int] = set()

    def as_result(self, value: object) -> str:
        self.show_picture(value)
        text = repr(value)
        if len(text) <= LONGEST_RESULT:
            return text
        half = LONGEST_RESULT // 2
        left_out = f"[{len(text) - LONGEST_RESULT} characters not kept; print the value to get all]"
        return f"{text[:half]}\n{left_out}\n{text[-half:]}"

    def show_all(self, *values: object, **_options: object) -> None:
        """The notebook's `display`."""
        for value in values:
            if not self.show_picture(value):
                print(repr(value))

    def show_picture(self, value: object) -> bool:
        figures = sys.modules.get("matplotlib.figure")
        if figures and isinstance(value, figures.Figure):
            self.show_figure(value)
            return True
        png = pictures.png_of(value)
        if png is not None:
            self.add(png)
        return png is not None

    def show_figure(self, figure: Any) -> None:
        try:
            png = pictures.render_figure(figure)
        finally:
            if pyplot := sys.modules.get("matplotlib.pyplot"):
                pyplot.close(figure)
        self.add(png)

    def show_open_figures(self, *_arguments: object, **_options: object) -> None:
        """Stands in for `pyplot.show`, and ends every run."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        if pyplot is None or not hasattr(pyplot, "get_fignums"):
            return
        try:
            for figure in [pyplot.figure(number) for number in pyplot.get_fignums()]:
                if len(figure.get_children()) > 1:  # An empty figure has only its background.
                    self.show_figure(figure)
        finally:
            pyplot.close("all")

    def add(self, png: bytes) -> None:
        # `plt.show()` followed by `fig` shows one figure twice.
        if hash(png) in self.shown:
            return
        self.shown.add(hash(png))
        path = self.save(png)
        picture = pictures.bounded(png) if len(self.pictures) < MOST_PICTURES else None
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
            except OSError as error:
                warn(f"[picture not saved in figures/: {error.strerror}]\n")
                return "not saved"
            if not os.path.lexists(os.path.join(self.workdir, path)):
                with open(os.path.join(self.workdir, path), "wb") as file:
                    file.write(png)
                return path

    def take_pictures(self) -> list[dict[str, str]]:
        taken, self.pictures = self.pictures, []
        self.shown.clear()
        return taken
