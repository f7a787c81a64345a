"""The one event loop behind top-level `await`. Loaded on first use, since asyncio is slow to import."""

from __future__ import annotations

import asyncio
import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from types import CodeType
from typing import Any

from .failures import UsageError


class EventLoop:
    def __init__(self) -> None:
        # Earlier cells may have tied futures, and on Python 3.9 queues and locks, to the current loop.
        self.loop = current_loop() or asyncio.new_event_loop()

    def make_current(self) -> None:
        if self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def restore_if_missing(self) -> None:
        """`asyncio.run` leaves the thread with no loop, which would break later cells for good."""
        if current_loop() is None:
            self.make_current()

    def run(self, codes: list[CodeType], namespace: dict[str, Any], local: Any) -> object:
        """Runs a cell's parts as one task, so that other tasks get a turn only at an `await`."""
        if asyncio._get_running_loop() is not None:  # A magic's code, in a cell that awaits.
            if any(code.co_flags & inspect.CO_COROUTINE for code in codes):
                raise UsageError(
                    "A magic cannot await in a cell that awaits too. Start the cell with %%time."
                )
            return [eval(code, namespace, local) for code in codes][-1]
        failures: list[BaseException] = []
        context: dict[ContextVar[Any], Any] = {}

        async def evaluate() -> object:
            value = None
            try:
                for code in codes:
                    value = eval(code, namespace, local)
                    if code.co_flags & inspect.CO_COROUTINE:
                        value = await value
            except BaseException as error:
                failures.append(error)  # asyncio would log a SystemExit or an interrupt a second time.
            context.update(copy_context())
            return value

        self.make_current()
        task = self.loop.create_task(evaluate())
        try:
            value = self.loop.run_until_complete(task)
        except BaseException as error:
            # An interrupted cell must not wake up again during a later one.
            task.cancel()
            with suppress(BaseException):
                self.loop.run_until_complete(task)
            if failures and isinstance(error, KeyboardInterrupt):
                error.__traceback__ = failures[0].__traceback__  # Where the cell was waiting.
            failures[:] = [error]
        # A task has a copy of the context, where numpy and decimal also keep their settings.
        for variable, setting in context.items():
            variable.set(setting)
        if failures:
            raise failures.pop()
        return value

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Frees the thread for another loop, as `asyncio.run` in a cell that awaits needs."""
        task = asyncio.current_task() if asyncio._get_running_loop() is self.loop else None
        if task is None:
            yield
            return
        asyncio._leave_task(self.loop, task)
        asyncio._set_running_loop(None)
        try:
            yield
        finally:
            asyncio.set_event_loop(self.loop)
            asyncio._set_running_loop(self.loop)
            asyncio._enter_task(self.loop, task)

    def has_work(self) -> bool:
        """Whether a task or a timer may run between cells."""
        return bool(asyncio.all_tasks(self.loop) or getattr(self.loop, "_scheduled", None))

    def run_until_readable(self, fds: list[int], seconds: float | None = None) -> None:
        """Lets background tasks carry on between runs."""
        if self.loop.is_closed():
            return
        for fd in fds:
            self.loop.add_reader(fd, self.loop.stop)
        timer = None if seconds is None else self.loop.call_later(seconds, self.loop.stop)
        with suppress(BaseException):
            self.loop.run_forever()
        if timer:
            timer.cancel()
        for fd in fds:
            self.loop.remove_reader(fd)


def current_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loop = asyncio.get_event_loop()
        return None if loop.is_closed() or loop.is_running() else loop
    return None
