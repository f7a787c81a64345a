"""What a cell or a function does with names, as far as its syntax says."""

from __future__ import annotations

import ast

from . import libraries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any, Union

    Function = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]

INDEXERS = {"loc", "iloc", "at", "iat", "flat"}
LITERALS = (ast.Constant, ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.JoinedStr)
CONSTRUCTORS = ("__init__", "__post_init__")
NEVER = 1 << 60


class Call:
    """`path` is the callee if that is a dotted name. `first` is the first argument, if a text or a name."""

    def __init__(self, node: ast.Call, word: str) -> None:
        self.word = word
        self.path = dotted(node.func)
        self.count = len(node.args)
        self.has_arguments = bool(node.args or node.keywords)
        first = node.args[0] if node.args else None
        self.first_text = text_of(first)
        self.first_name = first.id if isinstance(first, ast.Name) else None
        modes = [*node.args[1:2], *(each.value for each in node.keywords if each.arg == "mode")]
        self.is_changed = False  # The code changes its result, as in `registry()["key"] = 1`.
        self.is_statement = False  # At most, its result is shown.
        self.is_command = False  # Its arguments are constants, and nothing uses its result.
        self.has_write_mode = any(text_of(mode) not in ("r", "rb", "rt") for mode in modes)


class Facts:
    """A time counts the names met so far, in the order in which the code runs."""

    def __init__(self) -> None:
        self.loaded: dict[str, int] = {}  # The time of each name's first use.
        self.exposed: set[str] = set()  # Used while it may still have its earlier value.
        self.stored: dict[str, int] = {}  # How often, where 2 is any number of times.
        self.assigned: dict[str, int] = {}  # The time from which it surely has a new value.
        self.imported: set[str] = set()
        self.sources: dict[str, set[str]] = {}  # The names that its values were made from.
        self.borrowed: set[str] = set()  # Was given an object that something else may hold.
        self.changed: dict[str, int] = {}  # The object itself changes, from that time.
        self.changed_inside: set[tuple[str, ...]] = set()  # Something changes below this dotted name.
        self.assigned_into: set[str] = set()  # An attribute or an item is set below this name.
        self.targets: set[tuple[str, ...]] = set()  # The dotted names that are set or deleted.
        self.fitted: set[str] = set()
        self.meddles = False  # May change anything that it reads.
        self.reaches_any_name = False
        self.words: set[str] = set()
        self.passed_words: set[str] = set()  # Used as values, and so called out of sight.
        self.texts: list[str] = []
        self.calls: list[Call] = []
        self.decorators: list[Call] = []
        self.seeds: list[tuple[str, ...]] = []  # The calls of `seed` that come before any other call.
        self.modules: set[str] = set()
        self.inner: list[tuple[str | None, int, Facts]] = []  # Functions, by the name that would run them.


