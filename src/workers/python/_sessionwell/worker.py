"""The Python worker: answers one JSON request a line, for as long as the session lives."""

from __future__ import annotations

import builtins
import os
import signal
import sys
import types
from os import getpid  # Bound now: a cell that mocks it must not pass for a forked child.

from . import adapters, failures, notebook_builtins, packages, streams, variables
from .cells import Cells
from .channel import LineReader, decode_request, wait_until_readable
from .display import Display, display
from .editables import choose_packages
from .effects import Effects
from .environment import import_roots, name_views_interpreter, take_grant
from .interrupts import Interrupts
from .limits import MemoryLimit
from .outbox import outbox
from .own_imports import OwnImports
from .stale import StaleModules
from .watching import Watching

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .linked_files import LinkedFiles
    from .protocol import (
        CellRequest,
        Channel,
        Config,
        DescribeReply,
        ImportedReply,
        ImportedRequest,
        LoadRequest,
        RunReply,
        SaveRequest,
        TransferReply,
        TransferRequest,
    )
    from .transfers import Transfers


class Worker:
    def __init__(self, config: Config, programs: dict[str, list[str]], channel: Channel) -> None:
        requests, replies, receipts = channel
        outbox.open(replies, receipts)
        self.pid = getpid()
        self.workdir: str = config["workdir"]
        self.requests = LineReader(requests)
        self.namespace = fresh_main_module().__dict__
        self.interrupts = Interrupts(self.requests.has_input)
        self.memory = MemoryLimit(config["memoryBytes"])
        self.streams = streams.Streams()
        streams.keep_order(sys.stderr.buffer, sys.stdout.buffer, outbox.wait_for_launcher)
        self.display = Display(self.workdir, os.environ["TMPDIR"], programs["shrinkPng"])
        self.cells = Cells(self.namespace)
        self.effects = Effects(self.cells, self.workdir)
        self.watching = Watching(self.namespace)
        self.made_linked_files: LinkedFiles | None = None
        self.made_transfers: Transfers | None = None
        adapters.install(self.cells)
        vars(builtins).update(
            display=display,
            # `__file__` is in builtins, so that multiprocessing does not take it for a script to run again.
            __file__=os.path.join(self.workdir, "cell.py"),
        )
        set_import_path(self.workdir, config["project"])
        name_views_interpreter()
        self.packages = packages.Packages(self.workdir)
        self.stale = StaleModules(config["project"])
        notebook_builtins.install(self.cells, self.stale, self.workdir)
        self.initial_environ = dict(os.environ)
        self.initial_path = list(sys.path)

    def serve(self) -> None:
        while True:
            if self.cells.loop and not self.requests.has_input():
                self.cells.loop.run_until_readable([self.requests.fd])
            line = self.requests.read_line()
            if line is None:
                return
            request = decode_request(line)
            if request["op"] == "run":
                reply = self.run(request)
                outbox.reply(request, reply)
                self.watching.after_run(
                    request["cell"], self.effects.take_code(), reply["effects"].get("reads", [])
                )
            elif request["op"] == "describe" and "rowsOf" in request:
                outbox.reply(request, {"rows": variables.first_rows(self.namespace.get(request["rowsOf"]))})
            elif request["op"] == "describe":
                outbox.reply(request, self.describe())
            elif request["op"] == "imported":
                outbox.reply(request, self.imported(request))
            elif request["op"] == "save":
                outbox.reply(request, self.save(request))
            elif request["op"] == "load":
                outbox.reply(request, self.load(request))
            elif request["op"] == "grant":
                take_grant(request)
                self.initial_environ.update(request["variables"])
                # Python remembers which folders of the import path were missing.
                for path in [path for path, finder in sys.path_importer_cache.items() if finder is None]:
                    del sys.path_importer_cache[path]

    def wait(self, fds: list[int], seconds: float) -> None:
        if self.cells.loop and not self.cells.loop.loop.is_closed():
            self.cells.loop.run_until_readable(fds, seconds)
        else:
            wait_until_readable(fds, seconds)

    def run(self, request: CellRequest) -> RunReply:
        reply: RunReply = {"exitCode": 0}

        def run_cell() -> None:
            self.packages.refresh()
            value = self.cells.run(request["code"], request["cell"])
            if value is not None:
                self.display.show_result(value)

        def execute() -> None:
            self.memory.apply(request.get("memoryBytes"), run_cell)

        if (links := request.get("viewLinks")) and "SESSION_REAL_PROJECT" in self.initial_environ:
            self.linked_files.writable = links["writable"]
        self.streams.begin(request.get("stdin"))
        refresh_import_cache(self.workdir)
        self.stale.begin_run()
        self.effects.begin(request["code"])
        if not self.effects.is_arithmetic:
            self.watching.before_run()
        self.display.begin_run()
        self.take_step(execute, request, reply, is_first=True)
        if "matplotlib.pyplot" in sys.modules:
            self.take_step(self.display.show_open_figures, request, reply, is_first=False)
        self.display.end_run()
        reply["effects"] = self.effects.end(has_succeeded=reply["exitCode"] == 0)
        reply["staleModules"] = self.stale.paths()
        return reply

    def take_step(
        self, step: Callable[[], None], request: CellRequest, reply: RunReply, is_first: bool
    ) -> None:
        try:
            self.interrupts.allow_during(step, is_first_step=is_first)
        except BaseException as error:
            reply.update(failures.report(error, request["canInstall"]))
        streams.flush()
        if getpid() != self.pid:
            os._exit(reply["exitCode"])  # A child of os.fork() has reached the cell's end.

    def describe(self) -> DescribeReply:
        try:
            loop = self.cells.loop
            has_timer = signal.getitimer(signal.ITIMER_REAL)[0] > 0
            goes_on = len(sys._current_frames()) > 1 or has_timer or (loop is not None and loop.has_work())
            return {**variables.describe(self.namespace), "goesOn": goes_on}
        except Exception:
            return {}

    def imported(self, request: ImportedRequest) -> ImportedReply:
        return {"imported": [name for name in request["modules"] if name in sys.modules]}

    def save(self, request: SaveRequest) -> TransferReply:
        def save_to(path: str) -> TransferReply:
            if request["inChild"]:
                return self.transfers.save_in_child(request, path)
            return self.interrupts.allow_during(lambda: self.transfers.save_here(request, path))

        return self.transfer(request, save_to)

    def load(self, request: LoadRequest) -> TransferReply:
        def tell_step(name: str) -> None:
            outbox.reply(request, {"step": name})

        def load_from(path: str) -> TransferReply:
            self.packages.refresh()
            self.effects.forget()
            return self.interrupts.allow_during(lambda: self.transfers.load(request, path, tell_step))

        return self.transfer(request, lambda path: self.memory.apply(None, lambda: load_from(path)))

    def transfer(self, request: TransferRequest, work: Callable[[str], TransferReply]) -> TransferReply:
        try:
            return work(os.path.join(self.initial_environ["TMPDIR"], request["file"]))
        except KeyboardInterrupt:
            return {"failure": "abandoned"}
        except BaseException as error:
            return {"failure": "failed", "detail": f"{type(error).__name__}: {error}"}

    @property
    def linked_files(self) -> LinkedFiles:
        """Its audit hook can never be removed, so only a session whose view has such links pays for one."""
        if self.made_linked_files is None:
            with OwnImports():
                from .linked_files import LinkedFiles
            self.made_linked_files = LinkedFiles(self.workdir, self.initial_environ["SESSION_REAL_PROJECT"])
        return self.made_linked_files

    @property
    def transfers(self) -> Transfers:
        """The code for saving is imported on first use, since no first result needs it."""
        if self.made_transfers is None:
            with OwnImports():
                from .saving import Scope
                from .transfers import Transfers
            scope = Scope(
                self.namespace,
                self.cells,
                self.workdir,
                self.initial_environ,
                self.initial_path,
                self.stale,
                self.watching.watch(),
            )
            self.made_transfers = Transfers(scope, self.requests, self.wait)
        return self.made_transfers


