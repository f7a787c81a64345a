"""Objects whose state is in native memory, where a look at their references finds no change."""

from __future__ import annotations

import os
from gc import get_referents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LARGEST_ARRAY_BYTES = 1_000_000


def write_slice(target: Any, state: Any) -> None:
    target[:] = state


def write_array(array: Any, state: bytes) -> None:
    array[...] = type(array)(array.shape, array.dtype, state)


def read_array(array: Any) -> bytes:
    if array.dtype.hasobject or array.nbytes > LARGEST_ARRAY_BYTES:
        raise ValueError("comparing this array would cost too much")
    return bytes(array.tobytes())


def read_variable(variable: Any) -> list[object]:
    try:
        return [variable.get()]
    except LookupError:
        return []


def read_position(file: Any) -> int:
    return os.lseek(file.fileno(), 0, os.SEEK_CUR) if not file.closed and not file.writable() else 0


def read_buffer(file: Any) -> tuple[Any, ...]:
    return () if file.closed else (file.getvalue(), file.tell())


def write_buffer(file: Any, state: tuple[Any, ...]) -> None:
    if not state:
        file.close()
        return
    file.seek(0)
    file.truncate()
    file.write(state[0])
    file.seek(state[1])


def write_variable(variable: Any, state: list[object]) -> None:
    for value in state:
        variable.set(value)


# For each type, how to read its state and how to put that back. One that takes none back is replaced.
WAYS: dict[str, tuple[Any, Any]] = {
    "random.Random": (lambda rng: rng.getstate(), lambda rng, state: rng.setstate(state)),
    "numpy.RandomState": (lambda rng: rng.get_state(legacy=False), lambda rng, state: rng.set_state(state)),
    "numpy.Generator": (
        lambda rng: rng.bit_generator.state,
        lambda rng, state: setattr(rng.bit_generator, "state", state),
    ),
    "numpy.ndarray": (read_array, write_array),
    "builtins.bytearray": (bytes, write_slice),
    "array.array": (lambda array: array[:], write_slice),
    "_contextvars.ContextVar": (read_variable, write_variable),
    "itertools.count": (repr, None),
    **dict.fromkeys(("_io.TextIOWrapper", "_io.BufferedReader"), (read_position, None)),
    **dict.fromkeys(
        ("weakref.WeakKeyDictionary", "weakref.WeakValueDictionary", "_weakrefset.WeakSet"),
        (lambda weak: (*map(id, get_referents(weak.data)),), None),
    ),
    "builtins.generator": (lambda each: each.gi_frame and (each.gi_frame.f_lasti, plain_locals(each)), None),
    **dict.fromkeys(
        (
            *(f"builtins.{name}_iterator" for name in ("list", "tuple", "range", "str_ascii", "str", "set")),
            *(f"builtins.dict_{name}iterator" for name in ("key", "value", "item")),
            *(f"builtins.{name}" for name in ("enumerate", "filter", "map", "zip", "list_reverseiterator")),
        ),
        (lambda iterator: progress_of(iterator), None),
    ),
    **dict.fromkeys(("_io.StringIO", "_io.BytesIO"), (read_buffer, write_buffer)),
}


def progress_of(iterator: Any) -> object:
    """One that wraps others, as `map` does, has got as far as they have."""
    if hasattr(iterator, "__length_hint__"):
        return iterator.__length_hint__()
    parts = [each for part in get_referents(iterator) for each in (part if type(part) is tuple else [part])]
    return (
        *(read(each) for each in parts if hasattr(type(each), "__next__") and name_of(type(each)) in WAYS),
    )


def plain_locals(generator: Any) -> list[object]:
    return [
        each if type(each) in (int, float, str) else id(each) for each in generator.gi_frame.f_locals.values()
    ]


def name_of(kind: type) -> str:
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"


def read(target: object) -> Any:
    return WAYS[name_of(type(target))][0](target)


def write(target: object, state: object) -> None:
    WAYS[name_of(type(target))][1](target, state)


def can_write(target: object) -> bool:
    return WAYS[name_of(type(target))][1] is not None


def is_same(old: Any, new: Any) -> bool:
    if type(old) is list:  # A context variable's value, which may be anything.
        return [*map(id, old)] == [*map(id, new)]
    if type(old) is dict:
        return type(new) is dict and all(is_same(value, new.get(key)) for key, value in old.items())
    return bool(old.tobytes() == new.tobytes() if hasattr(old, "tobytes") else old == new)
