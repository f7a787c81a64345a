"""Chooses how each object is saved. The pickler does not ask about numbers, strings or containers."""

from __future__ import annotations

import copyreg
import enum
import functools
import pickle
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, ModuleType, TracebackType
from typing import Any

from . import altered, arrays, classes, floats, functions, instances, leftovers, libraries, natives, weak
from .ambient import Ambient
from .container import Writer
from .inside import reference_inside
from .natives import is_a
from .owners import Owners, is_importable
from .scope import Call, Chooser, Recipe, Saving, then
from .tracebacks import traceback_recipe

CACHED = type(functools.lru_cache(len))
TYPE_VARIABLES = ("TypeVar", "ParamSpec", "TypeVarTuple", "TypeAliasType")


class Recipes(pickle.Pickler):
    def __init__(
        self, writer: Writer, owners: Owners, ambient: Ambient, on_code: Callable[[Any], None]
    ) -> None:
        super().__init__(writer, 5)
        self.writer = writer
        self.owners = owners
        self.threads = ambient.threads
        self.saving = Saving(writer, ambient)
        self.libraries = [each.chooser_for for each in libraries.in_use() if hasattr(each, "chooser_for")]
        if stand_in := floats.stand_ins(ambient.memory.setdefault("NaNs", {})):
            self.persistent_id = stand_in  # type: ignore[method-assign, assignment, unused-ignore]
        self.on_code = on_code
        self.choosers: dict[int, tuple[type, Chooser, bool]] = {}
        self.has_own_hashes = False
        self.watched = owners.watch.finder.seen
        # Whether to save the attributes that a class's own pickling may leave out, and whether any were.
        self.saves_whole = True
        self.has_saved_whole = False

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is Call:
            return value.recipe
        if id(kind) not in self.choosers:
            self.choosers[id(kind)] = kind, *self.chooser_for(value)
        _, choose, may_be_owned = self.choosers[id(kind)]
        recipe = self.owners.reference(value) if may_be_owned and id(value) in self.owners.places else None
        if (
            not recipe
            and id(value) in self.watched
            and not issubclass(kind, (type, FunctionType, CACHED, ModuleType))
        ):
            recipe = reference_inside(self.owners.watch, value)
        return recipe or choose(value) or NotImplemented

    def chooser_for(self, value: Any) -> tuple[Chooser, bool]:
        """Returns how to save objects of this object's type, and whether a module can own one."""
        usual, may_be_owned = self.usual_chooser_for(value)
        if id(type(value)) in weak.TARGETS:
            return lambda each: usual(self.noting_targets(each)), may_be_owned
        for chooser_for in self.libraries:
            if special := chooser_for(type(value), self.saving):
                return (lambda each: special(each) or usual(each)), may_be_owned  # noqa: B023
        return usual, may_be_owned

    def usual_chooser_for(self, value: Any) -> tuple[Chooser, bool]:
        kind = type(value)
        if issubclass(kind, type) or kind in (FunctionType, CACHED):
            return self.definition, False
        if issubclass(kind, ModuleType):
            return self.owners.module_recipe, False
        if kind is TracebackType:
            return lambda each: traceback_recipe(each, self.on_code), False
        if kind is CodeType:
            return self.code, False
        if is_a(value, "numpy", "ndarray"):
            return lambda array: arrays.array_recipe(array, self.writer), kind.__name__ == "MaskedConstant"
        if is_a(value, "numpy", "dtype") or is_a(value, "numpy", "generic"):
            return lambda _: None, False
        if issubclass(kind, BaseException):
            return instances.exception_recipe, False
        if issubclass(kind, property):
            return natives.property_recipe, False
        if kind.__module__ == "typing" and kind.__name__ in TYPE_VARIABLES:
            return lambda each: None if is_importable(each) else classes.type_variable_recipe(each), False
        if kind.__module__ == "typing" and kind.__name__ == "NewType":
            return lambda each: None if is_importable(each) else by_attributes(each), False
        if isinstance(kind, Hashable) and kind in natives.RECIPES:
            return natives.RECIPES[kind], True
        if choose := leftovers.chooser_for(kind):
            return choose, True
        if not issubclass(kind, enum.Enum) and altered.may_alter(kind, self.owners.watch):
            return self.unless_live(value, functools.partial(self.whole, instances.Layout(kind))), True
        if is_importable(kind) or not kind.__flags__ & classes.IS_HEAP_TYPE:
            # Pickle would ask an empty instance for `__setstate__`, which a wrapper passes on and fails.
            if instances.is_plain_wrapper(kind):
                return self.unless_live(value, functools.partial(self.instance, instances.Layout(kind))), True
            return self.unless_live(value, lambda _: None), True
        if issubclass(kind, enum.Enum):
            return instances.enum_member_recipe, False
        return self.unless_live(value, functools.partial(self.instance, instances.Layout(kind))), False

    def noting_targets(self, holder: object) -> object:
        ambient = self.saving.ambient
        targets = ambient.memory.setdefault("held weakly", {}).setdefault(ambient.subject, [])
        targets += weak.TARGETS[id(type(holder))](holder)
        return holder

    def unless_live(self, example: object, choose: Chooser) -> Chooser:
        natives.refuse_if_live(example, self.threads)
        if not natives.can_be_live(example):
            return choose

        def check_and_choose(value: object) -> Recipe | None:
            natives.refuse_if_live(value, self.threads)
            return choose(value)

        return check_and_choose

    def definition(self, thing: Any) -> Recipe | None:
        is_function = type(thing) is FunctionType
        is_from_cell = thing.__globals__ is self.owners.namespace if is_function else False
        if not is_from_cell and is_importable(thing):
            return None
        is_from_cell = is_from_cell or getattr(thing, "__module__", None) == "__main__"
        is_built_in = id(thing) in classes.BUILT_IN
        if (
            not is_from_cell
            and not is_built_in
            and (recipe := self.owners.reference(thing) or reference_inside(self.owners.watch, thing))
        ):
            return recipe
        if is_function:
            return functions.function_recipe(thing, self.owners)
        if type(thing) is CACHED:
            return functions.cache_recipe(thing)
        if thing is type(None) or thing is type(...) or thing is type(NotImplemented):
            return None
        self.on_code(thing)
        return classes.class_recipe(thing)

    def code(self, code: CodeType) -> Recipe:
        self.on_code(code)
        return functions.code_recipe(code)

    def whole(self, layout: instances.Layout, value: Any) -> Recipe | None:
        kind = layout.kind
        if not self.saves_whole or (isinstance(kind, Hashable) and kind in copyreg.dispatch_table):
            return None if is_importable(kind) else self.instance(layout, value)
        self.has_own_hashes = self.has_own_hashes or layout.has_own_hash
        recipe = altered.whole_recipe(value)
        if isinstance(recipe, str):
            return None if is_importable(kind) else by_attributes(value)
        self.has_saved_whole = True
        return recipe

    def instance(self, layout: instances.Layout, value: Any) -> Recipe | None:
        self.has_own_hashes = self.has_own_hashes or layout.has_own_hash
        if isinstance(layout.kind, Hashable) and layout.kind in copyreg.dispatch_table:
            return None
        if layout.is_plain:
            return layout.recipe(value)
        recipe = value.__reduce_ex__(5)
        # A string means "the global of this name", which is the very variable being saved.
        return by_attributes(value) if isinstance(recipe, str) else recipe


def by_attributes(value: object) -> Recipe:
    state: Recipe = (vars(value), [], object, None)
    return then(instances.new_instance, (type(value), object, (), {}), instances.fill, state)
