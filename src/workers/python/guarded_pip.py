"""Runs pip outside the sandbox, in a staging folder, so that no package's code runs with it.

--only-binary is not enough: pip still fetches and builds a dependency that is given as a URL.
"""

from __future__ import annotations

import os
import runpy
import sys
import sysconfig
from importlib import import_module
from importlib.machinery import FileFinder
from typing import Any

STAGING = os.path.realpath(os.getcwd())
STARTS_A_PROGRAM = {"subprocess.Popen", "os.exec", "os.posix_spawn", "os.spawn", "os.system"}
CHANGES_A_FOLDER = {"os.mkdir", "os.remove", "os.rename"}
NOT_FROM_INDEX = "is not from the index."


def audit(event: str, args: tuple[Any, ...]) -> None:
    if event in STARTS_A_PROGRAM and os.path.basename(str(args[0])) != "keyring":
        raise PermissionError(f"An install may not start {args[0]}.")
    writes = event in CHANGES_A_FOLDER or (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and not isinstance(args[0], int):
        path = os.path.realpath(os.fsdecode(args[0]))
        if path != os.devnull and not path.startswith(STAGING + os.sep):
            raise PermissionError(f"An install may not write {path}.")


def import_nothing_installed() -> None:
    """pip imports some optional modules late, and a new wheel could supply one."""
    targets = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}

    def finder_without_loaders(path: str) -> FileFinder:
        if path not in targets:
            raise ImportError(path)
        return FileFinder(path)

    sys.path_hooks.insert(0, finder_without_loaders)
    sys.path_importer_cache.clear()


def import_pip_alone(pip: str) -> None:
    """Imports pip without the packages beside it, which an upgrade would take as installed and remove."""
    if pip.endswith(".whl"):
        sys.path.insert(0, pip)
        return
    folder = os.path.join(sys.prefix, "installer")
    os.mkdir(folder)
    os.symlink(pip, os.path.join(folder, "pip"))
    sys.path.insert(0, folder)


def refuse_urls() -> None:
    # Some versions of pip have circular imports, which work only if this module comes first.
    import_module("pip._internal.commands.install")
    refusal = import_module("pip._internal.exceptions").InstallationError
    requirement = import_module("pip._internal.req.req_install").InstallRequirement
    create = requirement.__init__

    def create_checked(self: Any, req: Any, *args: Any, **options: Any) -> None:
        if req is not None and req.url:
            raise refusal(f"The dependency {req} {NOT_FROM_INDEX}")
        create(self, req, *args, **options)

    requirement.__init__ = create_checked


def guard_or_exit() -> None:
    """The guard rests on pip's internals, so it is tried the way that pip reads a dependency."""
    reason = "it takes a URL"
    try:
        refuse_urls()
        import_module("pip._internal.req.constructors").install_req_from_req_string("probe @ file:///probe")
    except Exception as error:
        if NOT_FROM_INDEX in str(error):
            return
        reason = repr(error)
    sys.exit(f"ERROR: This pip cannot be kept to the index ({reason}). Ask the person for another version.")


import_nothing_installed()
import_pip_alone(sys.argv.pop(1))
sys.addaudithook(audit)
guard_or_exit()
runpy.run_module("pip", run_name="__main__", alter_sys=True)
