"""The packages that install_package has put in the workdir."""

from __future__ import annotations

import importlib
import os
import site
import sys
from os import access, stat  # Bound now, since a cell may mock them.

from .own_imports import OwnImports


def folder_in(workdir: str) -> str:
    return os.path.join(workdir, ".packages", "python")


def reopen_namespaces() -> None:
    """Older Pythons look for more parts of an imported namespace package only when sys.path changes."""
    for module in list(sys.modules.values()):
        # `getattr` would load a lazy module.
        path = vars(module).get("__path__") if type(module) is type(sys) else None
        if path is not None and type(path).__name__ == "_NamespacePath":
            path._last_parent_path = None


class Packages:
    def __init__(self, workdir: str) -> None:
        self.folder = folder_in(workdir)
        self.stamp: int | None = None
        self.read: set[tuple[str, int]] = set()

    def refresh(self) -> None:
        """Makes what was installed since the last call importable."""
        if not access(self.folder, os.F_OK):
            return
        try:
            stamp = stat(self.folder).st_ctime_ns
            if stamp == self.stamp:
                return
            self.stamp = stamp
            sys.path_importer_cache.pop(self.folder, None)
            with OwnImports():
                importlib.invalidate_caches()
            reopen_namespaces()
            for entry in sorted(os.scandir(self.folder), key=lambda entry: entry.name):
                version = (entry.name, entry.stat().st_mtime_ns) if entry.name.endswith(".pth") else None
                if version and version not in self.read:
                    self.read.add(version)
                    site.addpackage(self.folder, entry.name, None)
        except (OSError, ValueError):
            pass  # A folder that code has damaged: the import will say what is missing.


def how_to_install(can_install: bool) -> str:
    if can_install:
        return "Call install_package to add a package to a session. Its name can differ from the module's."
    return "Ask the person to install the package into the session's interpreter."
