"""Reads what cannot be read without disturbing it, such as a cursor's rows, from a copy of the process."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from ..own_imports import OwnImports
from .scope import Loading, Refused, Saving, reason_for

MOST_UNREAD_ROWS = 100_000  # @limit unreadRows
SECONDS_PER_LOOK = 0.5
LEAST_BUSY_SECONDS = 0.005


def read_aside(saving: Saving, subject: object, read: Callable[[], Any]) -> Any:
    """`read` runs once for each subject in a save, never in the worker itself, and returns plain data."""
    known, key = saving.ambient.memory, ("aside", id(subject))
    if key not in known:
        known[key] = subject, in_a_fork(read) if os.getpid() == saving.ambient.pid else attempt(read)
    failure, result = known[key][1]
    if failure:
        raise Refused(failure)
    return result


def attempt(read: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "", read()
    except Exception as error:
        return reason_for(error), None


def in_a_fork(read: Callable[[], Any]) -> Any:
    from_child, to_parent = os.pipe()
    with open(from_child, "rb") as answers:
        with open(to_parent, "wb") as answer:
            if not (pid := os.fork()):
                try:
                    answers.close()
                    pickle.dump(attempt(read), answer, 5)
                    answer.flush()
                finally:
                    os._exit(0)
        try:
            return pickle.load(answers)
        except EOFError:
            return "reading it crashed a copy of the interpreter", None
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


@contextmanager
def scratch_file(temp: str, on_progress: Callable[[], None]) -> Iterator[str]:
    """A path for a library that writes only to files. While it computes, the copy has not stalled."""
    with OwnImports():
        remove_folder = import_module("shutil").rmtree
    folder = os.path.join(temp, ".sessionwell-scratch")
    remove_folder(folder, ignore_errors=True)  # An abandoned save leaves its file.
    os.makedirs(folder, 0o700)
    path, is_over = os.path.join(folder, os.urandom(8).hex()), threading.Event()

    def watch() -> None:
        used = time.process_time()
        while not is_over.wait(SECONDS_PER_LOOK):
            if time.process_time() - used > LEAST_BUSY_SECONDS:
                on_progress()
            used = time.process_time()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield path
    finally:
        is_over.set()
        watcher.join()
        remove_folder(folder, ignore_errors=True)


def contents_of(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


@contextmanager
def as_a_file(contents: bytes) -> Iterator[str]:
    with scratch_file(Loading.temp, Loading.on_progress) as path:
        with open(path, "wb") as file:
            file.write(contents)
        yield path
