"""Runs cells and saves their variables, or loads them and runs checks. JSON in, JSON out."""

import json
import os
import resource
import signal
import sys

sys.dont_write_bytecode = True
sys.path[0] = os.path.join(os.path.dirname(__file__), "..", "..", "src", "workers", "python")

from _sessionwell import adapters, saving, worker  # noqa: E402
from _sessionwell.cells import Cells  # noqa: E402
from _sessionwell.display import Display  # noqa: E402
from _sessionwell.effects import Effects  # noqa: E402
from _sessionwell.saving.loader import load  # noqa: E402
from _sessionwell.saving.saver import save  # noqa: E402
from _sessionwell.stale import StaleModules  # noqa: E402
from _sessionwell.watching.watch import Watch  # noqa: E402


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def stall(*_):
    raise saving.Stalled


def main(job):
    workdir = os.getcwd()
    cells = Cells(vars(worker.fresh_main_module()))
    Display(workdir, workdir, [])
    adapters.install(cells)
    worker.set_import_path(workdir, None)
    effects, stale, watch = Effects(cells, workdir), StaleModules(None), Watch(cells.namespace)
    scope = saving.Scope(cells.namespace, cells, workdir, dict(os.environ), list(sys.path), stale, watch)
    stall.__module__ = saving.__name__  # Or a save would take it for a cell's handler.
    signal.signal(signal.SIGALRM, stall)
    options = {"skip": job.get("skip", {}), "on_step": lambda _: None}
    reply = {}
    for number, source in enumerate(job.get("cells", []), 1):
        effects.begin(source)
        cells.run(source, number)
        reads = effects.end(has_succeeded=True).get("reads", [])
        watch.after_run(number, effects.take_code(), reads)
    before = peak_bytes()
    try:
        if job["op"] == "save":
            most_bytes = job.get("mostBytes", 1 << 40)
            ambient = saving.prepare(scope)
            with watch.as_imported():
                reply = save(scope, ambient, job["path"], most_bytes=most_bytes, **options)
        else:
            reply = load(scope, job["path"], **options)
    except (saving.Unreadable, OSError) as error:
        reply["error"] = f"{type(error).__name__}: {error}"
    reply["growth"] = peak_bytes() - before
    reply["results"] = []
    for number, source in enumerate(job.get("checks", []), 1):
        try:
            reply["results"].append(repr(cells.run(source, number)))
        except Exception as error:
            reply["results"].append(f"{type(error).__name__}: {error}")
    print(json.dumps(reply), flush=True)
    os._exit(0)


main(json.load(sys.stdin))
