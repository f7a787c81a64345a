"""Carries what magics have set through a checkpoint. The folder and the environment go with the rest."""

from __future__ import annotations

from typing import Any

from .. import display
from ..notebook_builtins import the_shell
from ..saving.scope import Call, Loading

PLAIN = ("aliases", "autoreload_mode", "autoreload_marks")


def settings() -> Call:
    shell = the_shell()
    state = {name: getattr(shell, name) for name in PLAIN}
    state["folders"] = [shell.previous_folder, *shell.folder_stack]
    state["float_format"] = display.current().float_format
    state["shows_all"] = shell.cells.shows_every_expression
    state["formatters"] = shell.made_formatter and shell.made_formatter.formatters
    state["extensions"] = shell.extensions
    # An extension registers its magics again as it loads. A class's are saved as the class.
    owners = {title: getattr(magic, "__self__", None) for title, magic in shell.registered.items()}
    state["functions"] = {
        title: magic for title, magic in shell.registered.items() if not hasattr(owners[title], "magics")
    }
    state["classes"] = [*{type(owner): None for owner in owners.values() if hasattr(owner, "magics")}]
    return Call(restore, (state,))


def restore(state: dict[str, Any]) -> None:
    from . import autoreload, extensions

    shell = the_shell()
    for name in PLAIN:
        setattr(shell, name, state[name])
    shell.previous_folder, *shell.folder_stack = map(Loading.moved, state["folders"])
    display.current().float_format = state["float_format"]
    shell.cells.shows_every_expression = state["shows_all"]
    if state["formatters"]:
        shell.display_formatter.formatters = state["formatters"]
    autoreload.apply_mode(shell)
    for name in state["extensions"]:
        extensions.load_by_name(shell, name)
    shell.register_magics(*state["classes"])
    shell.registered.update(state["functions"])
