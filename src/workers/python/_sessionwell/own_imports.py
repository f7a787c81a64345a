"""Keeps the worker's own late imports working, whatever cells have done to the import system."""

from __future__ import annotations

import sys

INTERPRETERS_PATH = sys.path[1:]
USUAL_RECURSION_LIMIT = sys.getrecursionlimit()
# Tracebacks, magics, displays and saving import these modules, so a cell's own `json.py` must never stand in.
ALWAYS_STANDARD = {
    *("array", "ast", "collections", "contextlib", "copyreg", "enum", "functools", "heapq", "json"),
    *("keyword", "linecache", "mmap", "operator", "pickle", "pickletools", "re", "reprlib", "signal"),
    *("struct", "textwrap", "token", "tokenize", "traceback", "typing", "warnings", "weakref", "zlib"),
    "html",
}
if sys.version_info >= (3, 14):
    ALWAYS_STANDARD |= {"annotationlib", "codeop", "copy", "dataclasses", "dis", "inspect", "opcode"}


class OwnImports:
    """Wraps an import of the worker's, since cells may have changed `sys.path` or the recursion limit."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = [*INTERPRETERS_PATH, *self.path]
        self.recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(self.recursion_limit, USUAL_RECURSION_LIMIT))

    def __exit__(self, *_: object) -> None:
        sys.path = self.path
        sys.setrecursionlimit(self.recursion_limit)
