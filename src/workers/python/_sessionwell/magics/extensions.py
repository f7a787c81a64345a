"""`%load_ext`, for extensions that add magics."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..streams import warn
from .call import Call
from .shell import Shell

# Their magics are built in.
OURS = {"autoreload", "storemagic"}
# They format cells or show timings in a notebook's window, which changes no result.
COSMETIC = {"nb_black", "lab_black", "jupyter_black", "blackcellmagic", "autotime", "google.colab.data_table"}


def load(call: Call) -> None:
    name = name_in(call)
    if name in call.shell.extensions and call.name == "load_ext":
        print(f"The {name} extension is already loaded. To reload it, use:\n  %reload_ext {name}")
    elif name not in OURS | COSMETIC:
        load_by_name(call.shell, name)


def load_by_name(shell: Shell, name: str) -> None:
    module = import_module(name)
    if not hasattr(module, "load_ipython_extension"):
        print(f"The {name} module is not an IPython extension.")
        return
    try:
        module.load_ipython_extension(shell)
    except AttributeError as error:
        if "get_ipython() has no" not in str(error):
            raise
        warn(f"[sessionwell] The extension {name} is not fully loaded: {error}.\n")
    if name not in shell.extensions:
        shell.extensions.append(name)


def unload(call: Call) -> None:
    name = name_in(call)
    if name == "autoreload":
        call.shell.autoreload_mode = "off"
    elif name in call.shell.extensions:
        call.shell.extensions.remove(name)
        if undo := getattr(import_module(name), "unload_ipython_extension", None):
            undo(call.shell)


def name_in(call: Call) -> str:
    words = call.plain_words()
    if len(words) != 1:
        raise call.refusal("needs one module's name, such as autoreload.")
    return words[0].removeprefix("IPython.extensions.")


def register_class(shell: Shell, magics: Any) -> None:
    """Takes a subclass of IPython's `Magics`, or an instance of one."""
    if isinstance(magics, type):
        magics = magics(shell)
    for kind, functions in magics.magics.items():
        for name, function in functions.items():
            shell.register_magic_function(function, kind, name)
