"""Tells whether a cell that failed had run out of memory."""

from __future__ import annotations

import re
from contextlib import suppress

from .. import processes
from ..limits import NEARLY_FULL

FASTEST_BYTES_PER_SECOND = 2e9
SHORTEST_PAUSE = 0.02


class MemoryGauge:
    """Samples, because a child's peak is told only to its parent, and bash does not pass it on."""

    def __init__(self, session_bytes: int | None) -> None:
        self.session_bytes = session_bytes
        self.was_full = False
        self.pause = None
        if session_bytes:
            self.pause = max(SHORTEST_PAUSE, (1 - NEARLY_FULL) * session_bytes / FASTEST_BYTES_PER_SECOND)

    def note(self, peak_bytes: int) -> None:
        if self.session_bytes and peak_bytes > NEARLY_FULL * self.session_bytes:
            self.was_full = True

    def sample(self, shell: int, since: processes.Moment) -> None:
        for pid in processes.descendants(shell, since):
            with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
                for kilobytes in re.findall(rb"VmHWM:\s*(\d+)", status.read()):
                    self.note(int(kilobytes) * 1024)
