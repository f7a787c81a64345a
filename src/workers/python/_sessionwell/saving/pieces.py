"""A stream of bytes as pieces, of which only those are written that the session's store lacks.

A piece is reused only after all its bytes were compared with the stored ones, so a damaged piece is
written again. The earlier list and the checksums only say where to look.
"""

from __future__ import annotations

import io
import os
import re
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

LIST_SUFFIX = ".pieces"
LARGEST = 512 * 1024
SMALLEST = 128 * 1024  # Unless the stream is cut sooner.
WINDOW = 32
SCAN_STEP = 32 * 1024
MIXER = 0x9E3779B97F4A7C15F39CC0605CEDC835
# Mixed bytes hold the first anchor in every 128 KB. The commoner ones are for bytes that repeat themselves.
ANCHORS = (b"\xa7\x3c[\x00-\x7f]", b"\xa7[\x30-\x33]", b"\xa7[\x00-\x3f]", b"[\xa4-\xa7]")


def read_list(path: str) -> list[tuple[str, int]]:
    with io.FileIO(path + LIST_SUFFIX) as file:
        lines = re.findall(rb"^([\da-f-]+) (\d+)$", file.readall(), re.MULTILINE)
    return [(name.decode(), int(size)) for name, size in lines]


def write_file(path: str, data: bytes | memoryview) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        os.fchmod(fd, 0o600)  # Cells may have set any umask.
        view = memoryview(data)
        while view.nbytes:
            view = view[os.write(fd, view) :]
    finally:
        os.close(fd)


def natural_end(data: memoryview) -> int:
    """Where a piece ends depends on the bytes just before, so the pieces after a shift are the same."""
    end = min(data.nbytes, LARGEST)
    mixed: dict[int, bytes] = {}
    for anchor in ANCHORS if end == LARGEST else ANCHORS[:1]:
        for start in range(SMALLEST, end, SCAN_STEP):
            part = data[start - WINDOW : min(start + SCAN_STEP, end)]
            if start not in mixed:
                # One long multiplication mixes each byte with those before it, far faster than a loop could.
                product = int.from_bytes(part, "little") * MIXER
                mixed[start] = product.to_bytes(part.nbytes + WINDOW, "little")
            if found := re.compile(anchor).search(mixed[start], WINDOW - 2, part.nbytes):
                return start - WINDOW + found.end()
    return end


class Store:
    """Finds stored pieces by their bytes. `earlier` is the last checkpoint, which lies among them."""

    def __init__(self, earlier: str | None) -> None:
        self.folder = os.path.dirname(earlier or "")
        try:
            self.earlier = read_list(earlier) if earlier else []
        except OSError:
            self.earlier = []
        self.places: dict[str, list[int]] = {}
        for place, (name, _) in enumerate(self.earlier):
            self.places.setdefault(name, []).append(place)
        self.place = 0
        self.by_checksum: dict[str, list[str]] | None = None
        self.room = bytearray(LARGEST)

    def expected_size(self) -> int:
        return self.earlier[self.place][1] if self.place < len(self.earlier) else 0

    def take_expected(self, data: memoryview) -> str | None:
        """Most often, what comes next is what came next the last time."""
        if data.nbytes != self.expected_size():
            return None
        name = self.earlier[self.place][0]
        if not self.holds(os.path.join(self.folder, name), data):
            return None
        self.place += 1
        return name

    def search(self, data: memoryview, checksum: str) -> str | None:
        for name in self.names_with(checksum):
            if self.holds(os.path.join(self.folder, name), data):
                if places := self.places.get(name):
                    self.place = places[bisect_left(places, self.place) % len(places)] + 1
                return name
        self.place += 1
        return None

    def names_with(self, checksum: str) -> list[str]:
        if self.by_checksum is None:
            self.by_checksum = {}
            try:
                names = os.listdir(self.folder)
            except OSError:
                names = []
            for name in names:
                self.by_checksum.setdefault(name[:8], []).append(name)
        return self.by_checksum.get(checksum, [])

    def holds(self, path: str, data: memoryview) -> bool:
        # A bytearray compares with memcmp, and a memoryview item by item.
        room = self.room if data.nbytes == LARGEST else bytearray(data.nbytes)
        try:
            with io.FileIO(path) as file:
                return file.readinto(room) == data.nbytes and room == data and not file.read(1)
        except OSError:
            return False


