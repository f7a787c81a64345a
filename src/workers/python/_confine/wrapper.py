"""Confines this process, and becomes the command."""

from __future__ import annotations

import os
import signal
import sys

from . import landlock


def main(arguments: list[str]) -> None:
    if arguments == ["support"]:
        print(f'{{"abi": {landlock.abi()}}}')
        return
    if not landlock.abi():
        sys.exit("This kernel does not offer Landlock.")
    end = arguments.index("--")
    settings, command = arguments[:end], arguments[end + 1 :]
    rules = [setting.partition("=")[::2] for setting in settings if "=" in setting]
    landlock.confine(rules, "network" in settings)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)
