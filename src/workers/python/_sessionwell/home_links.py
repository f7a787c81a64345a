"""Makes what is granted appear in the session's private `~`."""

from __future__ import annotations

import os
from contextlib import suppress


def link_into_home(links: dict[str, str]) -> None:
    for name, target in links.items():
        link(os.path.join(os.path.realpath(os.environ["HOME"]), name), target)


def link(path: str, target: str) -> None:
    """What code has put there stays. A folder that it made before the grant must not hide the real one."""
    if os.path.realpath(path) != path or path == os.path.realpath(target):
        return
    with suppress(OSError):
        os.rmdir(path)
    with suppress(OSError):
        if os.path.isdir(path):
            for name in os.listdir(target):
                link(os.path.join(path, name), os.path.join(target, name))
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
