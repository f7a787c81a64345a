"""Tells whether a wanted package is there already. The installer may be absent, or another interpreter's."""

from __future__ import annotations

import json
import operator
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from .commands import Package

COMPARISONS = {
    **{"==": operator.eq, "===": operator.eq, "=": operator.eq, "": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
PARTS = 6


def has_python_package(package: Package) -> bool:
    try:
        found = metadata.distribution(package.name)
    except metadata.PackageNotFoundError:
        return False
    for requirement in found.requires or ():
        extra = re.search(r"""; *extra *== *['"]([\w.-]+)['"] *$""", requirement)
        name = re.split(r"[^\w.-]", requirement)[0]
        if extra and extra[1] in package.extras and not has_python_package(Package(name, [], "")):
            return False
    return all(meets(found.version, clause) for clause in package.version.split(",") if clause)


def has_node_package(package: Package) -> bool:
    for folder in (Path.cwd(), *Path.cwd().parents):
        with suppress(OSError, ValueError, KeyError):
            version = json.loads((folder / "node_modules" / package.name / "package.json").read_bytes())[
                "version"
            ]
            ranges = package.version.split("||")
            return any(all(meets(version, clause) for clause in each.split()) for each in ranges)
    return False


def meets(version: str, clause: str) -> bool:
    """Compares release numbers, in pip's and npm's notations. A clause that is not understood is not met."""
    found = re.fullmatch(r"([=<>!~^]*)v?(\d+(?:\.\d+)*)(\.[*x])?", clause)
    release = re.match(r"\d+(?:\.\d+)*", version)
    if not found or not release:
        return clause in ("*", version, f"=={version}")
    sign, wanted = found[1], [int(part) for part in found[2].split(".")]
    have = padded([int(part) for part in release[0].split(".")])
    first_nonzero = next((at for at, part in enumerate(wanted) if part), len(wanted) - 1)
    fixed = {"~=": len(wanted) - 1, "~": min(2, len(wanted)), "^": first_nonzero + 1}.get(sign)
    if fixed is not None:
        return have[:fixed] == wanted[:fixed] and have >= padded(wanted)
    if (found[3] or not sign) and sign in ("", "==", "!="):
        return (have[: len(wanted)] == wanted) != (sign == "!=")
    return sign in COMPARISONS and bool(COMPARISONS[sign](have, padded(wanted)))


def padded(parts: list[int]) -> list[int]:
    return [*parts, *[0] * (PARTS - len(parts))]
