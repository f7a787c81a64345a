"""Looks at a bounded part of a value, to learn which objects it holds. It runs none of the user's code."""

from __future__ import annotations

import builtins
import sys
from collections import deque
from gc import get_referents
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType

from ..stale import file_of, is_the_users
from . import libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Union

    from .functions import Functions
    from .syntax import Facts

    # An object's id, or the name of something that is not looked into.
    Part = Union[int, str]

MOST_OBJECTS = 1000
MOST_STEPS = 5000  # Numbers and texts are steps, but not objects.
MOST_ITEMS = 5_000_000  # In arrays of objects, where only the types are looked at.
SAMPLE = 20
MOST_TEXTS = 50
LONGEST_TEXT = 10_000
CONTAINERS = (list, dict, set, tuple, frozenset, deque)
ATOMS = {type(None), bool, int, float, complex, bytes}
COMPILED_FUNCTIONS = {
    "ufunc",
    "_ArrayFunctionDispatcher",
    "cython_function_or_method",
    "fused_cython_function",
}
OWN_MODULES = "@own modules"
CHARTS = "@charts"


class Footprint:
    """Two values share state if what one `writes` meets what the other `holds`."""

    def __init__(self) -> None:
        self.holds: set[Part] = set()
        self.writes: set[Part] = set()  # What a change at any depth may touch.
        self.top: set[Part] = set()  # What `x[k] = v` or `x.append(v)` touches.
        self.restless: set[Part] = set()  # What any use changes, as with an iterator.
        self.models: set[Part] = set()  # What `fit` changes.
        # These stand for all that was not looked into: the rest of a large value, or a library's own state.
        self.links: set[str] = set()
        self.is_partial = False
        self.is_flat = False  # Holds no other object that can change.
        self.is_table = False  # A frame or an array that is flat.
        self.library: str | None = None  # The value is this package, or one of its classes or functions.
        self.has_charts = False
        self.has_files = False
        self.meddles = False
        self.reaches_any_name = False
        self.functions: list[Facts] = []
        self.is_definition = False  # The value is a class or a function of the cells'.
        self.words: set[str] = set()  # The names of the libraries' functions that it holds.
        self.texts: list[str] = []

    def link(self, links: set[str]) -> None:
        for parts in (self.holds, self.writes, self.top):
            parts.update(links)
        self.links |= links


NOTHING = Footprint()


def state_of(module: str) -> str | None:
    """The name for the inner state of a module's package, unless the package is known to have none."""
    package = module.partition(".")[0]
    path = None if package == "builtins" else file_of(sys.modules.get(package))  # That has the cells' path.
    if isinstance(path, str) and is_the_users(path) and "/.packages/" not in path:
        return OWN_MODULES
    if package in libraries.KNOWN:
        return None
    return f"@{package.lstrip('_')}" if path or package in sys.builtin_module_names else OWN_MODULES


def module_of(value: object) -> str:
    module = getattr(value, "__module__", None)
    # Cython's own types serve whichever library was compiled with it.
    return module if isinstance(module, str) and not module.startswith(("_cy", "cython")) else "builtins"


class Kind:
    """What a class says of its instances."""

    def __init__(self, cls: type) -> None:
        modules = [module_of(base) for base in cls.__mro__]
        packages = {module.partition(".")[0] for module in modules}
        names = {base.__name__ for base, module in zip(cls.__mro__, modules) if module != "__main__"}
        self.is_own = "__main__" in packages
        self.is_immutable = not self.is_own and not names.isdisjoint(libraries.IMMUTABLE_TYPES)
        self.is_array = "ndarray" in names
        self.is_frame = "NDFrame" in names
        self.is_index = "Index" in names and "pandas" in packages
        self.is_model = "BaseEstimator" in names
        self.is_chart = not packages.isdisjoint(libraries.CHARTS)
        self.is_file = "_IOBase" in names and names.isdisjoint({"StringIO", "BytesIO"})
        has_next = any("__next__" in vars(base) for base in cls.__mro__)
        self.is_restless = has_next or not names.isdisjoint(libraries.RESTLESS_TYPES)
        is_data = self.is_own or not names.isdisjoint({"_spbase", "spmatrix", "dict", "tuple"})
        self.is_restless |= not (is_data or packages <= libraries.PASSIVE)
        self.states = {state for module in modules if module != "__main__" and (state := state_of(module))}
        self.container: Any = next((base for base in CONTAINERS if issubclass(cls, base)), None)


