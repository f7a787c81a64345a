"""Runs a JSON list of cells through the worker's rewriting, with a log in place of the shell."""

import json
import signal
import sys
from contextlib import suppress
from importlib import import_module

MOST_CPU_SECONDS = 4

sys.path.insert(0, sys.argv[1])
magics = import_module("_sessionwell.magics")
shell_lines = import_module("_sessionwell.shell_lines")


def give_up(*_):
    raise TimeoutError


def outcome_of(source):
    logged = []

    def shell(command, capture=False):
        shell_lines.expand(command, {"a": 1})
        logged.append(command)

    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
    try:
        code = compile(magics.parse(source, "<cell>")[0], "<cell>", "exec")
        scope = {"log": logged.append, "help": lambda _: logged.append("help")}
        with suppress(NameError, TypeError, AttributeError):
            exec(code, {**scope, **dict.fromkeys(shell_lines.HELPERS, shell)})
    except Exception as error:
        return type(error).__name__
    return logged


signal.signal(signal.SIGVTALRM, give_up)
json.dump([outcome_of(source) for source in json.loads(sys.stdin.buffer.read())], sys.stdout)
