"""The saved variables: a header, and a stream of pickles and raw buffers that ends with an index in JSON."""

from __future__ import annotations

import _thread
import io
import json
import os
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any

from .pieces import LARGEST, SMALLEST, PieceReader, PieceWriter, read_list
from .scope import Refused, Unreadable

MAGIC = b"sessionwell variables\n"
FORMAT = 2  # In format 1 the stream is the header's own file.
HEADER = struct.Struct(f"<{len(MAGIC)}sIQQ")
STEP = 8 * 1024 * 1024
MOST_THREADS = 4
STEPS_PER_THREAD = 2
INDEX_BYTES_PER_PIECE = 56
PICKLE_START = b"\x80\x05"
FRAME_START = b"\x95"
FRAME_HEAD_BYTES = 9
FULL_FRAME = 64 * 1024


class WriteFailed(BaseException):
    """Carries our own OSError past the handlers for those that a variable raises."""


class Progress:
    def __init__(self, report: Callable[[], None]) -> None:
        self.report = report
        self.unreported = 0

    def add(self, count: int) -> None:
        self.unreported += count
        if self.unreported >= STEP:
            self.unreported = 0
            self.report()


class Writer:
    def __init__(
        self, path: str, earlier: str | None, most_bytes: int, on_progress: Callable[[], None]
    ) -> None:
        self.stream = PieceWriter(path, earlier, Progress(on_progress).add)
        self.most_bytes = most_bytes
        self.on_progress = on_progress
        self.reserved = 0  # Bytes that are set aside for the index.
        # The current pickle's parts: each one's start, size, and any first bytes that the index holds.
        self.pieces: list[tuple[int, int] | tuple[int, int, str]] = []
        self.pickle_start = 0
        self.last_frame = b""

    @property
    def end(self) -> int:
        return self.stream.end

    def write(self, data: Any) -> None:
        """The pickler calls this with each frame, and with each large payload uncopied."""
        self.reserved += INDEX_BYTES_PER_PIECE
        if hasattr(data, "raw"):
            self.pieces.append((self.put(data.raw()), data.raw().nbytes))
            return
        view = memoryview(data)
        self.require_room(view.nbytes)
        self.last_frame = bytes(view) if view.nbytes < FULL_FRAME else b""
        is_first = view[:2] == PICKLE_START
        # A frame's length changes with any shift before it, so the index holds it in place of the stream.
        head_at = len(PICKLE_START) if is_first else 0
        has_head = view[head_at : head_at + 1] == FRAME_START and view.nbytes >= FULL_FRAME
        head = view[: head_at + FRAME_HEAD_BYTES].hex() if has_head else ""
        body = view[len(head) // 2 :]
        # A large value shares no piece with its neighbours, which may change without it.
        is_apart = body.nbytes >= 2 * LARGEST
        try:
            if is_apart or (is_first and max(self.end - self.pickle_start, view.nbytes) >= FULL_FRAME):
                self.stream.cut()
            start = self.end
            self.stream.append(body)
            if is_apart:
                self.stream.cut()
        except OSError as error:
            raise WriteFailed(error) from None
        if is_first:
            self.pickle_start = start
        self.pieces.append((start, body.nbytes, head) if head else (start, body.nbytes))

    def put(self, view: memoryview, row_bytes: int = 0) -> int:
        """Each long row is stored by itself, since pandas joins columns into blocks and parts them."""
        self.require_room(view.nbytes)
        start, view = self.end, view.cast("B") if view.nbytes else view
        try:
            if view.nbytes < SMALLEST:
                self.stream.append(view)
                return start
            step = row_bytes if row_bytes >= SMALLEST else view.nbytes
            for at in range(0, view.nbytes, step):
                self.stream.append_apart(view[at : at + step])
        except OSError as error:
            raise WriteFailed(error) from None
        return start

    def require_room(self, size: int) -> None:
        if self.end + size + self.reserved > self.most_bytes:
            raise Refused(f"it is too large: saved variables may take {self.most_bytes:,} bytes in all")

    def go_back(self, end: int, reserved: int) -> None:
        self.reserved = reserved
        self.stream.go_back(end)

    def finish(self, index: dict[str, Any]) -> None:
        data = json.dumps(index, separators=(",", ":")).encode()
        header = HEADER.pack(MAGIC, FORMAT, self.end, len(data))
        if self.end >= FULL_FRAME:
            self.stream.cut()
        self.stream.append(memoryview(data))
        self.stream.finish(header)


class Reader:
    def __init__(self, path: str, on_progress: Callable[[], None]) -> None:
        self.progress = Progress(on_progress)
        try:
            with io.FileIO(path) as file:
                magic, version, *self.index_place = HEADER.unpack(file.read(HEADER.size))
                whole = [(os.path.basename(path), os.fstat(file.fileno()).st_size)]
            if magic != MAGIC:
                raise Unreadable("the file does not hold saved variables")
            if version > FORMAT:
                raise Unreadable(f"the variables are in format {version}, and this version reads {FORMAT}")
            self.source = PieceReader(path, whole if version == 1 else read_list(path))
        except OSError as error:
            raise Unreadable(f"the file of saved variables cannot be opened: {error.strerror}") from None
        except struct.error as error:
            raise Unreadable(f"the file of saved variables is damaged: {error}") from None

    def close(self) -> None:
        self.source.close()

    def index(self) -> dict[str, Any]:
        start, size = self.index_place
        if start + size != self.source.size:
            raise Unreadable("the file of saved variables is incomplete")
        try:
            data = bytearray(size)
            self.read_into(memoryview(data), start)
            return dict(json.loads(data))
        except (OSError, EOFError, ValueError, TypeError) as error:
            raise Unreadable(f"the file of saved variables is damaged: {error}") from None

    def read_into(self, view: memoryview, start: int) -> None:
        """Threads share a large buffer, since supplying and filling its pages is most of a load."""
        count = min(os.cpu_count() or 1, MOST_THREADS, view.nbytes // (STEP * STEPS_PER_THREAD))
        if count < 2:
            self.read_alone(view, start)
            return
        steps = iter(range(0, view.nbytes, STEP))
        unread = set(range(0, view.nbytes, STEP))

        def assist(working: _thread.LockType) -> None:
            try:
                with suppress(Exception), closing(self.source.twin()) as source:
                    for at in steps:
                        source.read(view[at : at + STEP], start + at)
                        unread.remove(at)
            finally:
                working.release()

        locks = []
        with suppress(RuntimeError):  # The session may have no room for a thread.
            for _ in range(count - 1):
                lock = _thread.allocate_lock()
                lock.acquire()
                _thread.start_new_thread(assist, (lock,))
                locks.append(lock)
        try:
            for at in steps:
                self.read_alone(view[at : at + STEP], start + at)
                unread.remove(at)
        finally:  # After an interrupt, no thread may write to a buffer that has been freed.
            list(steps)
            for lock in locks:
                lock.acquire()
        for at in unread:  # What failed in a thread fails again here.
            self.read_alone(view[at : at + STEP], start + at)

    def read_alone(self, view: memoryview, start: int) -> None:
        for at in range(0, view.nbytes, STEP):
            step = view[at : at + STEP]
            self.source.read(step, start + at)
            self.progress.add(step.nbytes)

    def stream(self, records: list[dict[str, Any]]) -> io.BufferedReader:
        return io.BufferedReader(Parts(self, (piece for record in records for piece in record["pieces"])))


class Parts(io.RawIOBase):
    """Reads the scattered parts of pickles as one stream."""

    def __init__(self, reader: Reader, parts: Iterable[Sequence[Any]]) -> None:
        self.reader = reader
        self.parts = (part for part in parts if part[1])
        self.head = b""
        self.start = self.left = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self.left:
            self.start, self.left, *head = next(self.parts, (0, 0))
            self.head = bytes.fromhex("".join(head))
        if self.head:
            given, self.head = self.head[: len(buffer)], self.head[len(buffer) :]
            buffer[: len(given)] = given
            return len(given)
        view = memoryview(buffer)[: self.left]
        self.reader.read_alone(view, self.start)  # The unpickler's buffer must not outlive an interrupt.
        self.start += view.nbytes
        self.left -= view.nbytes
        return view.nbytes
