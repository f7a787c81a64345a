"""Joins the user namespace that bubblewrap made, in which we have every capability and code has none."""

from __future__ import annotations

import fcntl
import os

from .kernel import call

NS_GET_USERNS, NS_GET_PARENT = 0xB701, 0xB702


def become_owner_of(kind: str, wrapper: str, launcher: str) -> int:
    """Gives the launcher's namespace of that kind, which the caller may now enter."""
    namespace = os.open(f"/proc/{launcher}/ns/{kind}", os.O_RDONLY)
    owner = fcntl.ioctl(namespace, NS_GET_USERNS)
    # Code can move the launcher into namespaces of its own, where it could undo a mount. Those lie deeper.
    if not os.path.samestat(os.fstat(fcntl.ioctl(owner, NS_GET_PARENT)), os.stat(f"/proc/{wrapper}/ns/user")):
        raise PermissionError("the launcher has left the namespaces that bubblewrap made")
    call("setns", owner, 0)
    return namespace
