"""Reads pickles into a graph of steps, and runs only those that one variable needs.

That is how a failure costs the variables that lead to the failed object, and no others, even
though the pickle of one variable can hold objects that later ones share.
"""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from ..own_imports import OwnImports
from .places import Moves
from .scope import COSTS_ONE_VARIABLE, Refused

STEPS_PER_REPORT = 50_000
CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}


# Where the functions that 0.1.0's files name are now.
MOVED = {
    ("ambient", "set_random_state"): ("random", "set_state"),
    ("ambient", "set_numpy_options"): ("numpy", "set_options"),
    ("ambient", "set_numpy_state"): ("numpy", "set_random_state"),
    ("ambient", "set_pandas_options"): ("pandas", "set_options"),
    ("ambient", "set_matplotlib_params"): ("matplotlib", "set_params"),
    ("arrays", "new_object"): ("pandas", "new_object"),
    ("arrays", "share"): ("pandas", "share"),
    ("arrays", "numpy_nan"): ("numpy", "nan"),
    ("leftovers", "closed_database"): ("sqlite", "closed_database"),
    ("leftovers", "set_up_log_file"): ("logging", "set_up_handler"),
    ("natives", "set_up_logger"): ("logging", "set_up_logger"),
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, path: str) -> Any:
        return find(module, path)

    def persistent_load(self, value: object) -> object:
        return value


class Node:
    """An object: its first step makes it, and the others fill it."""

    __slots__ = ("is_finished", "is_in_memo", "steps", "value")

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.value: Any = None
        self.is_finished = self.is_in_memo = False


class Step:
    __slots__ = ("action", "error", "hashes", "inputs", "is_done", "number", "result")

    def __init__(self, number: int, action: Any, inputs: list[Any], result: Node | None) -> None:
        self.number = number
        self.action = action
        self.inputs = inputs
        self.result = result
        self.is_done = False
        self.error: BaseException | None = None
        self.hashes: Any = ()

    def run(self) -> None:
        values = [each.value if type(each) is Node else each for each in self.inputs]
        if self.action in KEYS:
            pairs = zip(self.inputs[KEYS[self.action]], values[KEYS[self.action]])
            self.hashes = [(key, hash(key)) for source, key in pairs if type(source) is Node]
        value = self.action(*values)
        if self.result is not None:
            self.result.value = value
        self.is_done = True


class Replay:
    def __init__(self, memo: list[Any], on_progress: Callable[[], None], moves: Moves) -> None:
        with OwnImports():
            from pickletools import code2op  # type: ignore[attr-defined, unused-ignore]

        self.opcodes = {code.encode("latin-1"): opcode for code, opcode in code2op.items()}
        self.memo = memo
        self.on_progress = on_progress
        self.moves = moves if moves.new else None
        self.count = 0

    def tick(self) -> int:
        self.count += 1
        if not self.count % STEPS_PER_REPORT:
            self.on_progress()
        return self.count

    def read(self, stream: io.BufferedReader) -> Node:
        """Reads one pickle, and runs nothing."""
        stack: list[Any] = []
        marks: list[int] = []

        def take(count: int | None) -> list[Any]:
            start = marks.pop() if count is None else len(stack) - count
            taken = stack[start:]
            del stack[start:]
            return taken

        while True:
            opcode = self.opcodes[stream.read(1)]
            name = opcode.name
            number = self.tick()
            if name == "BYTEARRAY8":
                stack.append(bytearray(int.from_bytes(stream.read(8), "little")))
                stream.readinto(stack[-1])
                if self.moves:
                    self.moves.check(stack[-1])
                continue
            argument = opcode.arg.reader(stream) if opcode.arg else None
            if name == "MEMOIZE":
                self.memo.append(stack[-1])
                if type(stack[-1]) is Node:
                    stack[-1].is_in_memo = True
            elif name in ("BINGET", "LONG_BINGET"):
                stack.append(self.memo[argument])  # type: ignore[index]
            elif name in MAKERS:
                action, count = MAKERS[name]
                node = Node()
                inputs = self.moves.parts(take(count)) if self.moves and action is pack else take(count)
                node.steps.append(Step(number, action, inputs, node))
                stack.append(node)
            elif name in FILLERS:
                action, count = FILLERS[name]
                inputs = take(count)
                stack[-1].steps.append(Step(number, action, [stack[-1], *inputs], None))
            elif name == "MARK":
                marks.append(len(stack))
            elif name == "POP":
                keep_if_filler(stack.pop())
            elif name == "POP_MARK":
                take(None)
            elif name == "STOP":
                return stack.pop()  # type: ignore[no-any-return]
            elif name in CONSTANTS:
                stack.append(CONSTANTS[name])
            elif name.startswith(("BIN", "SHORT_BIN", "LONG")) and name != "BINPERSID":
                stack.append(self.moves.constant(argument) if self.moves else argument)
            elif name not in ("PROTO", "FRAME", "BINPERSID"):
                raise Refused(f"its pickle uses {name}, which is not supported")

    def build(self, root: Node) -> Any:
        nodes, seen = [root], {root}
        for node in nodes:
            self.tick()
            for step in node.steps:
                if step.error is not None:
                    raise step.error.with_traceback(None)
                for each in step.inputs:
                    if type(each) is Node and not each.is_finished and each not in seen:
                        seen.add(each)
                        nodes.append(each)
        steps = sorted((step for node in nodes for step in node.steps), key=lambda step: step.number)
        try:
            for step in steps:
                self.tick()
                if not step.is_done:
                    step.run()
            for step in steps:
                if step.hashes and any(hash(key) != before for key, before in step.hashes):
                    raise half_built_key()
        except NameError:
            raise  # The step is tried again once more variables are loaded.
        except COSTS_ONE_VARIABLE as error:
            step.error = error
            raise
        for node in nodes:
            node.is_finished = True
            node.steps = []
        return root.value


