"""What a session has set up besides its variables, and what it has running."""

from __future__ import annotations

import sys
from contextlib import suppress
from importlib import import_module

from ..own_imports import OwnImports
from .scope import Call, Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Ambient:
    """What a fork would change: it reseeds `random`, and ends every other thread."""

    def __init__(self) -> None:
        self.random_state: object = None
        self.threads: list[object] = []
        self.running: dict[str, str] = {}


def prepare(scope: Scope) -> Ambient:
    ambient = Ambient()
    with suppress(KeyError, AttributeError):
        ambient.random_state = sys.modules["random"].getstate()
    if threading := sys.modules.get("threading"):
        ambient.threads = threading.enumerate()
        frames = sys._current_frames()
        for thread in threading.enumerate():
            if thread is not threading.main_thread() and is_users_work(thread, frames.get(thread.ident)):
                ambient.running[f"thread {thread.name}"] = "a running thread cannot be saved"
    if scope.cells.loop is not None:
        for task in sys.modules["asyncio"].all_tasks(scope.cells.loop.loop):
            ambient.running[f"task {task.get_name()}"] = "a pending task cannot be saved"
        for timer in getattr(scope.cells.loop.loop, "_scheduled", ()):
            # asyncio's own timers belong to the tasks above.
            if not timer.cancelled() and not is_asyncios(timer._callback):
                name = getattr(timer._callback, "__name__", "callback")
                ambient.running[f"timer {name}"] = "a pending call cannot be saved"
    return ambient


def is_asyncios(callback: object) -> bool:
    return str(getattr(callback, "__module__", "")).startswith("asyncio.")


def is_users_work(thread: Any, frame: Any) -> bool:
    """A library's own threads are daemons, or the idle workers of an executor."""
    home = getattr(getattr(thread, "_target", None) or type(thread), "__module__", None)
    is_helper = thread.daemon or str(home).startswith("concurrent.futures.")
    return not is_helper or runs_a_cell(thread, frame)


def runs_a_cell(thread: Any, frame: Any) -> bool:
    # A timer that waits, or a thread that has barely started, is in no cell yet.
    targets = (getattr(thread, name, None) for name in ("_target", "function", "run"))
    codes = [target.__code__ for target in targets if hasattr(target, "__code__")]  # type: ignore[union-attr]
    while frame is not None:
        codes.append(frame.f_code)
        frame = frame.f_back
    return any(code.co_filename.startswith("<cell ") for code in codes)


def settings(ambient: Ambient) -> dict[str, Any]:
    """For each library in use, a function that returns what applies its settings when loaded."""
    readers = {
        "logging": ("logging's settings", lambda logging: logging.root),
        "decimal": ("decimal's context", lambda decimal: Call(decimal.setcontext, (decimal.getcontext(),))),
        "sys": ("the recursion limit", lambda _: Call(sys.setrecursionlimit, (sys.getrecursionlimit(),))),
        "_csv": ("csv's field limit", lambda csv: Call(csv.field_size_limit, (csv.field_size_limit(),))),
        "numpy": (
            "numpy's options",
            lambda np: Call(set_numpy_options, (np.get_printoptions(), np.geterr())),
        ),
        "pandas": ("pandas' options", pandas_options),
        "matplotlib": ("matplotlib's rcParams", matplotlib_params),
        "numpy.random": ("the state of numpy.random", numpy_state),
        f"{__name__.partition('.')[0]}.magics.shell": ("the magics' settings", magics_settings),
        "random": ("the state of random", lambda _: Call(set_random_state, (ambient.random_state,))),
    }
    return {
        name: lambda read=read, module=sys.modules[module]: read(module)
        for module, (name, read) in readers.items()
        if module in sys.modules and is_the_library(module)
    }


def is_the_library(name: str) -> bool:
    """A user's own `pandas.py` has no options."""
    return name not in ("numpy", "pandas", "matplotlib", "numpy.random") or hasattr(
        sys.modules[name], "__path__"
    )


def magics_settings(_shell: object) -> Call:
    with OwnImports():
        from ..magics import saved
    return saved.settings()


def set_random_state(state: object) -> None:
    if state is not None:
        import_module("random").setstate(state)


def set_numpy_options(printing: dict[str, object], errors: dict[str, str]) -> None:
    numpy = import_module("numpy")
    numpy.set_printoptions(**printing)
    numpy.seterr(**errors)


def numpy_state(random: Any) -> Call:
    generator = random.mtrand._rand._bit_generator
    return Call(set_numpy_state, (type(generator), random.get_state(legacy=False)))


def set_numpy_state(kind: type, state: object) -> None:
    random = import_module("numpy.random")
    if type(random.mtrand._rand._bit_generator) is not kind:
        random.set_bit_generator(kind())
    random.set_state(state)


def pandas_options(pandas: Any) -> Call | None:
    config = pandas._config.config
    changed = {}
    for key, option in config._registered_options.items():
        group, name = config._get_root(key)
        if group[name] != option.defval:
            changed[key] = group[name]
    return Call(set_pandas_options, (changed,)) if changed else None


def set_pandas_options(changed: dict[str, object]) -> None:
    for key, value in changed.items():
        import_module("pandas").set_option(key, value)


def matplotlib_params(matplotlib: Any) -> Call | None:
    original = dict(dict.items(matplotlib.rcParamsOrig))
    now = dict.items(matplotlib.rcParams)  # `rcParams.items()` would choose a backend.
    changed = {key: value for key, value in now if "backend" not in key and value != original.get(key)}
    return Call(set_matplotlib_params, (changed,)) if changed else None


def set_matplotlib_params(changed: dict[str, object]) -> None:
    import_module("matplotlib").rcParams.update(changed)
