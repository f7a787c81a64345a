"""Finds the service behind a failed connection, which Python's own messages leave out."""

from __future__ import annotations

import errno
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType

UNREACHABLE = {errno.ENETUNREACH, errno.EHOSTUNREACH, errno.ECONNREFUSED, errno.EADDRNOTAVAIL, errno.EACCES}
MOST_CAUSES = 20


def unreached_by(error: BaseException) -> str | None:
    chain = [error]
    while len(chain) < MOST_CAUSES and (cause := chain[-1].__cause__ or chain[-1].__context__):
        chain.append(cause)
    for cause in filter(is_connection_failure, reversed(chain)):
        for frame in reversed(frames_of(cause)):
            if endpoint := endpoint_among(dict(frame.f_locals)):
                return endpoint
    return None


def frames_of(error: BaseException) -> list[FrameType]:
    frames, step = [], error.__traceback__
    while step:
        frames.append(step.tb_frame)
        step = step.tb_next
    return frames


def is_connection_failure(error: BaseException) -> bool:
    socket = sys.modules.get("socket")
    if socket is None or not isinstance(error, OSError) or error.filename is not None:
        return False
    return error.errno in UNREACHABLE or isinstance(error, getattr(socket, "gaierror", ()))


def endpoint_among(names: dict[str, object]) -> str | None:
    pairs = [
        (names.get("host"), names.get("port")),
        (names.get("HOST"), names.get("PORT")),
        names.get("address"),
    ]
    for pair in pairs:
        if type(pair) is tuple and len(pair) >= 2 and type(pair[0]) is str and type(pair[1]) in (int, str):
            return f"[{pair[0]}]:{pair[1]}" if ":" in pair[0] else f"{pair[0]}:{pair[1]}"
    return None