def keep_if_filler(dropped: Any) -> None:
    """A recipe's `fill(target, state)` is a call whose result is dropped, and whose pair is not kept."""
    if type(dropped) is Node and not dropped.is_in_memo and dropped.steps[0].action is call:
        pair = dropped.steps[0].inputs[1]
        if type(pair) is Node and not pair.is_in_memo:
            pair.steps[0].inputs[0].steps.append(dropped.steps[0])


def half_built_key() -> Refused:
    return Refused("it has a cycle through a key whose hash depends on that cycle")


def find(module: str, path: str) -> object:
    if moved := MOVED.get((module.removeprefix(f"{__package__}."), path)):
        module, path = f"{__package__}.libraries.{moved[0]}", moved[1]
    found = import_module(module)
    for name in path.split("."):
        found = getattr(found, name)
    return found


def call(function: Any, arguments: Any) -> object:
    return function(*arguments)


def new(kind: Any, arguments: Any, options: Any = None) -> object:
    return kind.__new__(kind, *arguments, **options or {})


def pack(*items: object) -> object:
    return items


def freeze(*items: object) -> object:
    if len(frozen := frozenset(items)) < len(items):
        raise half_built_key()
    return frozen


def add(target: set[object], *items: object) -> None:
    expected = len(target) + len(items)
    target.update(items)
    if len(target) < expected:
        raise half_built_key()


def set_items(target: Any, *items: object) -> None:
    expected = len(target) + len(items) // 2 if type(target) is dict else 0
    for key, value in zip(items[::2], items[1::2]):
        target[key] = value
    if expected and len(target) < expected:
        raise half_built_key()


def append(target: Any, *items: object) -> None:
    if hasattr(target, "extend"):
        target.extend(list(items))
    else:
        for item in items:
            target.append(item)


def set_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    for name, value in (attributes or {}).items():
        target.__dict__[sys.intern(name) if type(name) is str else name] = value
    for name, value in (slots or {}).items():
        setattr(target, name, value)


# Each opcode's action, and how many inputs it takes. None is all since the last mark.
MAKERS: dict[str, tuple[Any, int | None]] = {
    "EMPTY_LIST": (list, 0),
    "EMPTY_DICT": (dict, 0),
    "EMPTY_SET": (set, 0),
    "TUPLE": (pack, None),
    "TUPLE1": (pack, 1),
    "TUPLE2": (pack, 2),
    "TUPLE3": (pack, 3),
    "FROZENSET": (freeze, None),
    "STACK_GLOBAL": (find, 2),
    "REDUCE": (call, 2),
    "NEWOBJ": (new, 2),
    "NEWOBJ_EX": (new, 3),
}
FILLERS: dict[str, tuple[Any, int | None]] = {
    "APPEND": (append, 1),
    "APPENDS": (append, None),
    "SETITEM": (set_items, 2),
    "SETITEMS": (set_items, None),
    "ADDITEMS": (add, None),
    "BUILD": (set_state, 1),
}
KEYS: dict[Any, slice] = {freeze: slice(None), add: slice(1, None), set_items: slice(1, None, 2)}
