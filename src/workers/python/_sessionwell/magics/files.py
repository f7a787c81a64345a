"""The magics for the current folder, the environment and files."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from ..streams import warn
from .call import Call, path_of, unquoted

SECRET_NAME = re.compile("key|token|secret|password", re.IGNORECASE)


def path_in(text: str) -> str:
    return path_of(unquoted(text.strip()).replace("\\ ", " "))


def cd(call: Call) -> None:
    """%cd FOLDER changes the current folder, and %cd - goes back. With -q it prints nothing."""
    options, rest = call.options("q")
    if rest == "-" and not call.shell.previous_folder:
        raise call.refusal("- has no earlier folder to go back to.")
    go_to(call, call.shell.previous_folder if rest == "-" else path_in(rest or "~"))
    if "q" not in options:
        print(os.getcwd())


def go_to(call: Call, folder: str) -> bool:
    """A folder that is not there does not stop the cell, as in a notebook."""
    here = ""
    with suppress(OSError):
        here = os.getcwd()
    try:
        os.chdir(folder)
    except OSError as error:
        warn(f"{error}\n[sessionwell] {call.title} failed, so the current folder has not changed.\n")
        return False
    call.shell.previous_folder = here
    return True


def pwd(_call: Call) -> str:
    """Gives the current folder."""
    return os.getcwd()


def pushd(call: Call) -> list[str]:
    """Changes the current folder, until %popd."""
    if go_to(call, path_in(call.expanded() or "~")):
        call.shell.folder_stack.insert(0, call.shell.previous_folder)
    print(os.getcwd())
    return dirs(call)


def popd(call: Call) -> None:
    """Goes back to the folder that %pushd left."""
    if not call.shell.folder_stack:
        raise call.refusal("has no %pushd to undo.")
    go_to(call, call.shell.folder_stack.pop(0))
    print(f"{os.getcwd()}\npopd -> {os.getcwd()}")


def dirs(call: Call) -> list[str]:
    """Gives the folders that %pushd has left."""
    return list(call.shell.folder_stack)


def env(call: Call) -> object:
    """%env gives the environment, %env NAME gives one value, and %env NAME=VALUE sets it."""
    line = call.expanded().strip()
    if not line:
        return {name: "<hidden>" if SECRET_NAME.search(name) else value for name, value in os.environ.items()}
    name, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
    if not name:
        raise call.refusal("needs a name, as in %env NAME=VALUE.")
    if not value:
        if name not in os.environ:
            raise call.refusal(f"finds no {name} in the environment. Set it with %env {name}=VALUE.")
        return os.environ[name]
    os.environ[name] = value[0]
    print(f"env: {name}={value[0]}")
    return None


def writefile(call: Call) -> None:
    """%%writefile FILE writes the cell to a file. With -a it appends."""
    words = call.words()
    names = [word for word in words if word not in ("-a", "--append")]
    if len(names) != 1 or names[0].startswith("-"):
        raise call.refusal("needs one file's name, and takes only -a. Quote a name that has spaces.")
    path, appends = path_of(names[0]), len(words) > 1
    verb = "Writing" if not os.path.exists(path) else "Appending to" if appends else "Overwriting"
    data = (call.body or "").encode()
    with open(path, "ab" if appends else "wb") as file:
        file.write(data)
    print(verb, path)


def pycat(call: Call) -> None:
    """Prints a file. %load does not run it, as it does not in a notebook: %run does."""
    path = path_in(call.expanded())
    if not path:
        raise call.refusal("needs a file's name.")
    found = path if os.path.exists(path) or not os.path.exists(f"{path}.py") else f"{path}.py"
    with open(found, encoding="utf-8", errors="replace") as file:
        print(file.read())
    if call.name == "load":
        warn(f"[sessionwell] %load only shows the code. To run it: %run -i {found}\n")
