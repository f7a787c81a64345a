"""Lets SIGINT stop the user's code, and never the worker's own."""

from __future__ import annotations

from signal import SIGINT, signal  # Bound now, since a cell may mock it.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")


class Interrupts:
    def __init__(self, was_asked_to_stop: Callable[[], bool]) -> None:
        self.was_asked_to_stop = was_asked_to_stop
        self.allowed = False
        self.listen()

    def listen(self) -> None:
        signal(SIGINT, self.on_signal)

    def on_signal(self, *_: object) -> None:
        if self.allowed:
            raise KeyboardInterrupt

    def allow_during(self, work: Callable[[], T], *, is_first_step: bool = True) -> T:
        try:
            self.allowed = True
            if is_first_step and self.was_asked_to_stop():
                raise KeyboardInterrupt
            return work()
        finally:
            self.allowed = False
            self.listen()  # The code may have put in a handler of its own.