class PieceWriter:
    """New pieces get numbers, and lie beside `path` until the supervisor takes them into the store."""

    def __init__(self, path: str, earlier: str | None, on_piece: Callable[[int], None]) -> None:
        self.path = path
        self.store = Store(earlier)
        self.on_piece = on_piece
        self.pieces: list[tuple[str, int]] = []
        self.written: dict[str, str] = {}  # By checksum.
        # The bytes that are in no piece yet, with their start. An alarm or a RecursionError can come between
        # any two statements, so the two change together.
        self.pending = (0, bytearray())

    @property
    def end(self) -> int:
        return self.pending[0] + len(self.pending[1])

    def append(self, data: memoryview) -> None:
        """For bytes that may shift from one save to the next."""
        for start in range(0, data.nbytes, LARGEST):
            self.pending[1].extend(data[start : start + LARGEST])
            while len(self.pending[1]) >= LARGEST:
                self.take_pending()

    def append_apart(self, data: memoryview) -> None:
        """For a buffer whose bytes keep their places. It is not copied."""
        self.cut()
        for start in range(0, data.nbytes, LARGEST):
            part = data[start : start + LARGEST]
            name = self.store.take_expected(part) or self.find_or_write(part)
            self.add(name, part.nbytes)

    def cut(self) -> None:
        while self.pending[1]:
            self.take_pending()

    def take_pending(self) -> None:
        data = memoryview(bytes(self.pending[1][:LARGEST]))
        size = self.store.expected_size()
        # Reusing a short piece from the end of what has since grown would make ever more pieces.
        name = self.store.take_expected(data[:size]) if size >= min(SMALLEST, data.nbytes) else None
        if not name:
            size = natural_end(data)
            name = self.find_or_write(data[:size])
        self.add(name, size)

    def add(self, name: str, size: int) -> None:
        self.pieces.append((name, size))
        self.pending = (self.pending[0] + size, self.pending[1][size:])
        self.on_piece(size)

    def find_or_write(self, data: memoryview) -> str:
        checksum = f"{zlib.crc32(data):08x}"
        if name := self.store.search(data, checksum):
            return name
        if (name := self.written.get(checksum)) and self.store.holds(self.path_of(name), data):
            return name
        name = self.written[checksum] = str(len(self.pieces))
        write_file(self.path_of(name), data)
        return name

    def path_of(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.path) if name.isdigit() else self.store.folder, name)

    def go_back(self, end: int) -> None:
        pending_start, pending = self.pending
        start = sum(size for _, size in self.pieces)
        while start > min(end, pending_start):
            name, size = self.pieces.pop()
            start -= size
            if start < end < pending_start:
                with open(self.path_of(name), "rb") as file:
                    pending = bytearray(file.read(size))
            if name == str(len(self.pieces)):
                os.unlink(self.path_of(name))
        self.written = {key: name for key, name in self.written.items() if int(name) < len(self.pieces)}
        self.pending = (start, pending[: end - start])

    def finish(self, header: bytes) -> None:
        self.cut()
        write_file(
            self.path + LIST_SUFFIX, "".join(f"{name} {size}\n" for name, size in self.pieces).encode()
        )
        write_file(self.path, header)


class PieceReader:
    """Reads the pieces that lie beside `path` as one file."""

    def __init__(self, path: str, pieces: list[tuple[str, int]]) -> None:
        self.paths = [os.path.join(os.path.dirname(path), name) for name, _ in pieces]
        self.starts = [0, *accumulate(size for _, size in pieces)]
        self.size = self.starts[-1]
        self.open: dict[int, io.FileIO] = {}

    def twin(self) -> PieceReader:
        """A reader for another thread."""
        twin = PieceReader("", [])
        twin.paths, twin.starts, twin.size = self.paths, self.starts, self.size
        return twin

    def read(self, view: memoryview, start: int) -> None:
        done = 0
        while done < view.nbytes:
            count = self.read_some(view[done:], start + done)
            if not count:
                raise EOFError("the file of saved variables is incomplete")
            done += count

    def read_some(self, view: memoryview, start: int) -> int:
        if start >= self.size:
            return 0
        place = bisect_right(self.starts, start) - 1
        if place not in self.open:
            self.close()
            self.open[place] = io.FileIO(self.paths[place])
        file = self.open[place]
        file.seek(start - self.starts[place])
        return file.readinto(view[: self.starts[place + 1] - start]) or 0

    def close(self) -> None:
        while self.open:
            self.open.popitem()[1].close()
