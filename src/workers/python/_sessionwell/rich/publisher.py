"""Makes an output of a bundle: its files in `figures/`, what the model reads, and what the history keeps."""

from __future__ import annotations

import binascii
import json
import os
from contextlib import suppress

from ..channel import encode
from ..outbox import as_printed, outbox
from ..streams import warn
from . import pictures
from .charts import PAGE, PLOTLY, plotly_chart
from .files import Figures
from .formats import FAILED, NO_TEXT, attempt
from .html_text import Page

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..display import Bundle
    from ..protocol import DisplayOutput

MOST_PICTURES = 8
MOST_BYTES = 8 * 1024 * 1024  # @limit displayBytes
LARGEST_ORIGINAL = 2 * 1024 * 1024  # @limit keptPictureBytes
LONGEST_SCRIPTED = 1024 * 1024  # @limit scriptedHtmlBytes
LONGEST_SUMMARY = 4000  # @limit displayCharacters
LONGEST_CAPTION = 300
LONGEST_ID = 200
ONLY_SAVED = {"image/gif": "gif", "image/webp": "webp", "application/pdf": "pdf"}
AS_SOURCE = ("text/markdown", "text/latex")
# scikit-learn's diagram has a script for its copy buttons, and is no chart.
ESTIMATOR = 'class="sk-top-container'
# Both are bound now, since a cell may patch `json`.
strict_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=str).encode
lenient_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str).encode


class Publisher:
    def __init__(self, workdir: str, temp: str, shrink_png: list[str]) -> None:
        self.figures = Figures(workdir, temp)
        self.shrink_png = shrink_png
        self.begin_run()

    def begin_run(self) -> None:
        self.picture_count = 0
        self.figures.begin_run()
        # After `clear_output`, the nth display of a frame updates the nth of the frame before.
        self.frame_ids: list[str] = []
        self.place_in_frame: int | None = None
        # How many of those displays are not cleared.
        self.standing = 0

    def begin_frame(self, waits: bool) -> None:
        """A frame that waits leaves the one before in place, until it has something to show."""
        self.place_in_frame = 0
        if not waits:
            self.standing = 0

    def end_run(self) -> None:
        for cleared in self.frame_ids[self.standing :]:
            outbox.send({"output": "display", "data": {}, "text": "", "displayId": cleared, "isUpdate": True})
        self.frame_ids, self.place_in_frame = [], None

    def publish(
        self, data: Bundle, metadata: Bundle, is_result: bool, display_id: str | None, is_update: bool
    ) -> None:
        if self.place_in_frame is not None and not display_id and not is_result:
            is_update = self.place_in_frame < len(self.frame_ids)
            if not is_update:
                self.frame_ids.append(os.urandom(16).hex())
            display_id = self.frame_ids[self.place_in_frame]
            self.standing = self.place_in_frame = self.place_in_frame + 1
        data = well_formed(data)
        output: DisplayOutput = {"output": "result" if is_result else "display", "data": {}}
        if display_id:
            output["displayId"], output["isUpdate"] = display_id[:LONGEST_ID], is_update
        if self.add_picture(data, output):
            text = data.get("text/plain", "") if is_result else ""
        else:
            text = self.summary(data, metadata, display_id)
        if text != data.get("text/plain"):
            output["text"] = as_printed(text)
        data.pop(PAGE, None)
        output["data"] = for_history(data)
        with suppress(TypeError, ValueError, RecursionError):
            if metadata and len(about := strict_json(metadata)) <= LONGEST_SCRIPTED:
                output["metadata"] = about
        outbox.send(output)

    def add_picture(self, data: Bundle, output: DisplayOutput) -> bool:
        mime = next((mime for mime in pictures.EXTENSIONS if mime in data), None)
        if mime is None:
            return False
        path = self.figures.save("figure", pictures.EXTENSIONS[mime], data[mime], output.get("displayId"))
        # The supervisor passes on only a few of a display's updates, so those do not count.
        is_update = output.get("isUpdate", False)
        has_room = is_update or self.picture_count < MOST_PICTURES
        is_too_large_to_keep = len(data[mime]) > LARGEST_ORIGINAL
        small = (
            pictures.bounded(mime, data[mime], self.shrink_png) if has_room or is_too_large_to_keep else None
        )
        if small and has_room:
            self.picture_count += not is_update
            output["picture"] = {"mimeType": small[0], "data": base64(small[1])}
        elif not is_update:
            why = "too large or damaged" if has_room else "too many for one result"
            warn(f"[picture not attached, {why}: {path or 'not saved'}]\n")
        if small and is_too_large_to_keep:
            del data[mime]
            data[small[0]] = small[1]
        return True

    def summary(self, data: Bundle, metadata: Bundle, display_id: str | None) -> str:
        """Returns what the model reads. What it cannot read is saved, and named in one line."""

        def saved(what: str, stem: str, extension: str, content: bytes, remark: str = "") -> str:
            path = self.figures.save(stem, extension, content, display_id)
            if path:
                metadata["sessionwell"] = {"file": path}
            return f"[{what} saved as {path}{remark}]" if path else f"[{what} not saved]"

        def saved_page(what: str, html: str, needs_network: bool) -> str:
            if len(data.get("text/html", "")) > LONGEST_SCRIPTED and what != "HTML":
                del data["text/html"]
            remark = "; it needs the network to open" if needs_network else ""
            # The byte order mark tells a browser the encoding of a page that does not state it.
            encoding = "utf-8" if "charset=" in html[:1000] or html.isascii() else "utf-8-sig"
            return saved(
                what, "page" if what == "HTML" else "chart", "html", html.encode(encoding, "replace"), remark
            )

        if PLOTLY in data and PAGE not in data:
            chart = attempt("chart", lambda: plotly_chart(data[PLOTLY], "json", False))
            data.update({} if chart is FAILED else chart)
        if PAGE in data:
            return saved_page("interactive chart", data[PAGE], parsed(data[PAGE]).needs_network)
        plain: str = data.get("text/plain", "")
        has_text = not NO_TEXT.fullmatch(plain)
        html = data.get("text/html")
        if html is not None and (not has_text or "<script" in html.lower()) and ESTIMATOR not in html:
            page = parsed(html)
            if page.has_scripts:
                line = saved_page("interactive chart", html, page.needs_network)
                return f"{line}\n{cut(plain if has_text else page.text, LONGEST_SUMMARY)}".rstrip()
            if not has_text and not any(mime in data for mime in AS_SOURCE):
                line = saved_page("HTML", html, page.needs_network) if page.has_media else ""
                text = f"{line}\n{cut(page.text, LONGEST_SUMMARY)}".strip()
                if text or len(data) <= 2:
                    return text or "[HTML with no text]"
        if "image/svg+xml" in data:
            svg = data["image/svg+xml"]
            labels = plain if has_text else parsed(svg).text.replace("\n", ", ")
            line = saved("SVG", "figure", "svg", svg.encode(errors="replace"))
            return f"{line}\n{labels if has_text else cut(labels, LONGEST_CAPTION)}".rstrip()
        for mime, extension in ONLY_SAVED.items():
            if mime in data:
                return saved(extension.upper(), "figure", extension, data[mime])
        if has_text:
            return plain
        for mime in AS_SOURCE:
            if mime in data:
                return str(data[mime])
        if "application/json" in data:
            with suppress(TypeError, ValueError, RecursionError):
                return cut(lenient_json(data["application/json"]), LONGEST_SUMMARY)
        others = [mime for mime in data if mime != "text/plain"]
        return f"[{', '.join(others)} is not shown here]" if others else plain


