"""Answers the calls that the filter hands over. A call that fails here fails for its caller."""

from __future__ import annotations

import _thread
import errno
from collections.abc import Callable

from . import processes
from .files import CALLS, Files
from .ipc import Ipc
from .landlock import Settings
from .request import Request
from .seccomp import IPC_CALLS
from .sockets import Sockets


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.ipc = Ipc()
        self.sockets = Sockets(settings)
        self.servers: dict[str, Callable[[Request], None]] = {
            **dict.fromkeys(CALLS, Files(settings).serve),
            **dict.fromkeys(IPC_CALLS.split(), self.ipc.serve),
            "socket": self.sockets.make,
            "bind": self.sockets.bind,
        }

    def serve_one(self, listener: int) -> None:
        try:
            request = Request(listener)
        except OSError:
            # The caller was interrupted or killed.
            return
        if request.name in ("bind", "connect") and self.sockets.is_for_kernel(request):
            attempt(Request.proceed, request)
        elif request.name != "connect":
            attempt(self.servers.get(request.name, processes.serve), request)
        else:
            try:
                # A connect waits while the listener's backlog is full, and other calls must not.
                _thread.start_new_thread(attempt, (self.sockets.connect, request))
            except RuntimeError:
                refuse(request, errno.EAGAIN)


def attempt(serve: Callable[[Request], None], request: Request) -> None:
    try:
        serve(request)
    except Exception as error:
        refuse(request, getattr(error, "errno", None) or errno.EINVAL)
    request.close()


def refuse(request: Request, number: int) -> None:
    request.close()
    try:
        request.answer(error=number)
    except OSError:
        # The caller is gone.
        return
