"""Asks a value for its rich forms. A method that fails or hangs costs only its own form."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from signal import ITIMER_REAL, SIG_DFL, SIGALRM, getitimer, getsignal, setitimer, signal

from ..display import REPR_METHODS, text_of
from ..streams import warn
from . import charts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..display import Bundle

SECONDS_FOR_TEXT = 3  # @limit richTextSeconds
SECONDS_FOR_OTHERS = 15  # @limit richFormSeconds
LONGEST_COMPLAINT = 500
FAILED = object()
ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>$)")
# What Python, or IPython's classes, say of a value that has no text of its own.
NO_TEXT = re.compile(r"<[\w.<> ]+ object( at 0x[0-9a-fA-F]+)?>|<[\w.<>]+ at 0x[0-9a-fA-F]+>|")


class TooSlow(BaseException):
    """This is no `Exception`, so that the method's own handlers let it pass."""


def bundle_of(value: Any) -> tuple[Bundle, Bundle] | None:
    """Returns None for a value that has shown itself."""
    kind = type(value)
    if make := charts.maker_for(value):
        chart = attempt("chart", lambda: make(value))
        return ({"text/plain": f"<{kind.__name__}>"} if chart is FAILED else chart), {}
    shows_itself = hasattr(kind, "_ipython_display_")
    if shows_itself and attempt("_ipython_display_", partial(call, value, "_ipython_display_")) is not FAILED:
        return None
    data: Bundle = {}
    metadata: Bundle = {}
    if hasattr(kind, "_repr_mimebundle_"):
        given, about = with_metadata(attempt("_repr_mimebundle_", lambda: ask(value)))
        if isinstance(given, dict):
            data.update(given)
            metadata.update(about)
    if not isinstance(data.get("text/plain"), str):
        # IPython's `Pretty` keeps its text out of its repr.
        is_pretty = (kind.__module__, kind.__name__) == ("IPython.core.display", "Pretty")
        data["text/plain"] = str(value.data) if is_pretty else text_of(value)
    for mime, method in REPR_METHODS.items():
        if mime in data or not hasattr(kind, method) or (mime == "image/jpeg" and "image/png" in data):
            continue
        is_picture = mime.startswith("image/")
        seconds = SECONDS_FOR_TEXT if mime.startswith("text/") else SECONDS_FOR_OTHERS
        form, about = with_metadata(
            attempt("picture" if is_picture else method, partial(call, value, method), seconds)
        )
        if form is not None and form is not FAILED:
            data[mime] = form
            if about:
                metadata[mime] = about
    if len(data) > 1:
        data["text/plain"] = ADDRESS.sub("", data["text/plain"])
    return data, metadata


def call(value: object, name: str, **options: object) -> object:
    method = getattr(value, name, None)  # A property, or None, can turn a method off.
    return method(**options) if callable(method) else FAILED


def ask(value: object) -> object:
    try:
        return call(value, "_repr_mimebundle_", include=None, exclude=None)
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        return call(value, "_repr_mimebundle_")


def with_metadata(answer: Any) -> tuple[Any, Bundle]:
    if isinstance(answer, tuple) and len(answer) == 2:
        return answer[0], answer[1] if isinstance(answer[1], dict) else {}
    return answer, {}


def attempt(what: str, method: Callable[[], Any], seconds: float = SECONDS_FOR_OTHERS) -> Any:
    try:
        with time_limit(seconds):
            return method()
    except NotImplementedError:
        return FAILED
    except TooSlow:
        why = f"it took over {seconds} s"
    except (Exception, SystemExit) as error:
        why = f"{type(error).__name__}: {error}"[:LONGEST_COMPLAINT]
    warn(f"[{what} not {'shown' if what.startswith('_') else 'drawn'}: {why}]\n")
    return FAILED


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise TooSlow

    # Code that uses the alarm keeps it, and only the main thread gets signals.
    is_limited = getsignal(SIGALRM) == SIG_DFL and not getitimer(ITIMER_REAL)[0]
    try:
        if is_limited:
            signal(SIGALRM, give_up)
    except ValueError:
        is_limited = False
    try:
        if is_limited:
            setitimer(ITIMER_REAL, seconds, 1)
        yield
    finally:
        if is_limited:
            setitimer(ITIMER_REAL, 0)
            signal(SIGALRM, SIG_DFL)
