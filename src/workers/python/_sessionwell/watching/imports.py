"""Calls back around each outermost import, since what an import changes is no cell's doing."""

from __future__ import annotations

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def around_imports(before: Callable[[str], None], after: Callable[[str], None]) -> None:
    machinery: Any = sys.modules["_frozen_importlib"]
    main, is_inside = get_ident(), False

    def watched(load: Any) -> Any:
        def load_and_tell(spec: Any, *module: object) -> object:
            nonlocal is_inside
            if is_inside or get_ident() != main:
                return load(spec, *module)
            is_inside = True
            try:
                before(spec.name)
                try:
                    return load(spec, *module)
                finally:
                    after(spec.name)
            finally:
                is_inside = False

        # Under this name, tracebacks and warnings pass over the frame as they do the import system's own.
        load_and_tell.__code__ = load_and_tell.__code__.replace(co_filename=load.__code__.co_filename)
        return load_and_tell

    machinery._load_unlocked = watched(machinery._load_unlocked)
    machinery._exec = watched(machinery._exec)  # `importlib.reload` calls this one.
