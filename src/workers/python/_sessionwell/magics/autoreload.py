"""`%autoreload`: before each cell, reloads the user's modules whose files have changed."""

from __future__ import annotations

import importlib
import sys

from ..stale import Source, file_of
from ..streams import warn
from .call import Call
from .shell import Shell
from .upgrading import Upgrade

MODES = {"0": "off", "1": "explicit", "2": "all", "3": "complete"}


def autoreload(call: Call) -> None:
    """%autoreload 2 reloads changed modules before each cell, 1 only those of %aimport, and 0 none."""
    words = [word for word in call.plain_words() if not word.startswith("-")]
    mode = MODES.get(words[0], words[0].lower()) if words else "now"
    if mode == "now":
        reload_changed(call.shell, "all")
    elif mode in MODES.values():
        call.shell.autoreload_mode = mode
        apply_mode(call.shell)
    else:
        raise call.refusal("takes 0 (off), 1 (explicit), 2 (all) or 3 (complete).")


def aimport(call: Call) -> None:
    """%aimport NAME imports a module and marks it for %autoreload 1. %aimport -NAME leaves it out."""
    marks = call.shell.autoreload_marks
    names = call.expanded().partition("#")[0].replace(",", " ").split()
    if not names:
        print("Modules to reload:", *(name for name in marks if marks[name]))
        print("Modules to skip:", *(name for name in marks if not marks[name]))
    for name in names:
        if not name.startswith("-"):
            call.shell.ex(f"import {name}")
        marks[name.removeprefix("-")] = not name.startswith("-")


def apply_mode(shell: Shell) -> None:
    shell.cells.before_run = lambda: reload_changed(shell, shell.autoreload_mode)
    shell.stale.will_be_reloaded = lambda source: is_reloadable(shell, source, shell.autoreload_mode)


def is_reloadable(shell: Shell, source: Source, mode: str) -> bool:
    if (
        mode == "off"
        or not source.path.endswith(".py")
        or source.failed_at == source.stamp
        or not source.stamp
    ):
        return False
    if file_of(sys.modules.get(source.name)) != source.path:
        return False
    parts = source.name.split(".")
    marks = (shell.autoreload_marks.get(".".join(parts[:end])) for end in range(len(parts), 0, -1))
    return next((mark for mark in marks if mark is not None), mode != "explicit")


def reload_changed(shell: Shell, mode: str) -> None:
    if mode == "off":
        return
    # A module was read before those that it imports, and must be reloaded after them.
    for source in reversed([*shell.stale.sources.values()]):
        if source.has_changed() and is_reloadable(shell, source, mode):
            reload(shell, source, adds_names=mode == "complete")


def reload(shell: Shell, source: Source, *, adds_names: bool) -> None:
    module = sys.modules[source.name]
    members = vars(module)
    before = dict(members)
    for name in before:
        if not name.startswith("__") and f"{source.name}.{name}" not in sys.modules:
            del members[name]
    importlib.invalidate_caches()
    try:
        importlib.reload(module)
    except BaseException as error:
        # The old code stays whole, and `stale_modules` goes on naming its file.
        members.clear()
        members.update(before)
        shell.stale.add(source)
        if isinstance(error, KeyboardInterrupt):
            raise
        source.failed_at = source.stamp
        warn(f"[autoreload of {source.name} failed, so its old code runs: {type(error).__name__}: {error}]\n")
        return
    if shell.cells.linecache:
        shell.cells.linecache.checkcache(source.path)
    users = [sys.modules.get(each.name) for each in shell.stale.sources.values()]
    problems = Upgrade(source.name).apply(before, members, [shell.user_ns, *map(vars, filter(None, users))])
    for problem in problems:
        warn(f"[autoreload of {source.name}: {problem}]\n")
    if adds_names:
        for name in members.keys() - before.keys():
            shell.user_ns.setdefault(name, members[name])
