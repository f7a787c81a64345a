"""Keeps confined code to the System V segments, semaphores and queues that it made, and removes them."""

from __future__ import annotations

import errno

from .kernel import NUMBERS, call, failure, libc
from .request import Request, as_int

IPC_PRIVATE, IPC_RMID, IPC_CREAT, IPC_EXCL = 0, 0, 0o1000, 0o2000


class Ipc:
    def __init__(self) -> None:
        # Each entry is a kind (shm, sem or msg) and an id. Ids count upwards, so one is not soon given again.
        self.made: set[tuple[str, int]] = set()

    def serve(self, request: Request) -> None:
        kind = request.name[:3]
        if request.name.endswith("get"):
            request.answer(self.get(kind, request.arguments[: 2 if kind == "msg" else 3]))
        elif (kind, as_int(request.arguments[0])) in self.made:
            request.proceed()
        else:
            raise failure(errno.EACCES)

    def get(self, kind: str, arguments: list[int]) -> int:
        *rest, flags = arguments
        if flags & IPC_CREAT or as_int(rest[0]) == IPC_PRIVATE:
            try:
                made = call(f"{kind}get", *rest, flags | IPC_EXCL)
                self.made.add((kind, made))
                return made
            except FileExistsError:
                if flags & IPC_EXCL:
                    raise
        found = call(f"{kind}get", *rest, flags & ~IPC_CREAT)
        if (kind, found) not in self.made:
            raise failure(errno.EACCES)
        return found

    def remove_all(self) -> None:
        for kind, number in self.made:
            # The call fails for an object that code removed itself.
            libc.syscall(NUMBERS[f"{kind}ctl"], number, IPC_RMID, 0, 0)