def parsed(html: str) -> Page:
    try:
        return Page(html)
    except (AssertionError, NotImplementedError):  # The parser gives up on some declarations.
        return Page(html.replace("<![", "&lt;!["))


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most} more characters]"


def base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()


def is_json(mime: str) -> bool:
    return mime == "application/json" or (mime.startswith("application/") and mime.endswith("+json"))


def well_formed(given: Bundle) -> Bundle:
    """Returns the forms that are what their type says: bytes for a picture, any value for JSON, else text."""
    data: Bundle = {}
    for mime, form in given.items():
        if form is None or not isinstance(mime, str):
            continue
        try:
            if is_json(mime):
                data[mime] = form
                continue
            if isinstance(form, list):
                form = "".join(form)
            if mime in pictures.EXTENSIONS or mime in ONLY_SAVED:
                content = binascii.a2b_base64(form) if isinstance(form, str) else bytes(memoryview(form))
                data[pictures.type_of(content) if mime in pictures.EXTENSIONS else mime] = content
            elif isinstance(form, bytes):
                data[mime] = form.decode() if mime.startswith("text/") or "xml" in mime else base64(form)
            elif isinstance(form, str):
                data[mime] = form
            else:
                raise TypeError(f"it is a {type(form).__name__}, and not text")
        except (TypeError, ValueError) as error:
            warn(f"[{mime} not shown: {error}]\n")
    return data


def for_history(data: Bundle) -> dict[str, str]:
    """Every form goes as a string, so that no value can make the line too deep for the supervisor to read."""
    forms = {}
    for mime, form in data.items():
        try:
            forms[mime] = (
                as_json(form) if is_json(mime) else base64(form) if isinstance(form, bytes) else form
            )
        except (TypeError, ValueError, RecursionError) as error:
            warn(f"[{mime} not kept in the history: {error}]\n")
    if "text/plain" in forms:
        forms["text/plain"] = as_printed(forms["text/plain"])
    sizes = {mime: len(encode(form)) for mime, form in forms.items() if mime != "text/plain"}
    while sum(sizes.values()) > MOST_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        warn(f"[{largest} not kept in the history: a display may take {MOST_BYTES >> 20} MB]\n")
        del sizes[largest], forms[largest]
    return forms


def as_json(value: object) -> str:
    """JSON has no NaN or infinity, so they become null."""
    return strict_json(json.loads(lenient_json(value), parse_constant=lambda _: None))
