"""numpy arrays and pandas frames: their memory is written once, and views of it stay views."""

from __future__ import annotations

import array as typed_arrays
import mmap
import sys
from importlib import import_module
from typing import Any

from .container import Writer
from .padding import MANY_OBJECTS
from .scope import Call, Loading, Recipe, Refused, then


def array_recipe(array: Any, writer: Writer) -> Recipe | None:
    numpy = sys.modules["numpy"]
    plain = numpy.ndarray.view(array, numpy.ndarray)
    owner = owner_of(array)
    kind = type(array)
    if kind is not numpy.ndarray and has_own_pickling(kind):
        return None
    shape = (kind, plain.shape, plain.dtype, plain.strides, plain.flags.writeable)
    attributes = getattr(array, "__dict__", None)
    if not plain.nbytes:
        return then(new_array, (*shape[:3], None, shape[4], None), fill, (attributes, None))
    if owner is not array and (not isinstance(owner, numpy.ndarray) or is_dense(owner)):
        if plain.dtype.hasobject and plain.dtype != owner.dtype:
            raise Refused("a view of some fields of an array of objects cannot be saved")
        start = owner if isinstance(owner, numpy.ndarray) else numpy.frombuffer(owner, "u1")
        return then(new_view, (*shape, owner, address(plain) - address(start)), fill, (attributes, None))
    if not is_dense(plain):  # The memory belongs to another library, and has gaps.
        plain = plain.copy()
        shape = (*shape[:3], plain.strides, shape[4])
    if plain.dtype.hasobject:
        return then(new_array, (*shape, None), fill, (attributes, without_repeats(flat(plain).tolist())))
    start = writer.put(memoryview(flat(plain).view("u1")), row_bytes(plain))
    return then(new_array, (*shape, start), fill, (attributes, None))


def row_bytes(array: Any) -> int:
    return int(in_memory_order(array).shape[1] * array.itemsize) if array.ndim == 2 else 0


def without_repeats(objects: list[object]) -> object:
    """Pickle's number for a repeated object shifts with all that is saved before, and a code does not."""
    if len(objects) < MANY_OBJECTS:
        return objects
    numpy = sys.modules["numpy"]
    ids = numpy.fromiter(map(id, objects), numpy.uintp, len(objects))
    _, firsts, codes = numpy.unique(ids, return_index=True, return_inverse=True)
    if len(firsts) == len(objects):
        return objects
    # Addresses differ after a restore, so objects are numbered in the order in which they first occur.
    numbers = firsts.argsort().argsort().astype(numpy.min_scalar_type(len(firsts)))
    return Call(with_repeats, ([objects[at] for at in numpy.sort(firsts).tolist()], numbers[codes]))


def with_repeats(objects: list[object], codes: Any) -> list[object]:
    return list(map(objects.__getitem__, memoryview(codes)))


def has_own_pickling(kind: type) -> bool:
    own = [parent for parent in kind.__mro__ if not parent.__module__.startswith(("numpy", "builtins"))]
    return any(hook in vars(parent) for parent in own for hook in ("__reduce__", "__reduce_ex__"))


def owner_of(array: Any) -> Any:
    """The last array or mutable buffer in the chain that leads to the memory."""
    owner = link = array
    ndarray = sys.modules["numpy"].ndarray
    while link is not None:
        if isinstance(link, mmap.mmap):
            raise Refused("an array mapped from a file cannot be saved")
        if isinstance(link, (ndarray, bytearray, typed_arrays.array)):
            owner = link
        if isinstance(link, memoryview):
            link = link.obj
        elif isinstance(link, ndarray):
            link = ndarray.base.__get__(link)
        else:  # `as_strided` puts an object of its own in between.
            link = link.base if type(link).__name__ == "DummyArray" else None
    return owner


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def in_memory_order(array: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    plain = ndarray.view(array, ndarray)
    return plain.transpose(sorted(range(plain.ndim), key=lambda axis: -plain.strides[axis]))


def is_dense(array: Any) -> bool:
    return bool(in_memory_order(array).flags.c_contiguous)


def flat(array: Any) -> Any:
    return in_memory_order(array).reshape(-1)


def writable_flat(array: Any) -> Any:
    if array.flags.writeable:
        return flat(array)
    array.flags.writeable = True
    view = flat(array)
    array.flags.writeable = False
    return view


def new_array(kind: type, shape: Any, dtype: Any, strides: Any, is_writable: bool, start: int | None) -> Any:
    array = import_module("numpy").ndarray.__new__(kind, shape, dtype, strides=strides)
    if start is not None:
        Loading.read_into(memoryview(flat(array).view("u1")), start)
    array.flags.writeable = is_writable
    return array


def new_view(
    kind: type, shape: Any, dtype: Any, strides: Any, is_writable: bool, owner: Any, offset: int
) -> Any:
    numpy = import_module("numpy")
    memory = writable_flat(owner) if isinstance(owner, numpy.ndarray) else numpy.frombuffer(owner, "u1")
    if dtype.hasobject:
        view = object_view(memory[offset // dtype.itemsize :], shape, strides, memory, offset)
        view = view if kind is numpy.ndarray else view.view(kind)
    else:
        view = numpy.ndarray.__new__(kind, shape, dtype, memory, offset, strides)
    view.flags.writeable = is_writable
    return view


def object_view(rest: Any, shape: Any, strides: Any, memory: Any, offset: int) -> Any:
    numpy = sys.modules["numpy"]
    try:
        return numpy.ndarray(shape, rest.dtype, memory, offset, strides)
    except TypeError:  # Some versions of numpy make no array of objects from a buffer.
        return numpy.lib.stride_tricks.as_strided(rest, shape, strides)


def fill(array: Any, state: tuple[Any, Any]) -> None:
    attributes, objects = state
    if attributes is not None:
        array.__dict__ = attributes
    if objects is not None:
        slots = writable_flat(array)
        for index, value in enumerate(objects):
            slots[index] = value
