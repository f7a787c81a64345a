"""Reads and rearranges a set's hash table, for which Python has no interface. See CPython's setobject.h."""

from __future__ import annotations

import struct
import sys
from array import array
from functools import cache
from itertools import compress
from typing import Any

from ..own_imports import OwnImports
from .scope import Refused

# Slots ever used, slots in use, the size less one, the table, a frozenset's hash, and where `pop` goes on.
HEAD = struct.Struct("nnnNnn")
SLOT = struct.Struct("nn")  # An element's address, and its hash.
REMOVED = -1  # The hash in a slot whose element was removed.
SMALLEST = 8  # A table of this many slots lies in the set itself.

# Which slots have an element, the slots of removed ones, the hashes' sum, and where `pop` goes on.
Layout = tuple[bytes, list[int], int, int]


class Tables:
    def __init__(self) -> None:
        with OwnImports():
            import ctypes

        self.ctypes = ctypes
        self.allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(
            ("PyMem_Malloc", ctypes.pythonapi)
        )
        self.free = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyMem_Free", ctypes.pythonapi))
        probe = {1, 2, 3}
        probe.remove(2)
        if self.head(probe) != (3, 2, SMALLEST - 1, address_of_head(probe) + HEAD.size, -1, 0):
            raise Refused("this Python lays its sets out in an unknown way")
        self.removed_mark = self.slots(probe)[4]

    def head(self, one: object) -> tuple[int, ...]:
        return HEAD.unpack(self.ctypes.string_at(address_of_head(one), HEAD.size))

    def slots(self, one: object) -> array[int]:
        _, _, mask, table, _, _ = self.head(one)
        return array("l", self.ctypes.string_at(table, (mask + 1) * SLOT.size))

    def are_alike(self, one: object, other: object) -> bool:
        return self.head(one)[5] == self.head(other)[5] and self.slots(one) == self.slots(other)

    def read(self, one: object) -> Layout:
        slots = self.slots(one)
        is_used, hashes = bytearray(map(bool, slots[::2])), slots[1::2]
        removed = list(compress(range(len(hashes)), map(REMOVED.__eq__, hashes)))
        for at in removed:
            is_used[at] = 0
        return bytes(is_used), removed, sum(compress(hashes, is_used)), self.head(one)[5]

    def write(self, one: Any, items: list[object], layout: Layout) -> bool:
        """Moves only the set's own elements, so no reference count changes. Refuses a layout that is off."""
        is_used, removed, hash_sum, finger = layout
        held = {item: item for item in (set if isinstance(one, set) else frozenset).__iter__(one)}
        if not len(held) == len(items) == sum(is_used) or not all(item in held for item in items):
            return False
        elements = [held[item] for item in items]
        hashes = list(map(hash, elements))
        if sum(hashes) != hash_sum or len(set(map(id, elements))) != len(one):
            return False
        slots = array("l", bytes(len(is_used) * SLOT.size))
        for at, element, its_hash in zip(compress(range(len(is_used)), is_used), elements, hashes):
            slots[2 * at], slots[2 * at + 1] = id(element), its_hash
        for at in removed:
            slots[2 * at], slots[2 * at + 1] = self.removed_mark, REMOVED
        self.replace_table(one, slots.tobytes(), len(elements) + len(removed), finger)
        return True

    def replace_table(self, one: object, slots: bytes, ever_used: int, finger: int) -> None:
        _, in_use, _, old, own_hash, _ = self.head(one)
        inside, count = address_of_head(one) + HEAD.size, len(slots) // SLOT.size
        table = inside if count == SMALLEST else self.allocate(len(slots))
        if not table:
            raise MemoryError
        # One write changes the set, so the collector and other threads never see it half done.
        change = HEAD.pack(ever_used, in_use, count - 1, table, own_hash, finger)
        if table == inside:
            change += slots
        else:
            self.ctypes.memmove(table, slots, len(slots))
        self.write_at_once(address_of_head(one), change)
        if old != inside:
            self.free(old)

    def write_at_once(self, address: int, data: bytes) -> None:
        """`memmove` would let other threads run meanwhile."""
        (self.ctypes.c_char * len(data)).from_address(address).raw = data


def address_of_head(one: object) -> int:
    return id(one) + object.__basicsize__


@cache
def tables() -> Tables:
    if sys.implementation.name != "cpython":
        raise Refused("only CPython's sets can be put back in order")
    return Tables()
