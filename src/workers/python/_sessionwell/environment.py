"""Sets up the environment and the home folder that every process in the sandbox gets."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from . import packages
from .editables import lead_into_view

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import GrantNotice

RUNTIME = os.path.dirname(os.path.dirname(__file__))
INSTALLERS = os.path.join(RUNTIME, "installers")


def import_roots(project: str | None) -> list[str]:
    return [path for path in (project, f"{project}/src") if os.path.isdir(path)] if project else []


def quoted(text: str) -> str:
    """Quotes a word in the way that both Node and `shlex` read."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def prepare_environment(workdir: str, project: str | None) -> None:
    """Lets the programs that code starts import the project, and keeps their caches out of it."""
    env = os.environ
    env["PYTHONPATH"] = packages.folder_in(workdir)
    if sys.platform == "darwin":
        env["PATH"] = env["PATH"].replace(":/usr/bin:", f":{RUNTIME}/darwin:/usr/bin:", 1)
    env["SESSION_PYTHON"] = sys.executable
    if not os.path.exists(os.path.join(os.path.dirname(sys.executable), "python")):
        env["PATH"] += os.pathsep + os.path.join(RUNTIME, "plain_name")
    if not project and "SESSION_HOSTS" not in env:
        return
    # Our sitecustomize comes first. It then runs any that an installed package brings.
    env["PYTHONPATH"] = os.path.join(RUNTIME, "startup") + os.pathsep + env["PYTHONPATH"]
    if "SESSION_HOSTS" in env:
        guard_installers()
    if not project:
        return
    caches = os.path.join(env["HOME"], ".cache")
    put_first("PYTEST_ADDOPTS", "-o " + quoted(f"cache_dir={caches}/pytest"))
    env.setdefault("MYPY_CACHE_DIR", f"{caches}/mypy")
    env.setdefault("RUFF_CACHE_DIR", f"{caches}/ruff")
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    preload = "linked-packages.cjs" if project == workdir else "private-caches.cjs"
    put_first("NODE_OPTIONS", "--require " + quoted(os.path.join(RUNTIME, "node", preload)))
    if project != workdir or "SESSION_GIT_CONFIGS" in env:
        # In the real project, hidden files would look changed, and a closed configuration stops git.
        env["PATH"] = os.path.join(RUNTIME, "bin") + os.pathsep + env["PATH"]
    # The workers are forks of this process.
    if project == workdir:
        prepare_view(env["SESSION_REAL_PROJECT"], workdir)


def prepare_view(project: str, view: str) -> None:
    own = os.path.dirname(sys.executable)
    shown = view + own[len(project) :] if own.startswith(project + "/") else None
    os.environ["SESSION_STARTUP"] = os.path.join(RUNTIME, "startup")
    # Before a run, pnpm and uv would install anew what they find installed for another folder.
    os.environ["pnpm_config_verify_deps_before_run"] = "false"  # noqa: SIM112
    if shown:
        os.environ["UV_NO_SYNC"] = "1"
    if lead_into_view(project, view):
        wrap_interpreters_commands(own, shown)


def wrap_interpreters_commands(own: str, shown: str | None) -> None:
    """Puts `in_view/python/python`, and the view's copy of the interpreter's folder, before that folder."""
    folders = os.environ["PATH"].split(os.pathsep)
    os.environ["SESSION_PYTHON_COMMANDS"] = shown or own
    names = [name for name in ("python", "pytest", "coverage") if os.path.exists(f"{own}/{name}")]
    at = folders.index(own) if own in folders else len(folders)
    folders[at:at] = [os.path.join(RUNTIME, "in_view", name) for name in names] + ([shown] if shown else [])
    os.environ["PATH"] = os.pathsep.join(folders)


def name_views_interpreter() -> None:
    """A child of `sys.executable` then imports the view's code, whatever environment it is given."""
    shown = os.path.join(os.environ.get("SESSION_PYTHON_COMMANDS", ""), os.path.basename(sys.executable))
    if os.path.isabs(shown) and os.path.exists(shown):
        sys.executable = shown


def put_first(name: str, options: str) -> None:
    os.environ[name] = f"{options} {os.environ.get(name, '')}".rstrip()


def guard_installers() -> None:
    """Puts `install_guard.py` before each installer. One that is absent gets none, so `which` stays true."""
    env = os.environ
    folders = env["PATH"].split(os.pathsep)
    others = [
        name for name in ("uv", "conda", "npm") if any(os.path.exists(f"{at}/{name}") for at in folders)
    ]
    env["PATH"] = os.pathsep.join([*(os.path.join(INSTALLERS, name) for name in ("pip", *others)), *folders])
    env["SESSION_BLOCKED_INSTALLS"] = os.path.join(env["TMPDIR"], ".blocked-installs")
    if not env["SESSION_HOSTS"]:
        env.setdefault("PIP_RETRIES", "0")


def take_grant(notice: GrantNotice) -> None:
    os.environ.update(notice["variables"])
    if notice["hasNewMounts"]:
        with suppress(OSError):
            os.chdir(os.getcwd())


def link_into_home(links: dict[str, str]) -> None:
    """Makes what is granted appear in the session's private `~`."""
    for name, target in links.items():
        link(os.path.join(os.path.realpath(os.environ["HOME"]), name), target)


def link(path: str, target: str) -> None:
    """Keeps what code has put at `path`, but an earlier folder there must not hide the granted one."""
    if os.path.realpath(path) != path or path == os.path.realpath(target):
        return
    with suppress(OSError):
        os.rmdir(path)
    with suppress(OSError):
        if os.path.isdir(path):
            for name in os.listdir(target):
                link(os.path.join(path, name), os.path.join(target, name))
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(target, path)
