"""Which modules were imported, and from which files. A file of the project's is saved as it was then."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

from ..watching.groups import package_of
from ..watching.places import attributes_of
from .scope import COSTS_ONE_VARIABLE, Loading, Recipe, Scope, reason_for, then


def origins(scope: Scope) -> dict[str, Any]:
    files: dict[str, tuple[str, str | None]] = {}
    groups = scope.watch.groups
    usual = tuple(os.path.join(folder, "") for folder in scope.initial_path if folder.endswith("-packages"))
    for name, group in groups.items():
        file = attributes_of(group.module).get("__file__")
        if group.is_own and (source := scope.stale.sources.get(file)) and source.text is not None:
            files[name] = file, source.text.decode("latin-1")
        elif (
            isinstance(file, str)
            and "." not in name
            and not group.is_standard
            and not group.is_test
            and not file.startswith(usual)
        ):
            files[name] = file, None
    imports = {name: folder for name, folder in scope.watch.imports.items() if name in groups}
    return {"files": files, "imports": {name: at for name, at in imports.items() if not groups[name].is_test}}


class SameFiles:
    """An import hook that leads each module to the file that it came from, whatever the path now finds."""

    def __init__(self, scope: Scope, saved: dict[str, Any]) -> None:
        self.scope = scope
        self.files = {name: (Loading.moved(file), text) for name, (file, text) in saved["files"].items()}
        self.imports: dict[str, str] = saved["imports"]

    def __enter__(self) -> SameFiles:
        texts = {file: text.encode("latin-1") for file, text in self.files.values() if text is not None}
        self.scope.stale.earlier_texts = texts
        sys.meta_path.insert(1, self)  # The first hook adapts libraries, and asks the others.
        return self

    def __exit__(self, *_: object) -> None:
        self.scope.stale.earlier_texts = {}
        with suppress(ValueError):
            sys.meta_path.remove(self)

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> Any:
        file, text = self.files.get(name, ("", None))
        if not file and any(each.startswith(f"{name}.") for each in self.files):
            return self.namespace_package(name)
        return spec_from_file_location(name, file) if text is not None or os.path.exists(file) else None

    def namespace_package(self, name: str) -> Any:
        """A folder with no `__init__.py` need not be on the path any more either."""
        inner = next(each for each in self.files if each.startswith(f"{name}."))
        file = self.files[inner][0]
        levels = inner.count(".") - name.count(".") + file.endswith("__init__.py")
        found = sys.modules["importlib.machinery"].PathFinder.find_spec(name) if "." not in name else None
        spec = type(sys.__spec__)(name, None, is_package=True)
        spec.submodule_search_locations = [file.rsplit(os.sep, levels)[0]]
        return found or spec

    def import_all(self, skip: dict[str, str], on_step: Callable[[str], None]) -> dict[str, str]:
        """Returns what failed. A module may read files as it loads, so it gets the folder that it had."""
        failed = {}
        for name, folder in self.imports.items():
            step = f"module {name}"
            if step in skip:
                failed[step] = skip[step]
            elif name not in sys.modules:
                try:
                    on_step(step)
                    with suppress(OSError):
                        os.chdir(Loading.moved(folder))
                    import_module(name)
                except COSTS_ONE_VARIABLE as error:
                    # A library's inner parts differ between its versions.
                    if name in self.files or package_of(name) not in sys.modules:
                        step = step if name in self.files else f"module {package_of(name)}"
                        failed[step] = f"it could not be imported again: {reason_for(error)}"
        return failed


def made_module_recipe(module: ModuleType) -> Recipe:
    """For a module that was made by hand or loaded from a path, which no import would find."""
    members = {name: value for name, value in attributes_of(module).items() if name != "__builtins__"}
    if type(members.get("__loader__")).__name__ == "ExtensionFileLoader":
        return load_extension, (members["__name__"], members["__file__"])
    return then(new_module, (type(module),), fill_module, members)


def new_module(kind: type[ModuleType]) -> ModuleType:
    module = ModuleType.__new__(kind)
    ModuleType.__init__(module, "")
    attributes_of(module)["__builtins__"] = vars(sys.modules["builtins"])
    return module


def fill_module(module: ModuleType, members: dict[str, Any]) -> None:
    attributes_of(module).update(members)


def load_extension(name: str, file: str) -> ModuleType:
    spec: Any = spec_from_file_location(name, Loading.moved(file))
    module: ModuleType = spec.loader.create_module(spec)
    spec.loader.exec_module(module)
    return module
