"""Reads from an installer's command line which packages it would fetch."""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from typing import NamedTuple

VERBS = {
    "pip": (["install"],),
    "uv": (["pip", "install"], ["add"]),
    "conda": (["install"],),
    "npm": (["install"], ["i"], ["add"], ["ci"]),
}
PYTHON_OPTIONS_WITH_VALUE = """
    -r --requirement --requirements -c --constraint -e --editable -t --target -i --index-url
    --extra-index-url -f --find-links --prefix --root --src --platform --python-version --implementation
    --abi --upgrade-strategy -C --config-settings --no-binary --only-binary --progress-bar
    --root-user-action --report --group --log --proxy --retries --timeout --default-timeout --trusted-host
    --cert --client-cert --cache-dir --use-feature --use-deprecated --exists-action -p --python --index
    --default-index --extra --optional --torch-backend
"""
OPTIONS_WITH_VALUE = {
    "pip": PYTHON_OPTIONS_WITH_VALUE.split(),
    "uv": PYTHON_OPTIONS_WITH_VALUE.split(),
    "conda": ["-c", "--channel", "-n", "--name", "-p", "--prefix", "--file", "--solver"],
    "npm": [
        "--prefix",
        "--registry",
        "--cache",
        "--loglevel",
        "--omit",
        "--include",
        "-w",
        "--workspace",
        "--tag",
    ],
}
LISTS = ("-r", "--requirement", "--requirements", "--file")
UPGRADES = {"-U", "--upgrade"}
REINSTALLS = {"-I", "--ignore-installed", "--force-reinstall", "--reinstall", "-t", "--target"}
REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:\[([\w., -]*)\])?\s*([=<>!~][\w.*+!=<>~, -]*)?(?:;.*)?")
NPM_PACKAGE = re.compile(r"((?:@[\w.-]+/)?[A-Za-z0-9][\w.-]*)(?:@([\w^~<>=*|.+ -]+))?")
ARCHIVES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".conda")
PIP_NAMES = {
    "pytorch": "torch",
    "opencv": "opencv-python",
    "matplotlib-base": "matplotlib",
    "pytables": "tables",
}


class Package(NamedTuple):
    name: str
    extras: list[str]
    version: str


class Install:
    def __init__(self) -> None:
        self.packages: list[Package] = []
        self.options: list[str] = []
        # Paths and URLs, which install_package does not take.
        self.has_other_targets = False

    @property
    def upgrades(self) -> bool:
        return bool(UPGRADES.intersection(self.options))

    @property
    def wants_fresh(self) -> bool:
        return self.upgrades or bool(REINSTALLS.intersection(self.options))


def read_command(program: str, arguments: list[str]) -> Install | None:
    install = Install()
    words = split_options(program, arguments, install, depth=0)
    verb = next((verb for verb in VERBS[program] if words[: len(verb)] == verb), None)
    if verb is None or {"-h", "--help"}.intersection(install.options):
        return None
    targets = words[len(verb) :]
    for target in targets or (dependencies_of_package_json() if program == "npm" else []):
        if package := package_in(program, target):
            install.packages.append(package)
        else:
            install.has_other_targets = True
    return install


def split_options(
    program: str, arguments: list[str], install: Install, depth: int, folder: str = ""
) -> list[str]:
    """Returns the words that are no options, with those of any requirements file."""
    words: list[str] = []
    listed: list[str] = []
    rest = iter(arguments)
    for word in rest:
        option, _, value = word.partition("=")
        if not word.startswith("-"):
            words.append(word)
        elif option in OPTIONS_WITH_VALUE[program]:
            value = value or next(rest, "")
            install.options += [option, value]
            install.has_other_targets |= option in ("-e", "--editable")
            if option in LISTS and depth < 10:
                path = os.path.join(folder, value)
                lines = requirements_in(path, install)
                listed += split_options(program, lines, install, depth + 1, os.path.dirname(path))
        else:
            install.options += [f"-{letter}" for letter in word[1:]] if word[1:].isalpha() else [word]
    return words + listed


def requirements_in(path: str, install: Install) -> list[str]:
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        install.has_other_targets = True  # The installer will say what is wrong.
        return []
    # PowerShell writes `pip freeze > requirements.txt` as UTF-16.
    text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    lines = [
        re.sub(r"(^|\s)(#|--hash).*", "", line).strip() for line in re.sub(r"\\\r?\n", " ", text).splitlines()
    ]
    return [word for line in lines if line for word in (line.split() if line.startswith("-") else [line])]


def dependencies_of_package_json() -> list[str]:
    with (
        suppress(OSError, ValueError, AttributeError, TypeError),
        open("package.json", encoding="utf-8-sig") as file,
    ):
        manifest = json.load(file)
        wanted = {**manifest.get("dependencies", {}), **manifest.get("devDependencies", {})}
        return [f"{name}@{version}" for name, version in wanted.items()]
    return []


def package_in(program: str, target: str) -> Package | None:
    if target.endswith(ARCHIVES):
        return None
    if program == "npm":
        found = NPM_PACKAGE.fullmatch(target)
        return found and Package(found[1], [], found[2] or "")
    found = REQUIREMENT.fullmatch(target.rpartition("::")[2])
    if not found:
        return None
    name, version = found[1], (found[3] or "").replace(" ", "")
    if program == "conda":
        name, version = PIP_NAMES.get(name, name), re.sub(r"^=([\d.]*\d).*", r"==\1.*", version)
    extras = (found[2] or "").replace(",", " ").split()
    # Only the installer can weigh a marker, such as sys_platform == "win32".
    return None if ";" in target else Package(name, extras, version)
