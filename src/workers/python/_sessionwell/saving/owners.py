"""Objects that belong to a module. A copy would not be the one that the module goes on using."""

from __future__ import annotations

import builtins
import io
import sys
import zlib
from contextlib import suppress
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..watching.places import attributes_of
from ..watching.watch import Watch
from .inside import refill_attributes as refill_attributes  # Files of 0.1.0 name it here.
from .inside import way_to
from .origins import made_module_recipe
from .scope import Loading, Recipe, Refused, then

CONTAINERS = (dict, list, set, bytearray)
VALUES = {str, int, float, bool, bytes, tuple, frozenset, complex, type(None)}
STANDARD_STREAMS = ("stdin", "stdout", "stderr", "__stdin__", "__stdout__", "__stderr__")


class Owners:
    def __init__(self, namespace: dict[str, Any], watch: Watch) -> None:
        self.namespace = namespace
        self.watch = watch
        self.places: dict[int, list[tuple[str, str]]] = {}
        self.modules: dict[str, dict[str, Any]] = {}
        self.containers: dict[int, object] = {}
        for name, module in list(sys.modules.items()):
            if issubclass(type(module), ModuleType) and attributes_of(module) is not namespace:
                self.add(name, attributes_of(module))
        self.names_by_globals = {id(members): name for name, members in reversed(self.modules.items())}
        # The modules that no import would find, by the id of their globals.
        held = [each for each in (*namespace.values(), *watch.modules.values()) if type(each) is ModuleType]
        self.made = {id(vars(each)): each for each in held if id(vars(each)) not in self.names_by_globals}
        self.made.pop(id(namespace), None)

    def add(self, module: str, members: dict[str, Any]) -> None:
        self.modules[module] = members
        group = self.watch.groups.get(module)
        if group and group.is_own:  # Its data is saved whole, and the watch knows the way to the rest.
            return
        for name, value in list(members.items()):
            # A variable that was once a cell's result is `_3` or `__` too, and no module owns it.
            is_result = module == "builtins" and (not name.strip("_") or name[1:].isdigit())
            if id(type(value)) not in VALUE_IDS and name != "__builtins__" and not is_result:
                self.places.setdefault(id(value), []).append((module, name))
                if id(type(value)) in CONTAINER_IDS and not name.startswith("__"):
                    self.containers[id(value)] = value

    def place_of(self, value: object) -> tuple[str, str] | None:
        places = self.places.get(id(value))
        if not places:
            return None
        home = package_of(type(value).__module__)
        is_homeless = home in ("builtins", "io", "thread", "functools")

        def owns(module: str, name: str) -> bool:
            if module == "sys" and name in STANDARD_STREAMS:
                return is_standard_stream(value)
            if name == "_" or (module == "sys" and name.startswith("last_")):
                return False
            is_imported = self.namespace.get(name) is value
            return is_homeless or is_imported or package_of(module) == home

        # The first module that holds an object is most likely the one that made it.
        return next((place for place in places if owns(*place)), None)

    def reference(self, value: object) -> Recipe | None:
        place = self.place_of(value)
        return None if place is None else (member, (*place, type(value).__name__))

    def globals_of_cells(self) -> list[tuple[object, Recipe]]:
        return [(self.namespace, (globals_of, (None,))), (vars(builtins), (globals_of, ("builtins",)))]

    def shared_containers(self) -> list[tuple[object, Recipe]]:
        """The pickler asks us nothing about a dict or a list, so the likeliest are written ahead."""
        found: dict[int, tuple[object, Recipe]] = {}
        candidates = [*self.namespace.values(), sys.path, sys.modules, sys.argv]
        for value in candidates:
            if not any(type(value) is kind for kind in CONTAINERS) or id(value) in found:
                continue
            is_written = value is self.namespace or value is vars(builtins)
            if not is_written and (recipe := self.container_recipe(value)):
                found[id(value)] = value, recipe
        if isinstance(marker := self.modules.get("argparse", {}).get("SUPPRESS"), str):
            found[id(marker)] = (
                marker,
                (member, ("argparse", "SUPPRESS", "str")),
            )  # argparse uses `is`.
        return list(found.values())

    def container_recipe(self, value: Any) -> Recipe | None:
        if id(value) in self.names_by_globals:
            return globals_of, (self.names_by_globals[id(value)],)
        if id(value) in self.made:
            return vars, (self.made[id(value)],)
        place = self.place_of(value)
        if place is None:
            inner = self.watch.finder.seen.get(id(value))
            is_librarys = inner and not (inner.anchor or inner.group.is_own or inner.group.is_familiar)
            return way_to(inner) if inner and is_librarys else None
        if place[0] == "sys":
            return member, (*place, type(value).__name__)
        return then(container, (*place, type(value)), refill, value.copy())

    def reference_counts(self) -> list[int]:
        return list(map(sys.getrefcount, self.containers.values()))

    def module_recipe(self, module: ModuleType) -> Recipe:
        members = attributes_of(module)
        if members is self.namespace:
            return import_module, ("__main__",)
        name = members.get("__name__")
        if sys.modules.get(name) is not module:
            name = self.names_by_globals.get(id(members))
        if name is None:
            self.made[id(members)] = module
            return made_module_recipe(module)
        parts = [part for part in self.modules if part.startswith(name + ".") and "__main__" not in part]
        return import_with_parts, (name, parts)


