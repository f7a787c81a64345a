"""Makes the project importable in each Python that code starts.

On PYTHONPATH it would come before the standard library, which a `types.py` of its own would then break.
"""

import os
import sys


def add_project() -> None:
    project = os.environ.get("PROJECT")
    roots = [project, os.path.join(project, "src")] if project else []
    library = os.path.dirname(os.__file__)
    after = sys.path.index(library) if library in sys.path else 0
    sites = [index for index, path in enumerate(sys.path) if index > after and path.endswith("-packages")]
    at = sites[0] if sites else len(sys.path)
    sys.path[at:at] = [path for path in roots if os.path.isdir(path)]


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


try:
    run_the_next_one()
finally:
    add_project()
