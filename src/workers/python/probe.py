"""Runs once in the session's interpreter, inside a sandbox, and reports where its files are.

The interpreter has run its .pth files by now, so the server checks all that this says.
"""

import sys

# The folder of this script must not pass for one of the interpreter's own.
del sys.path[0]

if sys.version_info < (3, 9):  # noqa: UP036
    sys.exit("it is Python {}.{}, and 3.9 or later is needed".format(*sys.version_info[:2]))

import json  # noqa: E402
import site  # noqa: E402


def editable_paths() -> list[str]:
    """What the import hooks of editable installs lead to. The other kinds are named in .pth files."""
    paths: list[str] = []
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):
            for path in getattr(module, "MAPPING", {}).values():
                paths += [path, path + ".py"]
            for folders in getattr(module, "NAMESPACES", {}).values():
                paths += folders
    for finder in sys.meta_path:
        for path in getattr(finder, "_redirections", {}).values():  # hatchling and PDM keep theirs here.
            paths.append(path.removesuffix("/__init__.py"))
    return paths


def main() -> None:
    user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    facts = {
        "path": sys.executable,
        "version": "{}.{}.{}".format(*sys.version_info[:3]),
        "prefixes": sorted({sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix}),
        # The sandbox may not show the last ones yet, and Python leaves out what it cannot see.
        "importPaths": [*sys.path, *editable_paths(), *user_site, *site.getsitepackages()],
        "userBase": site.getuserbase() if user_site else None,
    }
    print("\n" + json.dumps(facts))


main()
