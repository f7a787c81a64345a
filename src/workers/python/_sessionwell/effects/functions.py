"""Finds the facts of a function that a cell defined, from its code object."""

from __future__ import annotations

import ast
import warnings
from types import CodeType
from weakref import WeakKeyDictionary

from .syntax import Facts, facts_of_function

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class Functions:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources
        self.known: WeakKeyDictionary[CodeType, list[Facts]] = WeakKeyDictionary()
        # The trees of one look at the variables, in which a cell's many functions need one parse.
        self.trees: dict[str, list[ast.AST]] = {}

    def facts_of(self, code: CodeType) -> list[Facts]:
        """Several lambdas can share a line, and then the function may be any of them."""
        if code not in self.known:
            found = [
                facts_of_function(node)
                for node in self.nodes_of(code.co_filename)
                if isinstance(node, DEFINITIONS) and is_source_of(code, node)
            ]
            for facts in found:
                changed = {*facts.changed, *facts.fitted, *(path[0] for path in facts.changed_inside if path)}
                facts.meddles |= not changed.isdisjoint(code.co_freevars)
            self.known[code] = found or [without_source(code)]
        return self.known[code]

    def nodes_of(self, cell: str) -> list[ast.AST]:
        if cell not in self.trees:
            try:
                self.trees[cell] = list(ast.walk(parse_quietly(self.sources.get(cell, ""))))
            except (SyntaxError, ValueError):
                self.trees[cell] = []
        return self.trees[cell]


def parse_quietly(source: str) -> ast.Module:
    """The cell's own run has warned of its bad escapes. Any change of the filters repeats old warnings."""
    if "\\" not in source:
        return ast.parse(source)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(source)


def is_source_of(code: CodeType, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
    return first_line == code.co_firstlineno and getattr(node, "name", "<lambda>") == code.co_name


def without_source(code: CodeType) -> Facts:
    """Any name in the code may be a global that it reads and changes."""
    facts = Facts()
    # `dataclass` and `namedtuple` write these, and they touch only their own instance.
    if code.co_filename == "<string>" and code.co_name.startswith("__"):
        return facts
    codes = [code]
    for each in codes:
        codes += [constant for constant in each.co_consts if isinstance(constant, CodeType)]
        facts.texts += [constant for constant in each.co_consts if isinstance(constant, str)]
        facts.words.update(each.co_names)
    facts.exposed = facts.passed_words = facts.words
    facts.loaded = dict.fromkeys(facts.words, 0)
    facts.meddles = True
    return facts
