"""Answers the calls that the filter hands over. A call that fails here fails for its caller."""

from __future__ import annotations

import _thread
import errno
import socket
from collections.abc import Callable

from . import processes
from .files import CALLS, Files
from .ipc import Ipc
from .landlock import Settings
from .ports import Ports
from .request import Request, as_int
from .seccomp import IPC_CALLS
from .sockets import Sockets


class Broker:
    def __init__(self, settings: Settings) -> None:
        self.ipc = Ipc()
        self.sockets = Sockets(settings)
        self.ports = Ports(settings)
        self.servers: dict[str, Callable[[Request], None]] = {
            **dict.fromkeys(CALLS, Files(settings).serve),
            **dict.fromkeys(IPC_CALLS.split(), self.ipc.serve),
            "socket": self.make_socket,
            "listen": Request.proceed,
            "bind": self.sockets.bind,
        }

    def make_socket(self, request: Request) -> None:
        (self.sockets if as_int(request.arguments[0]) == socket.AF_UNIX else self.ports).make(request)

    def serve_one(self, listener: int) -> None:
        try:
            request = Request(listener)
        except OSError:
            # The caller was interrupted or killed.
            return
        if request.name in ("bind", "connect", "listen") and self.ports.copy_of(request):
            attempt(self.ports.serve, request)
        elif request.name in ("bind", "connect") and self.sockets.is_for_kernel(request):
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
