"""What a start needs of the standard library, without the modules around it that cost the most.

`signal`, `json`, `contextlib` and `traceback` bring in `re`, `enum` and `collections`. Together they double
the time to a first result and the memory of an idle session, so each is imported only when it is needed.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    import signal
    from contextlib import suppress
    from weakref import ref
else:
    import _ast as ast
    import _signal as signal
    from _weakref import ref

    class suppress:
        def __init__(self, *kinds: type) -> None:
            self.kinds = kinds

        def __enter__(self) -> None:
            pass

        def __exit__(self, kind: type | None, *_: object) -> bool:
            return kind is not None and issubclass(kind, self.kinds)


__all__ = ["ALWAYS_STANDARD", "INTERPRETERS_PATH", "OwnImports", "ast", "ref", "signal", "suppress"]

INTERPRETERS_PATH = sys.path[1:]
USUAL_RECURSION_LIMIT = sys.getrecursionlimit()
# What tracebacks, magics and saving import. A cell that got its own `json.py` would leave us that one.
ALWAYS_STANDARD = {
    *("array", "ast", "collections", "contextlib", "copyreg", "enum", "functools", "heapq", "json"),
    *("keyword", "linecache", "mmap", "operator", "pickle", "pickletools", "re", "reprlib", "signal"),
    *("struct", "textwrap", "token", "tokenize", "traceback", "typing", "warnings", "weakref", "zlib"),
}
if sys.version_info >= (3, 14):
    ALWAYS_STANDARD |= {"annotationlib", "codeop", "copy", "dataclasses", "dis", "inspect", "opcode"}


class OwnImports:
    """For an import of ours after cells, which may have changed `sys.path` or left little room to recurse."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = [*INTERPRETERS_PATH, *self.path]
        self.recursion_limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(self.recursion_limit, USUAL_RECURSION_LIMIT))

    def __exit__(self, *_: object) -> None:
        sys.path = self.path
        sys.setrecursionlimit(self.recursion_limit)
