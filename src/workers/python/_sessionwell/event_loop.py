"""The one event loop behind top-level `await`. Loaded on first use, since asyncio is slow to import."""

from __future__ import annotations

import asyncio
import inspect
from contextlib import suppress
from types import CodeType
from typing import Any


class EventLoop:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()

    def run(self, code: CodeType, namespace: dict[str, Any]) -> object:
        async def evaluate() -> object:
            value = eval(code, namespace)
            return await value if code.co_flags & inspect.CO_COROUTINE else value

        if self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(evaluate())
        try:
            return self.loop.run_until_complete(task)
        finally:
            # An interrupted cell must not wake up again during a later one.
            if task.cancel():
                with suppress(BaseException):
                    self.loop.run_until_complete(task)

    def run_until_readable(self, fd: int) -> None:
        """Lets background tasks carry on between runs."""
        if self.loop.is_closed():
            return
        self.loop.add_reader(fd, self.loop.stop)
        with suppress(BaseException):
            self.loop.run_forever()
        self.loop.remove_reader(fd)
