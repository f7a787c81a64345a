"""Runs a JSON list of cells through the rewriting, with a log in place of the shell and the magics."""

import json
import signal
import sys
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

MOST_CPU_SECONDS = 4

sys.path.insert(0, sys.argv[1])
syntax = import_module("_sessionwell.magics.syntax")
Call = import_module("_sessionwell.magics.call").Call
UsageError = import_module("_sessionwell.failures").UsageError
SHELL = SimpleNamespace(cells=import_module("_sessionwell.cells").Cells({}))
read_command = import_module("_installs.commands").read_command


def read_arguments(line):
    call = Call(SHELL, "magic", line, None, sys._getframe(2))
    call.expanded()
    with suppress(UsageError):
        call.options("n= q out=")
    with suppress(UsageError):
        for program in ("pip", "npm", "conda"):
            read_command(program, ["install", *call.words()])


def give_up(*_):
    raise TimeoutError


def outcome_of(source):
    logged = []

    def shell(command, capture=False):
        read_arguments(command)
        logged.append(command)

    def magic(name, line, *body):
        read_arguments(line)
        logged.append([name, line, *body])
        return 1, [2]

    signal.setitimer(signal.ITIMER_VIRTUAL, MOST_CPU_SECONDS)
    try:
        code = compile(syntax.parse(source, "<cell>")[0], "<cell>", "exec")
        scope = {"log": logged.append, "a": 1}
        with suppress(NameError, TypeError, AttributeError):
            exec(code, {**scope, "__shell__": shell, "__magic__": magic, "__cell_magic__": magic})
    except Exception as error:
        return type(error).__name__
    return logged


signal.signal(signal.SIGVTALRM, give_up)
json.dump([outcome_of(source) for source in json.loads(sys.stdin.buffer.read())], sys.stdout)
