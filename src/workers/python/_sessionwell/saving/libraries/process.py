"""The settings of the process itself."""

from __future__ import annotations

import _thread
import gc
import os
import signal
import sys
import time
import warnings
from importlib import import_module
from io import TextIOWrapper
from typing import Any

from ..ambient import Ambient, time_zone
from ..scope import Call, Refused

locale: Any = import_module("_locale")


def set_time_zone(saved: tuple[object, ...]) -> None:
    """The environment is back by now, but a change to TZ counts only once `tzset` is called."""
    if saved != time_zone():
        time.tzset()
    if saved != time_zone():
        raise Refused(f"it was {saved[0]}, which TZ and this machine no longer give")


def set_locale(saved: str) -> None:
    if saved != locale.setlocale(locale.LC_ALL):
        locale.setlocale(locale.LC_ALL, saved)


def umask(_: Ambient) -> Call:
    mask = os.umask(0o077)
    os.umask(mask)
    return Call(os.umask, (mask,))


def interpreter(ambient: Ambient) -> Call:
    digits = getattr(sys, "get_int_max_str_digits", lambda: None)()
    return Call(set_interpreter, (ambient.is_collecting, gc.get_threshold(), sys.getswitchinterval(), digits))


def set_interpreter(
    is_collecting: bool, thresholds: tuple[int, ...], interval: float, digits: int | None
) -> None:
    (gc.enable if is_collecting else gc.disable)()
    gc.set_threshold(*thresholds)
    if interval != sys.getswitchinterval():
        sys.setswitchinterval(interval + 1e-7)  # Python cuts it to whole microseconds.
    if digits is not None and hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(digits)


def stack_size(_: Ambient) -> Call | None:
    size = _thread.stack_size()  # Asking also resets it.
    _thread.stack_size(size)
    return Call(_thread.stack_size, (size,)) if size else None


def encodings(_: Ambient) -> Call:
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr")}
    plain = {name: each for name, each in streams.items() if isinstance(each, TextIOWrapper)}
    return Call(set_encodings, ({name: (each.encoding, each.errors) for name, each in plain.items()},))


def set_encodings(saved: dict[str, tuple[str, str]]) -> None:
    for name, (encoding, errors) in saved.items():
        stream = getattr(sys, name)
        if isinstance(stream, TextIOWrapper) and (stream.encoding, stream.errors) != (encoding, errors):
            stream.reconfigure(encoding=encoding, errors=errors)


def socket_timeout(_: Ambient) -> Call | None:
    sockets = sys.modules.get("_socket")
    seconds = sockets and sockets.getdefaulttimeout()
    return None if sockets is None or seconds is None else Call(sockets.setdefaulttimeout, (seconds,))


def signal_handlers(ambient: Ambient) -> Call:
    def is_a_cells(handler: object) -> bool:
        home = str(getattr(handler, "__module__", ""))
        return (
            handler == signal.SIG_IGN
            or callable(handler)
            and not home.startswith(("_sessionwell", "asyncio"))
        )

    # Signals have other numbers on other systems. SIGINT is how a run is interrupted.
    names = {each.value: each.name for each in signal.Signals if each is not signal.SIGINT}
    handlers = ambient.signal_handlers.items()
    return Call(
        set_signal_handlers, ({names[at]: each for at, each in handlers if at in names and is_a_cells(each)},)
    )


def set_signal_handlers(handlers: dict[str, Any]) -> None:
    for name, handler in handlers.items():
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN if handler == signal.SIG_IGN else handler)


def set_warning_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()  # This also makes Python forget which warnings it has shown.
    warnings.filters[:] = filters  # type: ignore[index]


SETTINGS = {
    "the recursion limit": lambda _: Call(sys.setrecursionlimit, (sys.getrecursionlimit(),)),
    "the time zone": lambda ambient: Call(set_time_zone, (ambient.time_zone,)),
    "the locale": lambda _: Call(set_locale, (locale.setlocale(locale.LC_ALL),)),
    "the umask": umask,
    "the interpreter's settings": interpreter,
    "the stack size of threads": stack_size,
    "the encoding of the output": encodings,
    "the timeout of sockets": socket_timeout,
    "the signal handlers": signal_handlers,
    "the warning filters": lambda ambient: Call(set_warning_filters, (ambient.warning_filters,)),
}
ACCOUNTED_FOR = (
    *("warnings.filters", "warnings.onceregistry", "_warnings.filters", "_py_warnings.filters"),
    *("time.tzname", "time.timezone", "time.altzone", "time.daylight"),
)
