"""Lets the programs that code starts work in a project that they cannot write to."""

from __future__ import annotations

import os
import sys

from . import packages

RUNTIME = os.path.dirname(os.path.dirname(__file__))


def import_roots(project: str | None) -> list[str]:
    return [path for path in (project, f"{project}/src") if os.path.isdir(path)] if project else []


def quoted(text: str) -> str:
    """As both Node and `shlex` read it."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def prepare_environment(workdir: str, project: str | None) -> None:
    env = os.environ
    env["PYTHONPATH"] = packages.folder_in(workdir)
    if not project:
        return
    caches = os.path.join(env["HOME"], ".cache")
    preload = quoted(os.path.join(RUNTIME, "node", "private-caches.cjs"))
    additions = {
        "NODE_OPTIONS": f"--require {preload}",
        "PYTEST_ADDOPTS": "-o " + quoted(f"cache_dir={caches}/pytest"),
    }
    for name, value in additions.items():
        env[name] = f"{value} {env.get(name, '')}".rstrip()
    env.setdefault("MYPY_CACHE_DIR", f"{caches}/mypy")
    env.setdefault("RUFF_CACHE_DIR", f"{caches}/ruff")
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    # First, since installed packages may bring a sitecustomize too, which ours then runs.
    env["PYTHONPATH"] = os.path.join(RUNTIME, "startup") + os.pathsep + env["PYTHONPATH"]
    env["PATH"] = os.path.join(RUNTIME, "bin") + os.pathsep + env["PATH"]
    env["SESSION_PYTHON"] = sys.executable
