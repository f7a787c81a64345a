"""Makes a PNG smaller without Pillow, by keeping every nth pixel."""

from __future__ import annotations

import struct
import zlib

HEADER = struct.Struct(">IIBBBBB")
SIGNATURE_BYTES = 8
CHANNELS_BY_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Undoing the row filters takes pure Python some seconds for this much.
MOST_PIXEL_BYTES = 50_000_000


def shrink(png: bytes, longest_side: int, most_bytes: int) -> bytes | None:
    """None for a picture that is interlaced, huge, or has several pixels to a byte."""
    chunks = chunks_of(png)
    width, height, depth, colour_type, _, _, interlaced = HEADER.unpack(chunks[b"IHDR"])
    pixel = CHANNELS_BY_COLOUR_TYPE[colour_type] * depth // 8
    if interlaced or depth < 8 or width * height * pixel > MOST_PIXEL_BYTES:
        return None
    line = 1 + width * pixel
    filtered = zlib.decompressobj().decompress(chunks[b"IDAT"], line * height)
    rows = [bytearray(line - 1)]
    for at in range(0, line * height, line):
        rows.append(unfilter(filtered[at], bytearray(filtered[at + 1 : at + line]), rows[-1], pixel))
    step = -(-max(width, height) // longest_side)
    while True:
        kept = [thin(row, pixel, step) for row in rows[1::step]]
        chunks[b"IHDR"] = HEADER.pack(len(kept[0]) // pixel, len(kept), depth, colour_type, 0, 0, 0)
        chunks[b"IDAT"] = zlib.compress(b"".join(b"\0" + row for row in kept))
        kinds = [kind for kind in (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND") if kind in chunks]
        smaller = png[:SIGNATURE_BYTES] + b"".join(chunk(kind, chunks[kind]) for kind in kinds)
        if len(smaller) <= most_bytes:
            return smaller
        if step > max(width, height):
            return None
        step += 1 + step // 4


def chunks_of(png: bytes) -> dict[bytes, bytes]:
    parts: dict[bytes, list[bytes]] = {}
    at = SIGNATURE_BYTES
    while at < len(png) and b"IEND" not in parts:
        length, kind = struct.unpack_from(">I4s", png, at)
        parts.setdefault(kind, []).append(png[at + 8 : at + 8 + length])
        at += length + 12
    return {kind: b"".join(data) for kind, data in parts.items()}


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def unfilter(kind: int, row: bytearray, above: bytearray, pixel: int) -> bytearray:
    if kind == 0:
        return row
    for at, up in enumerate(above):
        left, corner = (row[at - pixel], above[at - pixel]) if at >= pixel else (0, 0)
        if kind == 4:
            to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
            guess = left if to_up >= to_left <= to_corner else up if to_up <= to_corner else corner
        else:
            guess = left if kind == 1 else up if kind == 2 else (left + up) // 2
        row[at] = (row[at] + guess) & 0xFF
    return row


def thin(row: bytearray, pixel: int, step: int) -> bytearray:
    kept = bytearray(len(row[:: pixel * step]) * pixel)
    for byte in range(pixel):
        kept[byte::pixel] = row[byte :: pixel * step]
    return kept
