"""Gives a worker an interpreter of its own, in the state that a fork of the launcher would have.

macOS's frameworks may crash in a process that was forked without `exec`. urllib's search for proxies,
Accelerate and Metal all use them.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module

from . import environment
from .channel import decode, encode
from .editables import lead_into_view

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Channel, Config, WorkerStart

START = "import sys; sys.path[0] = sys.argv[1]; from _sessionwell.fresh_start import main; main()"
# Granted values are among what is handed over, and other users can read a command line.
HANDED_OVER = "SESSION_WORKER_START"
# The launcher imports this before it changes its environment, which would give a Python other paths.
FIRST_ENVIRONMENT = dict(os.environ)


def replace_process(how: WorkerStart, config: Config, channel: Channel) -> None:
    for fd in channel:
        os.set_inheritable(fd, True)
    state = encode({"how": how, "config": config, "channel": channel, "environ": dict(os.environ)})
    command = [sys.executable, "-u", "-c", START, environment.RUNTIME]
    os.execve(sys.executable, command, {**FIRST_ENVIRONMENT, HANDED_OVER: os.fsdecode(state)})


def main() -> None:
    state = decode(os.fsencode(os.environ[HANDED_OVER]))
    how, config, channel = state["how"], state["config"], tuple(state["channel"])
    for fd in channel:
        os.set_inheritable(fd, False)
    os.environ.clear()
    os.environ.update(state["environ"])
    if config["project"] == config["workdir"]:
        lead_into_view(os.environ["SESSION_REAL_PROJECT"], config["workdir"])
    try:
        import_module(f".{how['module']}", __package__).main(config, how.get("programs", {}), channel)
    finally:
        os._exit(1)
