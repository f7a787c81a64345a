"""Memoryviews, which stay views of the same object."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from ..own_imports import OwnImports
from .scope import Recipe, Refused

STRIDES_AND_FORMAT = 0x11C
BUFFER_WORDS = 16


def view_recipe(view: memoryview) -> Recipe:
    try:
        whole = memoryview(view.obj)
    except ValueError:
        return released_view, ()
    if layout(view) == layout(whole) and address(view) == address(whole):
        return new_view, (view.obj, view.readonly, None)
    if not whole.c_contiguous or not (view.c_contiguous or view.ndim == 1):
        raise Refused("a memoryview with gaps in several dimensions cannot be saved")
    memoryview(bytes(view.itemsize)).cast(view.format)  # type: ignore[call-overload]
    return new_view, (view.obj, view.readonly, (address(view) - address(whole), *layout(view)))


def layout(view: memoryview) -> tuple[Any, ...]:
    return view.format, view.itemsize, view.shape, view.strides


def address(view: memoryview) -> int:
    """Only the C interface says where a view starts."""
    with OwnImports():
        ctypes = import_module("ctypes")
    buffer = (ctypes.c_size_t * BUFFER_WORDS)()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(view), buffer, STRIDES_AND_FORMAT)
    start: int = buffer[0]
    ctypes.pythonapi.PyBuffer_Release(buffer)
    return start


def new_view(owner: Any, is_read_only: bool, part: tuple[Any, ...] | None) -> memoryview:
    view: Any = memoryview(owner)
    if part is not None:
        start, form, size, shape, strides = part
        view = view.cast("B")
        if len(shape) != 1:
            view = view[start : start + (shape[0] * strides[0] if shape else size)].cast(form, shape)
        elif not shape[0]:
            view = view[:0].cast(form)
        else:
            low, high = sorted((start, start + (shape[0] - 1) * strides[0]))
            view = view[low : high + size].cast(form)[:: strides[0] // size]
    return view.toreadonly() if is_read_only else view  # type: ignore[no-any-return]


def released_view() -> memoryview:
    with memoryview(b"") as view:
        return view