class Walk:
    def __init__(self, namespace: dict[str, Any], functions: Functions, kinds: dict[type, Kind]) -> None:
        self.namespace = namespace
        self.functions = functions
        self.kinds = kinds
        self.found = Footprint()
        self.queue: deque[object] = deque()
        self.seen: dict[int, object] = {}  # Holds the objects, so that no id is used twice in one walk.
        self.items_left = MOST_ITEMS

    def footprint_of(self, root: object) -> Footprint:
        found = self.found
        self.queue.append(root)
        self.step(is_root=True)
        own_parts = len(found.holds)
        for _ in range(MOST_STEPS):
            if not self.queue or len(self.seen) >= MOST_OBJECTS:
                break
            self.step(is_root=False)
        found.is_partial |= bool(self.queue)
        found.is_flat = len(found.holds) == own_parts and not found.is_partial and not found.links
        kind = self.kinds.get(type(root))
        found.is_table = found.is_flat and kind is not None and (kind.is_frame or kind.is_array)
        if not found.top:
            found.top = set(found.writes)
        if found.is_partial:
            found.link({f"rest of {id(root)}"})
        if found.restless:
            found.restless |= found.links
        return found

    def step(self, *, is_root: bool) -> None:
        value: Any = self.queue.popleft()
        cls, found = type(value), self.found
        if cls in ATOMS or id(value) in self.seen:
            return
        if cls is str:
            if len(found.texts) < MOST_TEXTS and len(value) <= LONGEST_TEXT:
                found.texts.append(value)
            return
        self.seen[id(value)] = value
        if value is self.namespace or value is sys.modules.get("__main__"):
            found.reaches_any_name = True
        elif issubclass(cls, ModuleType):
            self.library(object.__getattribute__(value, "__dict__").get("__name__", ""), is_root)
        elif issubclass(cls, type):
            self.a_class(value, is_root)
        elif cls is FunctionType:
            self.function(value, is_root)
        elif cls in (BuiltinFunctionType, MethodType):
            self.method(value, is_root)
        elif cls is CodeType:
            if value.co_filename.startswith("<") and not value.co_filename.startswith("<frozen"):
                found.functions += self.functions.facts_of(value)
        elif cls is FrameType:
            outer = (value.f_globals, value.f_builtins, value.f_back)
            self.queue += [each for each in get_referents(value) if not any(each is one for one in outer)]
        else:
            self.instance(value, is_root)

    def hold(self, part: Part) -> None:
        self.found.holds.add(part)
        self.found.writes.add(part)

    def library(self, module: str, is_root: bool) -> None:
        package = str(module).partition(".")[0]
        if is_root:
            self.found.library = package
        self.found.has_charts |= package in libraries.CHARTS
        if state := state_of(package):
            self.unknown({state})

    def unknown(self, states: set[str]) -> None:
        self.found.link(states)
        self.found.restless.update(states)
        self.found.meddles = self.found.has_files = True

    def definition(self, value: object, data: list[object], is_root: bool) -> None:
        """Calling a function or a class changes it only if it has data of its own."""
        self.found.holds.add(id(value))
        if data:
            self.found.writes.add(id(value))
        if is_root:
            self.found.top.add(id(value))
            self.found.is_definition = True

    def a_class(self, cls: type, is_root: bool) -> None:
        if module_of(cls) != "__main__":
            self.library(module_of(cls), is_root)
            return
        data: list[object] = []
        for name, member in list(vars(cls).items()):
            if type(member) is property:
                self.queue += [member.fget, member.fset, member.fdel]
            elif type(member) in (staticmethod, classmethod):
                self.queue.append(member.__func__)
            elif type(member) is FunctionType:
                self.queue.append(member)
            elif not (name.startswith("__") or self.kind_of(type(member)).is_immutable and name[0] == "_"):
                data.append(member)
        self.definition(cls, data, is_root)
        self.queue += [*data, *cls.__bases__, type(cls)]

    def function(self, function: FunctionType, is_root: bool) -> None:
        if function.__globals__ is self.namespace or function.__globals__.get("__name__") == "__main__":
            self.found.functions += self.functions.facts_of(function.__code__)
            data = list(vars(function).values())
            self.definition(function, data, is_root)
            self.queue += [*data, function.__defaults__, *(function.__kwdefaults__ or {}).values()]
            self.queue += function.__closure__ or ()
            return
        module = function.__globals__.get("__name__", "")
        if not str(module).startswith("namedtuple_"):
            self.library(module, is_root)
        self.found.words.add(function.__name__)
        # A library's decorator keeps the cell's function in its closure.
        if module_of(function) == "__main__" or "<locals>" in function.__qualname__:
            self.queue += function.__closure__ or ()

    def method(self, method: Any, is_root: bool) -> None:
        owner = method.__self__
        function = method.__func__ if type(method) is MethodType else method
        is_named = type(function) in (FunctionType, BuiltinFunctionType)
        word = function.__name__ if is_named or type(function).__name__ in COMPILED_FUNCTIONS else ""
        self.found.words.add(word)
        if owner is None or type(owner) is ModuleType:
            self.library(module_of(method), is_root)
        else:
            self.found.meddles |= word in libraries.CHANGES_ITS_OWNER or word.startswith(
                ("__", "fit", "set_")
            )
            self.queue += [owner, function]

    def kind_of(self, cls: type) -> Kind:
        kind = self.kinds.get(cls) or Kind(cls)
        if not kind.is_own:  # A cell's class must be free to go.
            self.kinds[cls] = kind
        return kind

    def instance(self, value: Any, is_root: bool) -> None:
        cls, found = type(value), self.found
        kind = self.kind_of(cls)
        if kind.is_immutable:
            return
        if kind.is_own:
            self.queue.append(cls)
        if kind.states:
            self.unknown(kind.states)
        if kind.is_array:
            self.array(value)
        elif kind.is_frame:
            self.frame(value)
        elif kind.is_index:
            self.hold(id(value))
            self.labels(value)
        elif kind.is_chart:
            self.chart(value)
        elif cls.__name__ in COMPILED_FUNCTIONS:
            found.words.add(value.__name__)
            self.library(module_of(value), is_root)
            if cls.__name__ == "ufunc" and "(vectorized)" in value.__name__:
                self.queue += get_referents(value)  # `frompyfunc` has wrapped a function.
        elif cls.__name__ == "DictWrapper":  # This is `pandas.options`.
            self.library("pandas", is_root)
        else:
            self.any_object(value, kind, is_root)

    def any_object(self, value: Any, kind: Kind, is_root: bool) -> None:
        found = self.found
        if type(value) not in (tuple, frozenset):
            self.hold(id(value))
        if is_root and type(value) in CONTAINERS:
            found.top.add(id(value))
        if kind.is_restless:
            found.restless.add(id(value))
        found.has_files |= kind.is_file
        if kind.is_model:
            found.models.add(id(value))
            options = vars(value)
            found.meddles |= options.get("copy") is False or options.get("copy_X") is False
        if kind.container and kind.container.__len__(value) > MOST_OBJECTS - len(self.queue) + SAMPLE:
            found.is_partial = True
            items = dict.values(value) if kind.container is dict else kind.container.__iter__(value)
            self.queue += islice(items, SAMPLE)
            return
        inside = get_referents(value)
        if kind.is_restless:
            # A suspended generator refers to its globals, of which its code says which it uses.
            inside = [each for each in inside if each is not self.namespace and each is not vars(builtins)]
        found.is_partial |= len(inside) > 2 * (MOST_OBJECTS + SAMPLE)
        self.queue += inside[: 2 * (MOST_OBJECTS + SAMPLE)]

    def objects_in(self, array: Any) -> None:
        """One list in a long column of texts can be shared, so a sample of the column would not do."""
        for field in array.dtype.names or () if array.dtype.hasobject else ():
            self.objects_in(array[field])
        if array.dtype.kind != "O":
            return
        items = array.ravel("K")
        if len(items) > self.items_left:
            self.found.is_partial, items = True, items[:SAMPLE]
        self.items_left = max(self.items_left - len(items), 0)
        types = set(map(type, items.flat)) - ATOMS - {str}
        if changeable := {cls for cls in types if not self.kind_of(cls).is_immutable}:
            objects = list(islice((each for each in items.flat if type(each) in changeable), 5 * SAMPLE + 1))
            self.found.is_partial |= len(objects) > 5 * SAMPLE
            self.queue += objects

    def memory_of(self, array: Any, *, holds_only_texts: bool = False) -> int:
        """Returns the id of the array that owns the memory, and queues what else the array holds."""
        ndarray = sys.modules["numpy"].ndarray
        if not holds_only_texts:
            self.objects_in(ndarray.view(array, ndarray))
        while issubclass(type(base := ndarray.base.__get__(array)), ndarray):
            array = base
        # What `as_strided` gives has a stand-in as its base, which holds the real array.
        if base is not None:
            self.queue.append(base)
        return id(array)

    def array(self, array: Any) -> None:
        memory = self.memory_of(array)
        self.hold(memory)
        self.found.holds.add(-memory)
        self.queue += get_referents(array)  # A subclass's attributes, such as a mask.

    def labels(self, index: Any) -> None:
        values = vars(index).get("_data")
        if self.kind_of(type(values)).is_array:
            self.objects_in(values)

    def frame(self, frame: Any) -> None:
        """With copy-on-write, a change to a frame can show in an array, but never in another frame."""
        pandas = sys.modules["pandas"]
        copies = int(pandas.__version__.partition(".")[0]) >= 3
        self.hold(id(frame))
        manager = vars(frame).get("_mgr")
        for block in getattr(manager, "blocks", ())[:MOST_OBJECTS]:
            values = block.values
            inner = [values, *(getattr(values, name, None) for name in ("_ndarray", "_data"))]
            arrays = [each for each in inner if self.kind_of(type(each)).is_array]
            is_text = type(values).__name__ == "StringArray"
            for memory in [self.memory_of(each, holds_only_texts=is_text) for each in arrays] or [id(values)]:
                self.found.holds.add(memory)
                self.found.writes.add(-memory if copies else memory)
        axes, attrs = getattr(manager, "axes", ()), vars(frame).get("_attrs", {})
        for index in axes:
            self.labels(index)
        self.queue += dict.values(attrs)
        labels = {*map(id, axes), id(vars(frame).get("_attrs", frame))}
        self.found.holds |= labels
        if not copies:
            self.found.writes |= labels

    def chart(self, value: Any) -> None:
        """Nearly every method of a chart changes it, and matplotlib's parts change their figure."""
        attributes = getattr(value, "__dict__", {})
        figures = [attributes.get(name) for name in ("figure", "_parent_figure", "_figure", "_parent")]
        self.hold(id(value))
        self.found.restless.add(id(value))
        self.found.has_charts = True
        self.queue += figures
        if type(value).__name__ == "RcParams":
            self.hold(CHARTS)
            self.found.restless.add(CHARTS)
