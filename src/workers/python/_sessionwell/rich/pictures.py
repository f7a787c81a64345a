"""Draws a figure, and brings a picture down to a size that a model can take."""

from __future__ import annotations

import io
import os

from ..own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The media type and the bytes.
    Encoded = tuple[str, bytes]

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"
EXTENSIONS = {"image/png": "png", "image/jpeg": "jpg"}
LAST_CHUNK = b"IEND\xaeB`\x82"
LONGEST_SIDE = 1280  # @limit pictureSide
MOST_BYTES = 500_000  # @limit pictureBytes


def render_figure(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()


def type_of(picture: bytes) -> str:
    """Goes by the content, since a model's API refuses a whole request over one mislabelled picture."""
    if picture.startswith(PNG_SIGNATURE):
        return "image/png"
    if picture.startswith(JPEG_SIGNATURE):
        return "image/jpeg"
    raise ValueError("its bytes are neither PNG nor JPEG")


def size_of(mime: str, picture: bytes) -> tuple[int, int]:
    def number(at: int, length: int) -> int:
        return int.from_bytes(picture[at : at + length], "big")

    if mime == "image/png":
        return number(16, 4), number(20, 4)
    # A JPEG is a row of segments, each with a marker and a length. Any "start of frame" has the size.
    at = 2
    while not 0xC0 <= picture[at + 1] <= 0xCF or picture[at + 1] in (0xC4, 0xC8, 0xCC):
        at += 1 if picture[at + 1] == 0xFF else 2 + number(at + 2, 2)
    return number(at + 7, 2), number(at + 5, 2)


def bounded(mime: str, picture: bytes, shrink_png: list[str]) -> Encoded | None:
    """Returns None for a picture that cannot be read. `shrink_png` is used where Pillow is missing."""
    try:
        if max(size_of(mime, picture)) <= LONGEST_SIDE and len(picture) <= MOST_BYTES:
            return (mime, picture)
        return shrunk(mime, picture, shrink_png)
    except Exception:
        return None


def shrunk(mime: str, picture: bytes, shrink_png: list[str]) -> Encoded:
    try:
        from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin
    except ImportError:
        return ("image/png", shrunk_by_program(picture, shrink_png))
    # `Image.open` would take a poster-sized figure for a decompression bomb.
    if mime == "image/png":
        image = PngImagePlugin.PngImageFile(io.BytesIO(picture)).convert("RGBA")
    else:
        image = ImageOps.exif_transpose(JpegImagePlugin.JpegImageFile(io.BytesIO(picture))).convert("RGBA")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    smaller = encoded(image, "PNG")
    if len(smaller) <= MOST_BYTES:
        return ("image/png", smaller)
    flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    while len(smaller := encoded(flat, "JPEG")) > MOST_BYTES:
        flat.thumbnail((max(flat.size) * 3 // 4,) * 2)
    return ("image/jpeg", smaller)


def shrunk_by_program(png: bytes, program: list[str]) -> bytes:
    # pngjs refuses anything after the last chunk, which other readers ignore.
    png = png[: png.rindex(LAST_CHUNK) + len(LAST_CHUNK)]
    with OwnImports():
        import subprocess

    command = [*program, str(LONGEST_SIDE), str(MOST_BYTES)]
    env = {**os.environ, "NODE_OPTIONS": ""}
    small = subprocess.run(command, input=png, env=env, capture_output=True, check=True).stdout
    if not isinstance(small, bytes):
        raise TypeError("A cell has mocked subprocess.")
    return small


def encoded(image: Any, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()
