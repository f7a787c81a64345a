"""`!command`, and the magics that run other programs."""

from __future__ import annotations

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import Any

from ..environment import INSTALLERS
from ..failures import InstallMagicError
from ..streams import warn
from .call import Call
from .lines import SList

ALIASES = {"ls": "ls -F", "ll": "ls -F -l", "more": "cat", "less": "cat"}
INSTALLS = re.compile(r"\b(conda|uv|npm) +(?:pip +)?(?:install|add|i)\b")
LONGEST_QUOTE = 300


def shell_path() -> str:
    return shutil.which("bash") or "/bin/sh"


def finish(command: list[str], **options: Any) -> subprocess.CompletedProcess[bytes]:
    """Runs a program to its end. An install that the sandbox blocked ends the cell too."""
    # `%%capture` and `redirect_stdout` replace Python's streams, which a child does not write to.
    streams = {name: getattr(sys, name) for name in ("stdout", "stderr") if name not in options}
    replaced = {name: stream for name, stream in streams.items() if isinstance(stream, io.StringIO)}
    # Even an installer that this machine lacks is answered with the way to install.
    if "SESSION_HOSTS" in os.environ and (installers := INSTALLS.findall(command[-1])):
        folders = [*os.get_exec_path(), *(os.path.join(INSTALLERS, name) for name in installers)]
        options["env"] = {**os.environ, "PATH": os.pathsep.join(folders)}
    blocked_before = blocked_installs()
    done = subprocess.run(command, check=False, **options, **dict.fromkeys(replaced, subprocess.PIPE))  # type: ignore[call-overload]
    for name, stream in replaced.items():
        stream.write(text_of(getattr(done, name)))
    if blocked_installs() > blocked_before:
        raise InstallMagicError("The cell stopped here, because an install was blocked.")
    return done  # type: ignore[no-any-return]


def blocked_installs() -> int:
    try:
        return os.stat(os.environ.get("SESSION_BLOCKED_INSTALLS", "")).st_size
    except OSError:
        return 0


def text_of(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def shell_line(call: Call, command: str, *, capture: bool) -> SList | None:
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} if capture else {}
    done = finish([shell_path(), "-c", command], **options)
    lines = SList(text_of(done.stdout).splitlines()) if capture else None
    call.cells.namespace["_exit_code"] = done.returncode
    if done.returncode:
        # The cell goes on, as in a notebook. A captured error would otherwise pass for the output.
        hidden = lines or text_of(done.stderr).splitlines()
        last_words = f": {hidden[-1][:LONGEST_QUOTE]}" if hidden else ""
        warn(f"[exit status {done.returncode}{last_words}]\n")
    return lines


def output_of(call: Call) -> SList | None:
    """Runs a shell command, and returns its lines."""
    return shell_line(call, f"{call.expanded()}\n{call.body or ''}", capture=True)


def alias(call: Call) -> None:
    """Runs the shell command of that name."""
    command = call.shell.aliases.get(call.name) or ALIASES.get(call.name, call.name)
    line = call.expanded()
    if "%l" in command:
        command, line = command.replace("%l", line), ""
    while "%s" in command:
        word, _, line = line.strip().partition(" ")
        if not word:
            raise call.refusal(f"needs more arguments: it stands for {call.shell.aliases[call.name]}")
        command = command.replace("%s", word.replace("%s", "%''s"), 1)
    shell_line(call, f"{command} {line}", capture=False)


def define_alias(call: Call) -> list[tuple[str, str]] | None:
    """%alias NAME COMMAND makes %NAME run a shell command. %s takes one argument, and %l takes all."""
    name, _, command = call.line.partition(" ")
    if not command:
        return sorted(call.shell.aliases.items())
    call.shell.aliases[name] = command.strip()
    return None


def installer(call: Call) -> None:
    """Runs the installer. To add a package without the network, call install_package."""
    program = f"{shlex.quote(sys.executable)} -m pip" if call.name == "pip" else call.name
    if call.name.endswith("mamba") and not shutil.which(call.name):
        program = "conda"
    # The shell would take the `>` of `pandas>=2` for a redirection.
    line = re.sub(r"(?<!\S)[A-Za-z][\w.\[\],-]*[<>]=?\d[\w.,<>=!*]*(?!\S)", r"'\g<0>'", call.expanded())
    shell_line(call, f"{program} {line}", capture=False)


def script(call: Call) -> None:
    """Gives the cell to a program. Options: --out NAME, --err NAME, --no-raise-error, --bg, --proc NAME."""
    options, command = script_options(call)
    if call.name != "script":
        command.insert(0, sys.executable if call.name.startswith("python") else call.name)
    if not command:
        raise call.refusal("needs a program, as in %%script bash.")
    body = call.body or ""
    how: dict[str, Any] = {f"std{name}": subprocess.PIPE for name in ("out", "err") if name in options}
    if command[0] in ("bash", "sh"):
        # With -c the script's own commands can read the call's stdin.
        at = next((at for at, word in enumerate(command) if word in ("-s", "--")), len(command))
        arguments = command[at + 1 + (command[at + 1 : at + 2] == ["--"]) :]
        command, body = [shell_path(), *command[1:at], "-c", body, *(arguments and ["bash", *arguments])], ""
    elif not shutil.which(command[0]):
        return warn(f"[exit status 127: {call.title} cannot find {command[0]}, so the cell did not run]\n")
    if "bg" in options:
        return start_in_background(call, command, body, options, how)
    done = finish(command, input=body.encode(errors="replace") if body else None, **how)
    for name in options.keys() & {"out", "err"}:
        call.cells.namespace[options[name]] = text_of(getattr(done, f"std{name}"))
    if done.returncode and "no-raise-error" not in options:
        raise SystemExit(done.returncode)
    if done.returncode:
        warn(f"[exit status {done.returncode}]\n")


def script_options(call: Call) -> tuple[dict[str, str], list[str]]:
    """Our options may stand anywhere among the program's own."""
    options: dict[str, str] = {}
    command: list[str] = []
    words = iter(call.words())
    for word in words:
        name, _, value = word.removeprefix("--").partition("=")
        if word.startswith("--") and name in ("out", "err", "proc"):
            options[name] = value or next(words, "")
            if not options[name].isidentifier():
                raise call.refusal(f"needs a variable's name after --{name}.")
        elif word in ("--bg", "--no-raise-error"):
            options[name] = ""
        else:
            command.append(word)
    return options, command


def start_in_background(
    call: Call, command: list[str], body: str, options: dict[str, str], how: dict[str, Any]
) -> None:
    child = subprocess.Popen(command, stdin=subprocess.PIPE, **how)
    if child.stdin:
        with child.stdin:
            child.stdin.write(body.encode(errors="replace"))
    values = {"out": child.stdout, "err": child.stderr, "proc": child}
    call.cells.namespace.update({options[name]: values[name] for name in options.keys() & values.keys()})
