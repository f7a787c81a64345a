"""Gets a PNG out of a value, and brings it down to a size that a model can take."""

from __future__ import annotations

import binascii
import io
import os

from .own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The media type and the bytes.
    Encoded = tuple[str, bytes]

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
LAST_CHUNK = b"IEND\xaeB`\x82"
LONGEST_SIDE = 1280  # @limit pictureSide
MOST_BYTES = 500_000  # @limit pictureBytes


def render_figure(figure: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return buffer.getvalue()


def png_of(value: Any) -> bytes | None:
    # Asking the type skips classes, mocks and proxies, which claim to have every method.
    data = value._repr_png_() if hasattr(type(value), "_repr_png_") else None
    if data is None and hasattr(type(value), "_repr_mimebundle_"):
        data = png_in_bundle(value)
    if isinstance(data, tuple):
        data = data[0]
    if isinstance(data, str):
        data = binascii.a2b_base64(data)
    return data if isinstance(data, bytes) and data.startswith(PNG_SIGNATURE) else None


def png_in_bundle(value: Any) -> object:
    try:
        bundle = value._repr_mimebundle_(include=["image/png"], exclude=None)
        return (bundle[0] if isinstance(bundle, tuple) else bundle).get("image/png")
    except Exception:
        return None  # Many bundles need a notebook's front end; the text still serves.


def bounded(png: bytes, shrink_png: list[str]) -> Encoded | None:
    """Returns None for a large picture that cannot be read. `shrink_png` is used where Pillow is missing."""
    width, height = int.from_bytes(png[16:20], "big"), int.from_bytes(png[20:24], "big")
    if max(width, height) <= LONGEST_SIDE and len(png) <= MOST_BYTES:
        return ("image/png", png)
    try:
        return shrunk(png, shrink_png)
    except Exception:
        return None


def shrunk(png: bytes, shrink_png: list[str]) -> Encoded:
    try:
        from PIL import Image, PngImagePlugin
    except ImportError:
        return ("image/png", shrunk_by_program(png, shrink_png))
    # `Image.open` would take a poster-sized figure for a decompression bomb.
    image = PngImagePlugin.PngImageFile(io.BytesIO(png)).convert("RGBA")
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
