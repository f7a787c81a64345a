"""Stands before pip, uv, conda and npm in a sandbox with no network.

An install that needs a registry fails at once, and is noted for the supervisor, which answers with the
call to install_package. One that is satisfied succeeds, and any other command goes to the real program.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from contextlib import suppress

from _installs.commands import Install, read_command

REGISTRIES = {"npm": "registry.npmjs.org", "conda": "conda.anaconda.org repo.anaconda.com"}
SETTINGS = re.compile(r"(?i)^(pip_|uv_|npm_config_|conda_)|_proxy$")
SETTINGS_FILES = {
    "pip": ("/etc/pip.conf", "~/.pip/pip.conf", "~/.config/pip/pip.conf", f"{sys.prefix}/pip.conf"),
    "uv": ("uv.toml", "~/.config/uv/uv.toml"),
    "npm": (".npmrc", "~/.npmrc"),
    "conda": ("~/.condarc",),
}
# With these an installer looks on the disk, or at a server that code has started.
NEEDS_NO_NETWORK = re.compile(
    r"(?i)no[-_]index|offline|file://|//(localhost|127\.0\.0\.1)\b|(find[-_]links|(?<!\S)-f)[=\s]+(?!=|\s|https?:)"
)


def may_work(program: str, install: Install) -> bool:
    settings = [
        *install.options,
        *(f"{name}={value}" for name, value in os.environ.items() if SETTINGS.search(name)),
    ]
    for path in (*SETTINGS_FILES[program], os.environ.get("PIP_CONFIG_FILE", "")):
        with suppress(OSError), open(os.path.expanduser(path), errors="replace") as file:
            settings += [line for line in file if not line.startswith(("#", ";"))]
    text = " ".join([*settings, REGISTRIES.get(program, "pypi.org")])
    hosts = os.environ["SESSION_HOSTS"].split()
    return bool(NEEDS_NO_NETWORK.search(text)) or any(
        host in re.split(r"[\s/@:='\"]", text) for host in hosts
    )


def answer(program: str, arguments: list[str]) -> int | None:
    """Returns the exit status, or None where the real program should run."""
    install = read_command(program, arguments) if "SESSION_HOSTS" in os.environ else None
    if install is None or not install.packages or may_work(program, install):
        return None
    # This import is slow, and `npm test` comes through here too.
    from _installs.installed import has_node_package, has_python_package

    has = has_node_package if program == "npm" else has_python_package
    missing = [each for each in install.packages if install.wants_fresh or not has(each)]
    if not missing and install.has_other_targets:
        return None
    if not missing:
        if not {"-q", "-qq", "-qqq", "--quiet", "--silent"}.intersection(arguments):
            print("Requirement already satisfied:", *(each.name for each in install.packages))
        if program == "npm":
            print(
                "[sessionwell] npm did not run, so package.json and its scripts are untouched.",
                file=sys.stderr,
            )
        return 0
    with suppress(OSError, KeyError), open(os.environ["SESSION_BLOCKED_INSTALLS"], "a") as notes:
        for name, extras, version in missing:
            note = {
                "language": "node" if program == "npm" else "python3",
                "package": f"{name}[{','.join(extras)}]" if extras else name,
                "version": version or ("latest" if install.upgrades else ""),
            }
            print(json.dumps(note), file=notes)
    names = " ".join(each.name for each in missing[:10])
    print(f"[sessionwell] {program} has no network here, so it did not install {names}.", file=sys.stderr)
    return 1


def main(name: str, arguments: list[str]) -> None:
    status = answer(name.removesuffix("3"), arguments)
    if status is not None:
        sys.exit(status)
    # A nested session has stand-ins of its own.
    folders = [
        folder for folder in os.get_exec_path() if os.path.basename(os.path.dirname(folder)) != "installers"
    ]
    if real := shutil.which(name, path=os.pathsep.join(folders)):
        os.execv(real, [real, *arguments])
    if name.startswith("pip"):
        os.execv(sys.executable, [sys.executable, "-m", "pip", *arguments])
    print(f"{name}: command not found", file=sys.stderr)
    sys.exit(127)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
