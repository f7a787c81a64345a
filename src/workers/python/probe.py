"""Runs once outside the sandbox, in the user's interpreter, and reports what it needs to run."""

import sys

# The folder of this script must not pass for one of the interpreter's own.
RUNTIME = sys.path.pop(0)

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("it is Python {}.{}, and 3.9 or later is needed".format(*sys.version_info[:2]))

import json  # noqa: E402
import os  # noqa: E402
import site  # noqa: E402
from contextlib import suppress  # noqa: E402


def landlock_abi() -> int:
    sys.path.insert(0, RUNTIME)
    try:
        from _confine import landlock

        return landlock.abi()
    except (ImportError, OSError):
        return 0
    finally:
        del sys.path[0]


def linked_sources(tree: str) -> list[str]:
    """A strict editable install of setuptools is a tree of links, one for each source file."""
    paths = []
    for folder, _, names in os.walk(tree):
        for name in names:
            link = os.path.join(folder, name)
            target, inner = os.path.realpath(link), os.path.relpath(link, tree)
            is_alike = target.endswith("/" + inner)
            paths.append(target.removesuffix(inner) + inner.split("/")[0] if is_alike else target)
    return paths


def editable_paths() -> list[str]:
    """What the import hooks of editable installs lead to. The other kind is on sys.path."""
    paths: list[str] = []
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            for path in getattr(module, "MAPPING", {}).values():
                paths += [path, path + ".py"]
            for folders in getattr(module, "NAMESPACES", {}).values():
                paths += folders
    for finder in sys.meta_path:
        for path in getattr(finder, "_redirections", {}).values():  # Of hatchling and PDM.
            paths.append(path.removesuffix("/__init__.py"))
    for path in sys.path:
        if os.path.basename(path).startswith("__editable__."):
            paths += linked_sources(path)
    return paths


def compile_runtime() -> None:
    """The sandbox sees the runtime read-only, so it could never cache its own bytecode."""
    package = os.path.join(RUNTIME, "_sessionwell")
    done = os.path.join(package, "__pycache__", f"done.{sys.implementation.cache_tag}")
    if os.path.exists(done):
        return
    import compileall
    from py_compile import PycInvalidationMode

    # A runtime never changes, so its bytecode needs no check, and stays good in a copy.
    if compileall.compile_dir(package, quiet=2, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH):
        with suppress(OSError):
            open(done, "w").close()


def main() -> None:
    compile_runtime()
    has_user_site = site.ENABLE_USER_SITE and os.path.isdir(site.getusersitepackages())
    paths = dict.fromkeys([*sys.path, *editable_paths()])
    facts = {
        "path": sys.executable,
        "realPath": os.path.realpath(sys.executable),
        "version": "{}.{}.{}".format(*sys.version_info[:3]),
        "prefixes": sorted({sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}),
        "importPaths": [path for path in paths if os.path.isabs(path) and os.path.exists(path)],
        "userBase": site.getuserbase() if has_user_site else None,
        "landlockAbi": landlock_abi(),
    }
    print("\n" + json.dumps(facts))


main()