VALUE_IDS = set(map(id, VALUES))  # Ids, because a metaclass can make a class unhashable.
CONTAINER_IDS = set(map(id, CONTAINERS))


def package_of(module: object) -> str:
    return str(module).partition(".")[0].lstrip("_")


def is_standard_stream(stream: Any) -> bool:
    """False for a file or a buffer that a cell has put in a standard stream's place."""
    if isinstance(stream, io.StringIO):
        return False
    try:
        return bool(stream.fileno() <= 2)
    except Exception:
        return True


def is_importable(thing: Any) -> bool:
    module = getattr(thing, "__module__", None)
    if not isinstance(module, str) or module == "__main__":
        return False
    found = sys.modules.get(module)
    for name in (getattr(thing, "__qualname__", None) or thing.__name__).split("."):
        found = getattr(found, name, None)
    return found is thing


def member(module: str, name: str, kind: str) -> object:
    value = getattr(import_module(module), name)
    # A module's function may be a bound method in another version, as `display` was in 0.1.0.
    is_same_kind = type(value).__name__ == kind or {type(value).__name__, kind} == {"function", "method"}
    if not is_same_kind and name not in STANDARD_STREAMS:
        raise Refused(f"it was {module}.{name}, which is now something else")
    return value


def container(module: str, name: str, kind: type) -> object:
    owner = import_module(module)
    if type(getattr(owner, name, None)) is not kind:
        setattr(owner, name, kind())  # A cell had added this container to the module.
    return getattr(owner, name)


def refill(target: Any, contents: Any) -> None:
    target.clear()
    (target.update if isinstance(target, (dict, set)) else target.extend)(contents)


def globals_of(module: str | None) -> dict[str, Any]:
    return Loading.namespace if module is None else vars(import_module(module))


def import_with_parts(name: str, parts: list[str]) -> ModuleType:
    module = import_module(name)
    for part in parts:
        if part not in sys.modules:
            with suppress(Exception):  # Some submodules exist only at run time, and cannot be imported.
                import_module(part)
    return module


def fingerprint(members: dict[str, Any]) -> int:
    """A checksum of a module's code. Files of 0.1.0 have this in place of the module's source."""
    name = members.get("__name__")
    things = list(members.values())
    classes = [thing for thing in things if issubclass(type(thing), type) and thing.__module__ == name]
    things += [thing for kind in classes for thing in vars(kind).values()]
    functions = [thing for thing in things if type(thing) is FunctionType and thing.__globals__ is members]
    return zlib.crc32(ascii(sorted({ascii(outline(thing.__code__)) for thing in functions})).encode())


def outline(constant: object) -> object:
    if isinstance(constant, CodeType):
        return constant.co_name, constant.co_code, constant.co_names, [*map(outline, constant.co_consts)]
    return sorted(map(ascii, constant)) if isinstance(constant, frozenset) else constant