def text_of(node: ast.AST | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return (*owner, node.attr) if owner else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def last_word(node: ast.AST) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def is_new(node: ast.AST | None) -> bool:
    if isinstance(node, ast.Call):
        may_share = any(each.arg in ("copy", "deep") for each in node.keywords)
        may_share |= last_word(node.func) == "DataFrame" and any(map(dotted, node.args))
        return last_word(node.func) in libraries.GIVES_A_NEW_OBJECT and not may_share
    if isinstance(node, ast.Subscript):
        return isinstance(node.slice, ast.Compare)
    return isinstance(node, (*LITERALS, ast.BinOp, ast.Compare))


class Reader(ast.NodeVisitor):
    def __init__(self) -> None:
        self.facts = Facts()
        self.time = 0
        self.loops = 0
        self.branches = 0
        self.outer_names: set[str] = set()
        self.class_name: str | None = None
        self.is_private = False  # Names that are bound now belong to a class or a comprehension.
        self.being_built: str | None = None
        self.shown: ast.stmt | None = None  # The statement whose value was the cell's result.

    def visit_all(self, nodes: Iterable[ast.AST | None]) -> None:
        for node in nodes:
            if node:
                self.visit(node)

    def perhaps(self, nodes: Iterable[ast.AST | None]) -> dict[str, int]:
        """Reads code that may not run, and returns what is assigned if it does."""
        before = dict(self.facts.assigned)
        self.branches += 1
        self.visit_all(nodes)
        self.branches -= 1
        after, self.facts.assigned = self.facts.assigned, before
        return after

    def load(self, name: str) -> None:
        self.time += 1
        self.facts.loaded.setdefault(name, self.time)
        if name not in self.facts.assigned:
            self.facts.exposed.add(name)

    def store(self, name: str, value: ast.AST | None = None, *, is_whole: bool = False) -> None:
        facts = self.facts
        self.time += 1
        facts.assigned.setdefault(name, self.time)
        if not self.is_private:
            facts.stored[name] = facts.stored.get(name, 0) + (2 if self.loops else 1)
        if value:
            facts.sources.setdefault(name, set()).update(names_in(value))
        if not (is_whole and is_new(value)):
            facts.borrowed.add(name)

    def assign(self, target: ast.AST, value: ast.AST, *, is_whole: bool = False) -> None:
        if isinstance(target, ast.Name):
            self.store(target.id, value, is_whole=is_whole)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for each in target.elts:
                self.assign(each, value)
        elif isinstance(target, ast.Starred):
            self.assign(target.value, value)
        else:
            self.visit(target)

    def assign_into(self, owner: ast.AST) -> None:
        self.change(owner)
        while isinstance(owner, (ast.Subscript, ast.Attribute)):
            owner = owner.value
        self.facts.assigned_into.update(dotted(owner))

    def change(self, owner: ast.AST) -> None:
        if isinstance(owner, ast.Attribute) and owner.attr in INDEXERS:
            owner = owner.value
        if isinstance(owner, ast.Name):
            self.facts.changed.setdefault(owner.id, self.time)
            return
        while isinstance(owner, (ast.Subscript, ast.Attribute)) and not dotted(owner):
            owner = owner.value
        self.facts.changed_inside.add(dotted(owner))

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.store(node.id)
            return
        self.load(node.id)
        self.use_word(node.id)
        if isinstance(node.ctx, ast.Del):
            self.facts.stored[node.id] = 2

    def use_word(self, word: str, *, is_called: bool = False) -> None:
        self.facts.words.add(word)
        if not is_called:
            self.facts.passed_words.add(word)

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str):
            self.facts.texts.append(node.value)

    def visit_Attribute(self, node: ast.Attribute, *, is_called: bool = False) -> None:
        self.visit(node.value)
        word = node.attr
        self.use_word(word, is_called=is_called)
        if not isinstance(node.ctx, ast.Load):
            self.change_result(node.value)
            if dotted(node.value) != (self.being_built,):
                self.assign_into(node.value)
                self.facts.targets.add(dotted(node))
        elif word in libraries.CHANGES_ITS_OWNER:
            self.change(node.value)
        elif word.startswith(libraries.CHANGES_A_MODEL):
            self.facts.fitted |= names_in(node.value)
        is_super = isinstance(node.value, ast.Call) and last_word(node.value.func) == "super"
        if word in libraries.CHANGES_ITS_ARGUMENTS and not (is_super and self.being_built):
            self.facts.meddles = True
        self.facts.reaches_any_name |= word in libraries.REACHES_ANY_NAME_AS_ATTRIBUTE

    def visit_Subscript(self, node: ast.Subscript) -> None:
        self.visit(node.value)
        if not isinstance(node.ctx, ast.Load):
            self.change_result(node.value)
        self.visit(node.slice)
        if not isinstance(node.ctx, ast.Load):
            self.assign_into(node.value)

    def change_result(self, target: ast.expr) -> None:
        """Marks the call that `target` begins with, which must be the part that was visited last."""
        while isinstance(target, ast.Attribute):
            target = target.value
        if isinstance(target, ast.Call):
            self.facts.calls[-1].is_changed = True

    def visit_Call(self, node: ast.Call) -> None:
        facts, callee, word = self.facts, node.func, last_word(node.func)
        if isinstance(callee, ast.Attribute):
            self.visit_Attribute(callee, is_called=True)
            facts.meddles |= word == "at"
            if word in libraries.MUTATORS:
                self.change_result(callee.value)
        elif isinstance(callee, ast.Name):
            self.load(word)
            self.use_word(word, is_called=True)
            facts.reaches_any_name |= word == "vars" and not node.args
            if word == "getattr" and len(node.args) > 1:
                attribute = text_of(node.args[1])
                facts.meddles |= attribute is None
                self.visit(ast.Attribute(node.args[0], attribute or "", ast.Load()))
        else:
            self.visit(callee)
        self.visit_all([*node.args, *node.keywords])
        for keyword in node.keywords:
            said = keyword.value.value if isinstance(keyword.value, ast.Constant) else ...
            option = keyword.arg or ""
            may_be_in_place = said is not False if option == "inplace" else not option and word != "plot"
            if may_be_in_place and isinstance(callee, ast.Attribute):
                self.change(callee.value)
            facts.meddles |= option == "inplace" and isinstance(callee, ast.Name)
            if option in ("out", "output", "target") or option.startswith("overwrite_"):
                facts.meddles = True
            facts.meddles |= option == "copy" and said is not True
        is_first = len(facts.calls) == len(facts.seeds) and not self.branches
        if word == "seed" and is_first and node.args:
            facts.seeds.append(dotted(callee))
        facts.calls.append(Call(node, word))

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)
        if isinstance(call := node.value, ast.Call):
            self.facts.calls[-1].is_statement = True
        if isinstance(call, ast.Call) and node is not self.shown:
            given = [*call.args, *(each.value for each in call.keywords)]
            self.facts.calls[-1].is_command = all(isinstance(each, ast.Constant) for each in given)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self.assign(target, node.value, is_whole=True)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit_all([node.value, node.annotation])
        if node.value:
            self.assign(node.target, node.value, is_whole=True)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        if isinstance(node.target, ast.Name):
            name = node.target.id
            self.load(name)
            self.change(node.target)
            self.facts.stored[name] = 2
        else:
            self.visit(node.target)
            # `d["xs"] += [1]` changes the list too.
            self.change(node.target)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit(node.value)
        assigned, was_private, self.is_private = dict(self.facts.assigned), self.is_private, False
        self.assign(node.target, node.value)
        self.facts.assigned, self.is_private = assigned, was_private

    def visit_If(self, node: ast.If) -> None:
        self.visit(node.test)
        one, other = self.perhaps(node.body), self.perhaps(node.orelse)
        for name in one.keys() & other.keys():
            self.facts.assigned.setdefault(name, self.time)

    def visit_For(self, node: ast.For | ast.AsyncFor) -> None:
        self.visit(node.iter)
        self.loops += 1
        self.perhaps([ast.Assign([node.target], ast.Starred(node.iter, ast.Load())), *node.body])
        self.loops -= 1
        self.perhaps(node.orelse)

    def visit_While(self, node: ast.While) -> None:
        self.loops += 1
        self.perhaps([node.test, *node.body])
        self.loops -= 1
        self.perhaps(node.orelse)

    def visit_Try(self, node: Any) -> None:
        self.perhaps([*node.body, *node.orelse])
        for handler in node.handlers:
            caught = ast.Name(handler.name, ast.Store()) if handler.name else None
            self.perhaps([handler.type, caught, *handler.body])
        self.visit_all(node.finalbody)

    def visit_With(self, node: ast.With | ast.AsyncWith) -> None:
        for item in node.items:
            self.visit(item.context_expr)
            if item.optional_vars:
                self.assign(item.optional_vars, item.context_expr)
        # Any other manager may swallow an exception, and so cut the body short.
        if all(last_word(getattr(item.context_expr, "func", item)) == "open" for item in node.items):
            self.visit_all(node.body)
        else:
            self.perhaps(node.body)

    def visit_Match(self, node: Any) -> None:
        self.visit(node.subject)
        for case in node.cases:
            parts = ast.walk(case.pattern)
            names = [getattr(part, "name", None) or getattr(part, "rest", None) for part in parts]
            targets: list[ast.expr] = [ast.Name(name, ast.Store()) for name in names if name]
            self.perhaps([case.pattern, ast.Assign(targets, node.subject), case.guard, *case.body])

    def visit_ListComp(self, node: Any) -> None:
        before, was_private = dict(self.facts.assigned), self.is_private
        self.is_private = True
        self.loops += 1
        for generator in node.generators:
            self.visit(generator.iter)
            self.assign(generator.target, generator.iter)
            self.visit_all(generator.ifs)
        self.perhaps([node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt])
        self.loops -= 1
        self.facts.assigned, self.is_private = before, was_private

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            is_from = isinstance(node, ast.ImportFrom)
            self.facts.modules.add(f"{getattr(node, 'module', '')}.{alias.name}" if is_from else alias.name)
            name = alias.asname or alias.name.partition(".")[0]
            self.store(name)
            self.facts.imported.add(name)

    def visit_Global(self, node: ast.Global) -> None:
        self.outer_names.update(node.names)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        self.facts.meddles = True

    def visit_FunctionDef(self, node: Function) -> None:
        name: str | None = getattr(node, "name", None)
        decorators = getattr(node, "decorator_list", [])
        self.visit_all([*decorators, node.args, getattr(node, "returns", None)])
        self.note_decorators(decorators)
        # A decorator may call the function at once, and whatever is given a lambda may too.
        caller = self.class_name or (None if decorators else name)
        self.facts.inner.append((caller, self.time, facts_of_function(node)))
        if name:
            self.store(name)

    def note_decorators(self, decorators: list[ast.expr]) -> None:
        self.facts.decorators += [Call(ast.Call(each, [], []), last_word(each)) for each in decorators]

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self.visit_all([*node.decorator_list, *node.bases, *node.keywords])
        self.note_decorators(node.decorator_list)
        outer = self.class_name, self.is_private
        self.class_name, self.is_private = self.class_name or node.name, True
        first_method = len(self.facts.inner)
        self.perhaps(node.body)
        self.class_name, self.is_private = outer
        if any(last_word(getattr(each, "func", each)) != "dataclass" for each in node.decorator_list):
            methods = self.facts.inner[first_method:]
            self.facts.inner[first_method:] = [(None, time, facts) for _, time, facts in methods]
        self.store(node.name)

    visit_AsyncFor = visit_For
    visit_TryStar = visit_Try
    visit_AsyncWith = visit_With
    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp
    visit_ImportFrom = visit_Import
    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef


