"""Leads editable installs, which name the real project, to the same places in the view.

Every Python that code starts runs this file too, whatever its version, so it imports nothing of ours.
"""

import os
import sys

# Where setuptools, hatchling, PDM and scikit-build-core keep the paths that their import hooks lead to.
MODULES_TABLES = ("MAPPING", "NAMESPACES")
FINDERS_TABLES = ("_redirections", "known_source_files", "submodule_search_locations")


def lead_into_view(project: str, view: str) -> bool:
    """Changes the import path and the import hooks. Returns whether any of them named the project."""
    prefixes = {os.path.realpath(prefix) for prefix in (sys.prefix, sys.base_prefix)} - {project}
    # The home, and so the view and our runtime, may lie in the project.
    homes = [os.path.dirname(os.path.dirname(os.path.dirname(view)))]
    staying = tuple(each + "/" for each in (*prefixes, *homes) if not (project + "/").startswith(each + "/"))

    def moved(value: object) -> object:
        if isinstance(value, (list, set)):
            return type(value)(map(moved, value))
        if not isinstance(value, str) or not os.path.isabs(value) or "-packages/" in value + "/":
            return value
        real = os.path.realpath(value)
        if not (real + "/").startswith(project + "/"):
            return value
        # `pip install -e git+https://...` keeps its source in the environment, where nobody edits it.
        return value if (real + "/").startswith(staying) else view + real[len(project) :]

    modules = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
    tables = [getattr(module, name, None) for module in modules for name in MODULES_TABLES]
    tables += [getattr(finder, name, None) for finder in sys.meta_path for name in FINDERS_TABLES]
    before = [dict(table) for table in tables if isinstance(table, dict)], list(sys.path)
    for table in tables:
        if isinstance(table, dict):
            table.update({name: moved(value) for name, value in table.items()})
    # What the caller put in PYTHONPATH stays as it was named.
    named = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    sys.path[:] = [path if path in named else str(moved(path)) for path in sys.path]
    return before != ([table for table in tables if isinstance(table, dict)], sys.path)


def choose_packages(project: str, view: str) -> None:
    """Imports from the project's real environment, and first from the view's once code has changed that.

    The view's packages are links, and coverage takes the real files behind them for the project's own code.
    """
    for at, path in enumerate(sys.path):
        root = next((each for each in (view, project) if path.startswith(each + "/")), None)
        if not root or not path.endswith("/site-packages"):
            continue
        shown, real = view + path[len(root) :], project + path[len(root) :]
        try:
            entries = list(os.scandir(shown))
            # An environment that code has made anew has no such link, and stands alone.
            if any(each.is_symlink() and os.readlink(each) == real + "/" + each.name for each in entries):
                own = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
                sys.path[at : at + 1] = [shown, real] if set(own) - {"__pycache__"} else [real]
                return
        except OSError:
            pass
