"""The file: a header, pieces of pickle and raw buffers in any order, and an index in JSON."""

from __future__ import annotations

import io
import json
import os
import struct
from collections.abc import Callable, Iterable
from typing import Any

from .scope import Refused, Unreadable

MAGIC = b"sessionwell variables\n"
FORMAT = 1
HEADER = struct.Struct(f"<{len(MAGIC)}sIQQ")
CHUNK = 512 * 1024  # The store's unit: a buffer that starts on one is stored once for all saves.
LARGE = 1_000_000
STEP = 8 * 1024 * 1024
INDEX_BYTES_PER_PIECE = 32


class WriteFailed(BaseException):
    """Carries our own OSError past the handlers for those that a variable raises."""


class Writer:
    def __init__(self, fd: int, most_bytes: int, on_progress: Callable[[], None]) -> None:
        self.fd = fd
        self.most_bytes = most_bytes
        self.on_progress = on_progress
        self.end = HEADER.size
        self.reserved = 0  # Bytes that are set aside for the index.
        self.unreported = 0
        self.pieces: list[tuple[int, int]] = []

    def write(self, data: Any) -> None:
        """The pickler calls this with each frame, and with each large payload uncopied."""
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        self.reserved += INDEX_BYTES_PER_PIECE
        self.pieces.append((self.put(view), view.nbytes))

    def put(self, view: memoryview) -> int:
        start = self.end + (-self.end % CHUNK if view.nbytes >= LARGE else 0)
        if start + view.nbytes + self.reserved > self.most_bytes:
            raise Refused(f"it is too large: saved variables may take {self.most_bytes:,} bytes in all")
        self.write_at(view, start)
        self.end = start + view.nbytes
        return start

    def write_at(self, view: memoryview, start: int) -> None:
        done = 0
        while done < view.nbytes:
            try:
                count = os.pwrite(self.fd, view[done : done + STEP], start + done)
            except OSError as error:
                raise WriteFailed(error) from None
            done += count
            self.unreported += count
            if self.unreported >= STEP:
                self.unreported = 0
                self.on_progress()

    def go_back(self, end: int, reserved: int) -> None:
        self.end, self.reserved = end, reserved
        os.ftruncate(self.fd, end)

    def finish(self, index: dict[str, Any]) -> None:
        data = json.dumps(index, separators=(",", ":")).encode()
        self.write_at(memoryview(data), self.end)
        self.write_at(memoryview(HEADER.pack(MAGIC, FORMAT, self.end, len(data))), 0)


class Reader:
    def __init__(self, file: io.FileIO, on_progress: Callable[[], None]) -> None:
        self.file = file
        self.on_progress = on_progress
        self.unreported = 0

    def index(self) -> dict[str, Any]:
        try:
            magic, version, start, size = HEADER.unpack(self.file.read(HEADER.size))
            if magic != MAGIC:
                raise Unreadable("the file does not hold saved variables")
            if version != FORMAT:
                raise Unreadable(f"the variables are in format {version}, and this version reads {FORMAT}")
            if start + size != os.fstat(self.file.fileno()).st_size:
                raise Unreadable("the file of saved variables is incomplete")
            self.file.seek(start)
            return dict(json.loads(self.file.readall()))
        except (OSError, ValueError, TypeError, struct.error) as error:
            raise Unreadable(f"the file of saved variables is damaged: {error}") from None

    def read_into(self, view: memoryview, start: int) -> None:
        done = 0
        while done < view.nbytes:
            self.file.seek(start + done)
            count = self.file.readinto(view[done : done + STEP])
            if not count:
                raise EOFError("the file of saved variables is incomplete")
            done += count
            self.unreported += count
            if self.unreported >= STEP:
                self.unreported = 0
                self.on_progress()

    def stream(self, records: list[dict[str, Any]]) -> io.BufferedReader:
        return io.BufferedReader(Pieces(self, (piece for record in records for piece in record["pieces"])))


class Pieces(io.RawIOBase):
    """Reads scattered pieces of the file as one stream."""

    def __init__(self, reader: Reader, pieces: Iterable[tuple[int, int]]) -> None:
        self.reader = reader
        self.pieces = (piece for piece in pieces if piece[1])
        self.start = self.left = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.left:
            self.start, self.left = next(self.pieces, (0, 0))
        view = memoryview(buffer)[: self.left]
        self.reader.read_into(view, self.start)
        self.start += view.nbytes
        self.left -= view.nbytes
        return view.nbytes