def facts_of_cell(tree: ast.Module, *, has_result: bool = False) -> Facts:
    reader = Reader()
    reader.shown = tree.body[-1] if has_result and tree.body else None
    reader.visit_all(tree.body)
    return reader.facts


def facts_of_function(node: Function) -> Facts:
    """Only what reaches outside the function is left in its facts, which include its inner functions'."""
    reader = Reader()
    parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
    if getattr(node, "name", None) in CONSTRUCTORS and parameters:
        reader.being_built = parameters[0]
    reader.visit_all(node.body if isinstance(node.body, list) else [node.body])
    facts = reader.facts
    own = {*parameters, *facts.stored} - reader.outer_names
    outer_stores = dict.fromkeys(facts.stored.keys() & reader.outer_names, 2)
    for _, _, inner in facts.inner:
        merge(facts, inner)
        outer_stores.update(inner.stored)
    for name, time in facts.changed.items():
        is_still_argument = name in parameters and facts.assigned.get(name, NEVER) > time
        facts.meddles |= name in facts.borrowed or is_still_argument
    for call in facts.calls:
        if call.first_name in own | facts.borrowed:
            call.first_name = None
    local = own | facts.borrowed  # With the variables of comprehensions.
    if facts.fitted & local:
        facts.fitted = {"*"}
    facts.meddles |= any(not path or path[0] in local for path in facts.changed_inside)
    facts.exposed = (facts.exposed | (facts.loaded.keys() & reader.outer_names)) - (
        own - inner_globals(facts)
    )
    facts.loaded = dict.fromkeys(facts.exposed, 0)
    facts.changed = {name: 0 for name in facts.changed if name not in own}
    facts.stored, facts.inner, facts.seeds = outer_stores, [], []
    facts.borrowed &= outer_stores.keys()
    facts.assigned, facts.sources, facts.imported = {}, {}, set()
    return facts


def inner_globals(facts: Facts) -> set[str]:
    return {name for _, _, inner in facts.inner for name in inner.stored}


def merge(facts: Facts, inner: Facts) -> None:
    facts.exposed |= inner.exposed
    facts.changed.update(inner.changed)
    facts.changed_inside |= inner.changed_inside
    facts.assigned_into |= inner.assigned_into
    facts.targets |= inner.targets
    facts.fitted |= inner.fitted
    facts.meddles |= inner.meddles
    facts.reaches_any_name |= inner.reaches_any_name
    facts.words |= inner.words
    facts.passed_words |= inner.passed_words
    facts.texts += inner.texts
    facts.calls += inner.calls
    facts.modules |= inner.modules
