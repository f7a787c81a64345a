"""Reads HTML or SVG as the short text that a model can use."""

from __future__ import annotations

import re
from html.parser import HTMLParser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    T = TypeVar("T")

MOST_ROWS = 30  # @limit tableRows
MOST_COLUMNS = 20  # @limit tableColumns
LONGEST_CELL = 80
HIDDEN = {"script", "style", "template", "title", "metadata", "noscript", "audio", "video"}
BLOCKS = {
    *("p", "div", "br", "hr", "li", "ul", "ol", "dt", "dd", "pre", "blockquote", "section", "caption"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "summary", "details", "figcaption", "text"),
}
MEDIA = {"img", "svg", "iframe", "video", "audio", "canvas", "object", "embed"}
SPACES = re.compile(r"\s+")


class Table:
    def __init__(self) -> None:
        self.rows: list[list[str]] = []
        # For each column, the last row that a cell from above reaches into.
        self.covered: dict[int, int] = {}
        self.open_cell: int | None = None

    def add_row(self) -> None:
        self.rows.append([])
        self.open_cell = None

    def add_cell(self, columns: int, rows: int) -> None:
        if not self.rows:
            self.add_row()
        row = self.rows[-1]
        while self.covered.get(len(row), 0) >= len(self.rows):
            row.append("")
        self.open_cell = len(row)
        for _ in range(columns):
            self.covered[len(row)] = len(self.rows) + rows - 1
            row.append("")

    def __str__(self) -> str:
        rows = [row for row in self.rows if any(cell.strip() for cell in row)]
        width = max(map(len, rows), default=0)
        padded = [[*row, *[""] * (width - len(row))] for row in ends_of(rows, MOST_ROWS, ["..."] * width)]
        cells = [[tidy(cell) for cell in ends_of(row, MOST_COLUMNS, "...")] for row in padded]
        lines = [f"| {' | '.join(row)} |" for row in cells]
        if len(rows) > MOST_ROWS or width > MOST_COLUMNS:
            lines.append(f"[{len(rows)} rows x {width} columns, headings included]")
        return "\n".join(lines)


def ends_of(items: list[T], most: int, gap: T) -> list[T]:
    return items if len(items) <= most else [*items[: most // 2], gap, *items[-(most // 2) :]]


def tidy(cell: str) -> str:
    text = " ".join(cell.split())
    return text if len(text) <= LONGEST_CELL else f"{text[: LONGEST_CELL - 3]}..."


def span(given: str | None) -> int:
    return min(max(int(given), 1), 1000) if given and given.isdecimal() and len(given) < 9 else 1


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.tables: list[Table] = []
        self.hidden_by: str | None = None
        self.keeps_spaces = False
        self.link: str | None = None
        self.has_scripts = False
        self.has_media = False
        self.needs_network = False
        self.feed(html)
        self.close()
        while self.tables:
            self.handle_endtag("table")

    @property
    def text(self) -> str:
        return "\n".join(line.rstrip() for line in "".join(self.parts).splitlines() if line.strip())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        inner = given.get("srcdoc") or ""
        self.has_scripts |= tag == "script" or "<script" in inner
        self.has_media |= tag in MEDIA
        self.needs_network |= (given.get("src") or "").startswith(("http", "//")) or 'src="http' in inner
        if tag in HIDDEN:
            self.hidden_by = self.hidden_by or tag
        elif tag == "table":
            self.tables.append(Table())
        elif tag == "tr" and self.tables:
            self.tables[-1].add_row()
        elif tag in ("td", "th") and self.tables:
            self.tables[-1].add_cell(span(given.get("colspan")), span(given.get("rowspan")))
        elif tag == "a":
            self.link = given.get("href")
        elif tag == "progress":
            self.add(f"[{given.get('value') or 0}/{given.get('max') or 1}]")
        elif tag == "img" and given.get("alt"):
            self.add(f"[{given['alt']}]")
        elif tag in BLOCKS:
            self.keeps_spaces |= tag == "pre"
            self.add("\n- " if tag == "li" else "\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self.hidden_by:
            self.hidden_by = None
        elif tag == "table" and self.tables:
            self.add(f"\n{self.tables.pop()}\n")
        elif tag == "a" and self.link and self.link.startswith("http"):
            self.add(f" ({self.link})")
            self.link = None
        elif tag in BLOCKS:
            self.keeps_spaces &= tag != "pre"
            self.add("\n")

    def handle_data(self, data: str) -> None:
        if not self.keeps_spaces:
            data = SPACES.sub(" ", data)
            if not self.tables and (not self.parts or self.parts[-1].endswith(("\n", " "))):
                data = data.lstrip()
        self.add(data)

    def add(self, text: str) -> None:
        if self.hidden_by or not text:
            return
        table = self.tables[-1] if self.tables else None
        if table and table.open_cell is not None:
            table.rows[-1][table.open_cell] += text
        elif not table or text != " ":
            self.parts.append(text)
