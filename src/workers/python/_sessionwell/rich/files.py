"""Saves what was shown in the workdir's `figures/`."""

from __future__ import annotations

import os
from contextlib import suppress
from hashlib import sha256

from ..streams import warn


class Figures:
    def __init__(self, workdir: str, temp: str) -> None:
        self.workdir = workdir
        # By this list the session's diff tells these files from those that code saves under such names.
        self.list_path = os.path.join(temp, ".saved-figures")
        self.last_numbers: dict[str, int] = {}
        self.by_display: dict[tuple[str | None, str], str] = {}

    def begin_run(self) -> None:
        self.by_display.clear()

    def save(self, stem: str, extension: str, content: bytes, display_id: str | None) -> str | None:
        """Within a run a display with an id keeps its file, so an animation leaves only its last frame."""
        own = self.by_display.get((display_id, extension))
        while True:
            if not own:
                self.last_numbers[stem] = self.last_numbers.get(stem, 0) + 1
            path = own or f"figures/{stem}-{self.last_numbers[stem]}.{extension}"
            try:
                os.makedirs(os.path.join(self.workdir, "figures"), exist_ok=True)
                with open(os.path.join(self.workdir, path), "wb" if own else "xb") as file:
                    file.write(content)
            except OSError as error:
                if isinstance(error, FileExistsError) and error.filename.endswith(path):
                    continue
                warn(f"[picture not saved in figures/: {error.strerror}]\n")
                return None
            with suppress(OSError), open(self.list_path, "a", encoding="ascii") as saved:
                saved.write(f"{sha256(content).hexdigest()} {path}\n")
            if display_id:
                self.by_display[display_id, extension] = path
            return path
