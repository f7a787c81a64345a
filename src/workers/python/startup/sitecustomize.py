"""Makes the project importable in each Python that code starts, and guards `python -m pip install`.

On PYTHONPATH the project would come before the standard library, which its own `types.py` would break.
"""

import os
import sys


def follow_view(project: str, view: str) -> None:
    # It is run and not imported, so that no module of ours stays in this Python.
    file = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_sessionwell", "editables.py")
    editables = type(sys)("editables")
    sys.modules["_frozen_importlib_external"].SourceFileLoader("editables", file).exec_module(editables)
    editables.lead_into_view(project, view)
    editables.choose_packages(project, view)


def add_project() -> None:
    project = os.environ.get("PROJECT")
    roots = [project, os.path.join(project, "src")] if project else []
    if project and "SESSION_REAL_PROJECT" in os.environ:
        follow_view(os.environ["SESSION_REAL_PROJECT"], project)
    library = os.path.dirname(os.__file__)
    after = sys.path.index(library) if library in sys.path else 0
    sites = [index for index, path in enumerate(sys.path) if index > after and path.endswith("-packages")]
    at = sites[0] if sites else len(sys.path)
    sys.path[at:at] = [path for path in roots if os.path.isdir(path)]


class BeforePip:
    """An import hook, since only the import tells that this Python is pip. It works without pip too."""

    def find_spec(self, name: str, *_: object) -> None:
        if name != "pip":
            return
        if os.path.basename(sys.argv[0]).startswith(("-m", "pip")):
            sys.path.append(os.path.dirname(os.path.dirname(__file__)))
            try:
                status = __import__("install_guard").answer("pip", sys.argv[1:])
            finally:
                sys.path.pop()
            if status is not None:
                sys.exit(status)


def run_the_next_one() -> None:
    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if "SESSION_HOSTS" in os.environ and "install" in getattr(sys, "argv", ()) and sys.version_info >= (3, 9):  # noqa: UP036
    sys.meta_path.insert(0, BeforePip())
try:
    run_the_next_one()
finally:
    add_project()
