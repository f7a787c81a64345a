"""What the parts of saving and loading have in common."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..cells import Cells
    from ..protocol import Skipped, Transferred
    from ..stale import StaleModules
    from ..watching.watch import Watch
    from .ambient import Ambient
    from .container import Writer

    Chooser = Callable[[Any], "Recipe | None"]
else:
    Chooser = object

Recipe = tuple["Any", ...]  # What `__reduce__` returns.
PYTHON = "{}.{}".format(*sys.version_info)
LAST_RESULT = "_"
# The kinds of record that the supervisor can have passed over, if one crashes a save or a load.
NAMED_STEPS = ("variable", "module", "entry")


class Scope:
    def __init__(
        self,
        namespace: dict[str, Any],
        cells: Cells,
        workdir: str,
        initial_environ: dict[str, str],
        initial_path: list[str],
        stale: StaleModules,
        watch: Watch,
    ) -> None:
        self.namespace = namespace
        self.cells = cells
        self.workdir = workdir
        self.initial_environ = initial_environ
        self.initial_path = initial_path
        self.stale = stale
        self.watch = watch
        self.temp = initial_environ.get("TMPDIR", workdir)


class Stalled(BaseException):
    """Raised by the caller's timer, to give up on the present variable."""


class Unreadable(Exception):
    """The file holds no variables that this version can read."""


class Refused(Exception):
    """The value would not come back as it is. The message is the whole reason."""


COSTS_ONE_VARIABLE = (Exception, SystemExit, GeneratorExit, Stalled)


class Loading:
    """The load in progress, for the functions that a pickle calls."""

    namespace: dict[str, Any]
    cell_names: dict[str, str]
    is_same_python: bool
    temp: str
    on_progress: Callable[[], None]
    moved: Callable[[str], str]  # Turns a path in the old workdir into the same path in the new one.
    read_into: Callable[[memoryview, int], None]


class Saving:
    """The save in progress, for the libraries' files."""

    def __init__(self, writer: Writer, ambient: Ambient) -> None:
        self.writer = writer
        self.ambient = ambient


class Call:
    """A value that is saved as a recipe, and loads as the recipe's result."""

    def __init__(self, *recipe: Any) -> None:
        self.recipe = recipe

    def __reduce__(self) -> Recipe:
        return self.recipe


def then(make: Any, arguments: tuple[Any, ...], fill: Any, state: object) -> Recipe:
    """Makes an object and fills it afterwards, so that what fills it may refer to it."""
    return make, arguments, state, None, None, fill


def reason_for(error: BaseException) -> str:
    if isinstance(error, Stalled):
        return "it took too long"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, MemoryError):
        return "there is not enough memory"
    try:
        message = str(error)[:300]
    except Exception:
        message = ""
    return message if isinstance(error, Refused) else f"{type(error).__name__}: {message}"


def report(names: list[str], skipped: dict[str, str], cells: dict[str, list[int]]) -> Transferred:
    named: list[Skipped] = [{"name": name, "reason": reason} for name, reason in skipped.items()]
    for entry in named:
        if cells.get(entry["name"]):
            entry["cells"] = cells[entry["name"]]
    return {"variables": names, "skipped": named}
