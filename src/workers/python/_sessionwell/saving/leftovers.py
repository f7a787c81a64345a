"""What finished work leaves in variables. Pickle refuses these, which would keep a session awake."""

from __future__ import annotations

import gc
import io
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import instances
from .natives import closed_buffer
from .scope import Recipe, Refused, then

DIALECT = (
    *("delimiter", "doublequote", "escapechar", "lineterminator"),
    *("quotechar", "quoting", "skipinitialspace", "strict"),
)


def chooser_for(kind: type) -> Callable[[Any], Recipe | None] | None:
    # Types are looked up by name, since several of them cannot be imported.
    return BY_NAME.get(f"{kind.__module__}.{kind.__name__}")


def with_attributes(value: object, fill: Callable[[Any, Any], None], **changes: object) -> Recipe:
    return then(instances.new_instance, (type(value), object, (), {}), fill, {**vars(value), **changes})


def generator_recipe(generator: Any) -> Recipe:
    if generator.gi_frame is not None:
        raise Refused("a generator cannot be saved")
    return spent_generator, ()


def spent_generator() -> object:
    generator = (each for each in range(0))
    generator.close()
    return generator


def csv_recipe(table: Any) -> Recipe:
    """A csv reader shows its file only to the garbage collector, and a writer holds just `write`."""
    parts = [getattr(part, "__self__", part) for part in gc.get_referents(table) if type(part) is not type]
    files = [part for part in parts if isinstance(part, io.IOBase)]
    if not files or not files[0].closed:
        raise Refused("a csv reader or writer that is still in use cannot be saved")
    options = {name: getattr(table.dialect, name) for name in DIALECT}
    return closed_csv, (getattr(table, "line_num", None), options)


def closed_csv(lines: int | None, options: dict[str, Any]) -> object:
    csv = import_module("csv")
    if lines is None:
        return csv.writer(closed_buffer(io.StringIO), **options)
    with io.StringIO("\n" * lines) as file:
        reader = csv.reader(file, **options)
        for _ in reader:  # Reading is the only way to set `line_num`.
            pass
    return reader


def executor_recipe(executor: Any) -> Recipe | None:
    if not executor._shutdown:
        return None
    return with_attributes(executor, set_up_executor, _work_queue=None)


def set_up_executor(executor: Any, state: dict[str, object]) -> None:
    vars(executor).update(state, _work_queue=import_module("queue").SimpleQueue())


def pool_recipe(pool: Any) -> Recipe:
    if pool._state == "RUN" or pool._cache:
        raise Refused("a pool that is still in use cannot be saved")
    return ended_pool, (type(pool), pool._state, pool._processes)


def ended_pool(kind: type, state: str, processes: int) -> object:
    pool: Any = object.__new__(kind)
    idle = import_module("threading").Thread()
    idle.start()
    idle.join()
    helpers = dict.fromkeys(("_worker_handler", "_task_handler", "_result_handler"), idle)
    vars(pool).update(helpers, _state=state, _processes=processes, _pool=[], _cache={}, _terminate=tuple)
    return pool


def process_recipe(process: Any) -> Recipe:
    """An ended process is saved without its key and its pipes, which are of no more use."""
    child = process._popen
    if child is not None and child.returncode is None:
        raise Refused("a running process cannot be saved")
    if child is None and not process._closed:
        raise Refused("a process that has not been started cannot be saved")
    config = {name: value for name, value in process._config.items() if name != "authkey"}
    ended = child and EndedChild(child.pid, child.returncode)
    return with_attributes(process, adopt_process, _config=config, _popen=ended)


class EndedChild:
    def __init__(self, pid: int, returncode: int) -> None:
        self.pid = pid
        self.returncode = returncode

    def poll(self, _timeout: object = None) -> int:
        return self.returncode

    wait = terminate = kill = close = poll


def adopt_process(process: Any, state: dict[str, object]) -> None:
    vars(process).update(state, _parent_pid=os.getpid())  # Only a parent may query a process.


def future_recipe(future: Any) -> None:
    if not future._state.startswith(("FINISHED", "CANCELLED")):
        raise Refused("a future that is not done cannot be saved")


def gzip_recipe(file: Any) -> Recipe:
    if not file.closed:
        raise Refused("an open file cannot be saved")
    state = {name: value for name, value in vars(file).items() if name not in ("compress", "_buffer")}
    return closed_gzip, (type(file),), state


def closed_gzip(kind: Any) -> object:
    return kind.__new__(kind)


BY_NAME: dict[str, Callable[[Any], Recipe | None]] = {
    "builtins.generator": generator_recipe,
    "_csv.reader": csv_recipe,
    "_csv.writer": csv_recipe,
    "concurrent.futures.thread.ThreadPoolExecutor": executor_recipe,
    "_struct.Struct": lambda layout: (type(layout), (layout.format,)),
    "gzip.GzipFile": gzip_recipe,
    "multiprocessing.pool.Pool": pool_recipe,
    "multiprocessing.pool.ThreadPool": pool_recipe,
    "concurrent.futures._base.Future": future_recipe,
    **{
        f"multiprocessing.context.{way}Process": process_recipe for way in ("", "Fork", "Spawn", "ForkServer")
    },
}