def fresh_main_module() -> types.ModuleType:
    """Cells live in a real `__main__`, which is where pickle looks for their classes."""
    module = types.ModuleType("__main__")
    vars(module)["__builtins__"] = builtins
    sys.modules["__main__"] = module
    sys.argv = [""]
    return module


def set_import_path(workdir: str, project: str | None) -> None:
    if project == workdir:
        choose_packages(os.environ["SESSION_REAL_PROJECT"], workdir)
    # Our folders go after the standard library, as in a notebook, so that a `random.py` breaks no import.
    interpreter = sys.path[1:]
    sites = [index for index, path in enumerate(interpreter) if path.endswith("-packages")]
    at = sites[0] if sites else len(interpreter)
    ours = [*dict.fromkeys(["", workdir, *import_roots(project), packages.folder_in(workdir)])]
    sys.path[:] = [*interpreter[:at], *ours, *interpreter[at:]]
    # Bytecode is matched by whole seconds, and would hide a quick edit to a module.
    sys.dont_write_bytecode = True


def refresh_import_cache(workdir: str) -> None:
    finder: Any = sys.path_importer_cache.get(workdir)
    if finder is not None:
        finder.invalidate_caches()


def main(config: Config, programs: dict[str, list[str]], channel: Channel) -> None:
    try:
        Worker(config, programs, channel).serve()
    except BaseException:
        sys.__excepthook__(*sys.exc_info())
