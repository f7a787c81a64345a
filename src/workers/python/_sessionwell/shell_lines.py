"""Runs the `!command` and `%%bash` that `magics` has rewritten."""

from __future__ import annotations

import sys

from .own_imports import OwnImports
from .streams import warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLACEHOLDER = r"\{(?P<escaped>\{[^{}]*\})\}|(?<!\$)\{(?P<code>[^{}]+)\}|\$(?P<name>[A-Za-z_]\w*)"


def expand(command: str, scope: dict[str, Any]) -> str:
    """Fills in `{expression}` and `$name`. What is not Python stays for the shell, as awk needs."""
    with OwnImports():
        import re

    def value_of(match: re.Match[str]) -> str:
        if match["name"]:
            quoted = command.count("'", 0, match.start()) % 2
            return match[0] if quoted else str(scope.get(match["name"], match[0]))
        if match["escaped"]:
            return match["escaped"]
        code = match["code"].strip()
        # awk's `{print}` and `{next}`, and a regular expression's `{1,3}`, are Python by accident.
        if (code.isidentifier() and code not in scope) or re.fullmatch(r"[\d,\s]+", code):
            return match[0]
        try:
            return str(eval(code, scope))
        except Exception:
            return match[0]

    return re.sub(PLACEHOLDER, value_of, command)


def run_in_shell(script: str, *, capture: bool) -> tuple[int, str]:
    with OwnImports():
        import shutil
        import subprocess

    shell = shutil.which("bash") or "/bin/sh"
    output = subprocess.PIPE if capture else None
    done = subprocess.run([shell, "-c", script], stdout=output, check=False)
    return done.returncode, (done.stdout or b"").decode(errors="replace")


def shell_line(command: str, *, capture: bool) -> list[str] | None:
    caller = sys._getframe(1)
    command = expand(command, {**caller.f_globals, **caller.f_locals})
    status, output = run_in_shell(command, capture=capture)
    caller.f_globals["_exit_code"] = status
    if status:
        warn(f"[exit status {status}]\n")
    return output.splitlines() if capture else None


def shell_script(script: str) -> None:
    if status := run_in_shell(script, capture=False)[0]:
        raise SystemExit(status)


def show_help(value: object, name: str, *, with_source: bool) -> None:
    with OwnImports():
        from . import help_text
    help_text.show_help(value, name, with_source=with_source)


HELPERS = {"__shell__": shell_line, "__shell_script__": shell_script, "__help__": show_help}
