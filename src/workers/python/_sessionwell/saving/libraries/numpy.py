"""numpy's options and random state. Its arrays are in `arrays`."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from ..ambient import Ambient
from ..scope import Call

numpy: Any = import_module("numpy")


def nan() -> object:
    return numpy.nan


def options(_: Ambient) -> Call | None:
    if not hasattr(numpy, "__path__"):  # A user's own `numpy.py` has no options.
        return None
    return Call(set_options, (numpy.get_printoptions(), numpy.geterr(), numpy.getbufsize()))


def set_options(printing: dict[str, object], errors: dict[str, str], buffer_size: int) -> None:
    numpy.setbufsize(buffer_size)
    numpy.set_printoptions(**printing)
    numpy.seterr(**errors)


def error_handler(_: Ambient) -> Call | None:
    handler = numpy.geterrcall() if hasattr(numpy, "__path__") else None
    return None if handler is None else Call(numpy.seterrcall, (handler,))


def random_state(_: Ambient) -> Call | None:
    if "numpy.random" not in sys.modules:
        return None
    generator = numpy.random.mtrand._rand._bit_generator
    return Call(set_random_state, (type(generator), numpy.random.get_state(legacy=False)))


def set_random_state(kind: type, state: object) -> None:
    random = import_module("numpy.random")
    if type(random.mtrand._rand._bit_generator) is not kind:
        random.set_bit_generator(kind())
    random.set_state(state)


SETTINGS = {
    "numpy's options": options,
    "numpy's error handler": error_handler,
    "the state of numpy.random": random_state,
}
ACCOUNTED_FOR = (
    "numpy.random.mtrand._rand",
    "numpy._core.printoptions",
    "numpy.core.arrayprint._format_options",
)
