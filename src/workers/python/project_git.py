"""Stands in for git, so that a tracked file which the sandbox hides is not taken for changed or deleted.

Commands that compare the project's files get a copy of the index, in which those count as unchanged.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile

COMPARING = {"status", "diff", "diff-files", "diff-index", "ls-files", "grep", "describe"}
TAKES_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
SECRET_FOLDERS = {".ssh", ".gnupg", ".aws", ".secrets"}


def real_git() -> str:
    """Searches the PATH only after this stand-in, since a nested session has another one before it."""
    ours = os.path.join(os.path.dirname(os.path.realpath(__file__)), "bin")
    folders = [os.path.realpath(folder) for folder in os.get_exec_path()]
    later = folders[folders.index(ours) + 1 :] if ours in folders else folders
    git = shutil.which("git", path=os.pathsep.join(folder for folder in later if folder != ours))
    if not git:
        print("git: command not found", file=sys.stderr)
        sys.exit(127)
    return git


def command_at(arguments: list[str]) -> int:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in TAKES_A_VALUE else 1
    return at


def output_of(*command: str) -> str:
    return os.fsdecode(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout)


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(os.path.join(folder, ""))


def is_hidden(path: str, project: str) -> bool:
    if not is_within(path, project) or SECRET_FOLDERS.intersection(path[len(project) :].lower().split("/")):
        return True
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def hidden_files(git: str, top: str, project: str) -> list[str]:
    def listed(*options: str) -> list[str]:
        return output_of(git, "-C", top, *options).split("\0")[:-1]

    # A file in conflict cannot be marked.
    changed = listed("diff-files", "--name-only", "--ignore-submodules=dirty", "-z")
    conflicts = {line.partition("\t")[2] for line in listed("ls-files", "--unmerged", "-z")}
    return [name for name in changed if name not in conflicts and is_hidden(f"{top}/{name}", project)]


def run_with_private_index(git: str, arguments: list[str], top: str, index: str, hidden: list[str]) -> int:
    with tempfile.TemporaryDirectory() as folder:
        # The copy keeps the index's time, by which git tells whether it may trust the files' times.
        env = {**os.environ, "GIT_INDEX_FILE": shutil.copy2(index, folder)}
        mark = ["-c", "core.splitIndex=false", "update-index", "--assume-unchanged", "-z", "--stdin"]
        marked = subprocess.run([git, "-C", top, *mark], input=os.fsencode("\0".join(hidden)), env=env)
        status = marked.returncode or subprocess.run([git, *arguments], env=env, close_fds=False).returncode
        return status if status >= 0 else 128 - status


def folder_without_login(git_folder: str, copies: str, into: str) -> bool:
    """Git gives up on a closed configuration. This links all else, and a copy without the login."""
    common = git_folder
    if os.path.isfile(f"{git_folder}/commondir"):
        with open(f"{git_folder}/commondir") as file:
            common = os.path.realpath(os.path.join(git_folder, file.read().strip()))
    copy = os.path.join(copies, hashlib.sha256(os.fsencode(f"{common}/config")).hexdigest())
    if not os.path.isfile(copy) or not is_hidden(f"{common}/config", "/"):
        return False
    for name in os.listdir(common):
        os.symlink(copy if name == "config" else f"{common}/{name}", f"{into}/{name}")
    return True


def git_folder_of(options: list[str]) -> str | None:
    """Finds it as git would, which cannot be asked here."""
    folder = os.path.realpath(os.path.join(".", *(to for by, to in zip(options, options[1:]) if by == "-C")))
    while not os.path.exists(f"{folder}/.git"):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    if os.path.isdir(f"{folder}/.git"):
        return f"{folder}/.git"
    with open(f"{folder}/.git") as file:
        return os.path.realpath(os.path.join(folder, file.read().partition(":")[2].strip()))


def run_without_login(options: list[str]) -> None:
    """Returns if this repository's configuration is not closed."""
    copies = os.environ.get("SESSION_GIT_CONFIGS")
    if not copies or "GIT_COMMON_DIR" in os.environ:
        return
    with tempfile.TemporaryDirectory() as common, contextlib.suppress(OSError):
        git_folder = git_folder_of(options)
        if git_folder and folder_without_login(git_folder, copies, common):
            again = [sys.executable, "-I", "-S", __file__, *sys.argv[1:]]
            status = subprocess.run(
                again, env={**os.environ, "GIT_COMMON_DIR": common}, close_fds=False
            ).returncode
            sys.exit(status if status >= 0 else 128 - status)


def main() -> None:
    git, arguments, project = real_git(), sys.argv[1:], os.environ.get("PROJECT")
    at = command_at(arguments)
    run_without_login(arguments[:at])
    if project and COMPARING.intersection(arguments[at : at + 1]) and "GIT_INDEX_FILE" not in os.environ:
        os.environ.setdefault("GIT_OPTIONAL_LOCKS", "0")
        places = output_of(git, *arguments[:at], "rev-parse", "--show-toplevel", "--absolute-git-dir")
        top, _, git_folder = places.rstrip("\n").partition("\n")
        is_the_projects = git_folder and (is_within(project, top) or is_within(top, project))
        if is_the_projects and (hidden := hidden_files(git, top, project)):
            sys.exit(run_with_private_index(git, arguments, top, f"{git_folder}/index", hidden))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(git, [git, *arguments])


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
