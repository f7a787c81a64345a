"""IPython's display classes. The worker adds `display` and its like, as it does to the real module."""

from __future__ import annotations

import base64
import json
import mimetypes
import os
import sys
from collections.abc import Callable, Iterator
from html import escape
from typing import Any
from urllib.parse import urlencode


def _display(*values: object, **options: Any) -> None:
    sys.modules[__name__].display(*values, **options)


class DisplayObject:
    _mime = "text/plain"
    _is_binary = False

    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, metadata: Any = None) -> None:
        if isinstance(data, os.PathLike) or (isinstance(data, str) and os.path.isfile(data)):
            data, filename = None, data
        elif isinstance(data, str) and data.startswith(("http://", "https://")):
            data, url = None, data
        self.data, self.url, self.filename, self.metadata = data, url, filename, metadata or {}
        self.reload()

    def reload(self) -> None:
        if self.filename is not None:
            with open(self.filename, "rb") as file:
                self.data = file.read() if self._is_binary else file.read().decode("utf-8-sig")

    def _forms(self) -> dict[str, Any]:
        if self.data is None and self.url:
            return {"text/html": f'<iframe src="{escape(self.url)}"></iframe>'}
        return {self._mime: self.data}

    def _repr_mimebundle_(self, **_options: object) -> tuple[dict[str, Any], dict[str, Any]]:
        forms = self._forms()
        return forms, dict.fromkeys(forms, self.metadata) if self.metadata else {}

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"


class TextDisplayObject(DisplayObject):
    pass


class Pretty(TextDisplayObject):
    pass


class HTML(TextDisplayObject):
    _mime = "text/html"


class Markdown(TextDisplayObject):
    _mime = "text/markdown"


class Latex(TextDisplayObject):
    _mime = "text/latex"


class Math(Latex):
    def _forms(self) -> dict[str, Any]:
        return {self._mime: f"$\\displaystyle {self.data.strip('$')}$"}


class SVG(DisplayObject):
    _mime = "image/svg+xml"


class Javascript(TextDisplayObject):
    _mime = "application/javascript"

    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, **_options: object) -> None:
        super().__init__(data, url, filename)


class Code(TextDisplayObject):
    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, language: Any = None) -> None:
        super().__init__(data, url, filename)


class JSON(DisplayObject):
    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, **options: Any) -> None:
        super().__init__(data, url, filename, options.get("metadata"))

    def _forms(self) -> dict[str, Any]:
        return {"application/json": json.loads(self.data) if isinstance(self.data, str) else self.data}


class Image(DisplayObject):
    _is_binary = True

    def __init__(
        self, data: Any = None, url: Any = None, filename: Any = None, format: Any = None, **options: Any
    ) -> None:
        if isinstance(data, str) and os.path.splitext(data)[1] and not data.startswith("http"):
            data, filename = None, data
        if data is None and url is None and filename is None:
            raise ValueError("An Image needs data, a url or a filename.")
        size = {side: options[side] for side in ("width", "height") if options.get(side)}
        super().__init__(data, url, filename, {**(options.get("metadata") or {}), **size})

    def _forms(self) -> dict[str, Any]:
        if self.data is None:
            return {"text/html": f'<img src="{escape(self.url)}">'}
        starts = {b"\xff\xd8\xff": "jpeg", b"GIF": "gif", b"RIF": "webp"}
        return {f"image/{starts.get(self.data[:3], 'png')}": self.data}


class Video(DisplayObject):
    _is_binary = True
    _tag, _mime = "video", "video/mp4"

    def __init__(self, data: Any = None, url: Any = None, filename: Any = None, **_options: object) -> None:
        super().__init__(data, url, filename)
        if self.url is None and not isinstance(self.data, bytes):
            raise ValueError(f"{type(self).__name__} takes a file or bytes. For more, install ipython.")

    def _forms(self) -> dict[str, Any]:
        mime = mimetypes.guess_type(str(self.filename))[0] or self._mime
        source = self.url or f"data:{mime};base64,{base64.b64encode(self.data).decode()}"
        return {"text/html": f'<{self._tag} controls src="{escape(source)}"></{self._tag}>'}


class Audio(Video):
    _tag, _mime = "audio", "audio/wav"


class IFrame(HTML):
    def __init__(
        self, src: str, width: object, height: object, extras: object = None, **query: object
    ) -> None:
        address = escape(f"{src}?{urlencode(query)}" if query else str(src))
        size = f'width="{escape(str(width))}" height="{escape(str(height))}"'
        super().__init__(f'<iframe src="{address}" {size}></iframe>')


class YouTubeVideo(IFrame):
    def __init__(self, id: str, width: object = 400, height: object = 300, **query: object) -> None:
        super().__init__(f"https://www.youtube.com/embed/{id}", width, height, **query)


class FileLink(HTML):
    def __init__(self, path: Any, **_options: object) -> None:
        name = escape(os.fspath(path))
        super().__init__(f'<a href="{name}">{name}</a>')


class ProgressBar:
    def __init__(self, total: int) -> None:
        self.total = total
        self._done = 0
        self._id = os.urandom(16).hex()

    @property
    def progress(self) -> int:
        return self._done

    @progress.setter
    def progress(self, done: int) -> None:
        self._done = done
        self.update()

    def display(self) -> None:
        _display(self, display_id=self._id)

    def update(self) -> None:
        _display(self, display_id=self._id, update=True)

    def __iter__(self) -> Iterator[int]:
        self._done = 0
        self.display()
        for step in range(self.total):
            yield step
            self.progress = step + 1

    def _repr_html_(self) -> str:
        return f'<progress value="{self._done}" max="{self.total}"></progress>'

    def __repr__(self) -> str:
        return f"[{self._done}/{self.total}]"


def _shows(mime: str) -> Callable[..., None]:
    def show(*values: object, raw: bool = False, metadata: object = None) -> None:
        shown = [{mime: value} for value in values] if raw else values
        _display(*shown, raw=raw, include=["text/plain", mime], metadata=metadata and {mime: metadata})

    return show


display_pretty = _shows("text/plain")
display_html = _shows("text/html")
display_markdown = _shows("text/markdown")
display_latex = _shows("text/latex")
display_svg = _shows("image/svg+xml")
display_png = _shows("image/png")
display_jpeg = _shows("image/jpeg")
display_json = _shows("application/json")
display_javascript = _shows("application/javascript")
display_pdf = _shows("application/pdf")

# A star import must not replace a cell's own `json` or `escape`.
__all__ = [
    *(name for name, value in list(globals().items()) if getattr(value, "__module__", None) == __name__),
    *("display", "update_display", "clear_output", "publish_display_data", "DisplayHandle"),
]
__all__ = [name for name in __all__ if not name.startswith("_")]
