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


__all__ = ["OwnImports", "ast", "ref", "signal", "suppress"]

INTERPRETERS_PATH = sys.path[1:]


class OwnImports:
    """For an import of ours after cells, which may have emptied `sys.path` or put a `re.py` first."""

    def __enter__(self) -> None:
        self.path = sys.path
        sys.path = [*INTERPRETERS_PATH, *self.path]

    def __exit__(self, *_: object) -> None:
        sys.path = self.path
