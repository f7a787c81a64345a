"""Rewrites the notebook syntax that is not Python as calls of builtins, and keeps every line's number."""

from __future__ import annotations

import ast
import re
from typing import Any

from ..sources import split_lines

SPECIAL_LINE = re.compile(r"(\s*)((?:[\w(\[*][^=#]*=\s*)?)(!(?!=)|%%?(?=[A-Za-z_])|%%(?=!))(.*)")
SUBJECT = r"%{0,2}[\w*][\w.*]*(?:\[-?\d+\][\w.]*)*"
QUESTION = re.compile(rf"(\s*)(?:(\?\??)({SUBJECT})\?{{0,2}}|({SUBJECT})(\?\??))\s*")
PROMPT = re.compile(r"^(?:>>>|In \[\d+\]:| *\.\.\.:?)(?: |$)")
# A cell of one line may leave out the % of these.
WITHOUT_PERCENT = {
    *("pip", "conda", "mamba", "uv", "cd", "ls", "cat", "mkdir", "cp", "mv", "rm", "rmdir", "env", "run"),
    *("time", "timeit", "who", "whos", "history", "matplotlib", "load_ext", "autoreload", "reset"),
}


def parse(source: str, name: str) -> tuple[ast.Module, str]:
    """Returns the tree and its text. Only lines that Python rejects are rewritten, so `a %b` stays."""
    source = source.removeprefix("\ufeff")
    lines = split_lines(source)
    first = next((at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#")), 0)
    if lines[first].lstrip().startswith("%%"):
        # A cell magic's body is not Python, so it is rewritten before the parser can fail on it.
        lines = dedented(lines, first) or lines
        source = "\n".join(rewrite(lines, first) or lines)
    has_prompts = True
    while True:
        try:
            return tree_of(source, name), source
        except SyntaxError as error:
            lines = split_lines(source)
            # Python names no line for a null character.
            number = error.lineno or next((at for at, line in enumerate(lines, 1) if "\0" in line), 1)
            rewritten = rewrite_rejected(lines, min(number, len(lines)) - 1)
            if rewritten is None and isinstance(error, IndentationError):
                rewritten = dedented(lines, first)
            if not rewritten and has_prompts:
                # Only once, since each pass parses the whole cell again.
                rewritten, has_prompts = without_prompts(lines, first), False
            rewritten = rewritten or with_percent(lines, first)
            if rewritten is None or rewritten == lines:
                raise
        source = "\n".join(rewritten)


def rewrite(lines: list[str], at: int) -> list[str] | None:
    if lines[at].rstrip() == "?":
        return [*lines[:at], "__magic__('lsmagic', '')", *lines[at + 1 :]]
    if question := QUESTION.fullmatch(lines[at]):
        subject, marks = question[3] or question[4], question[2] or question[5]
        magic = "psearch" if "*" in subject else "pinfo2" if marks == "??" else "pinfo"
        return [*lines[:at], f"{question[1]}__magic__({magic!r}, {subject!r})", *lines[at + 1 :]]
    special = SPECIAL_LINE.fullmatch(lines[at])
    if special is None or not is_target(special[2]):
        return None
    indent, target, mark, rest = special.groups()
    if mark == "%%":
        body = "".join(f"{line}\n" for line in lines[at + 1 : None if lines[-1] else -1])
        return [*lines[:at], f"{indent}{target}__cell_magic__{(*name_and_line(rest), body)!r}"]
    end = at + 1
    while rest.endswith("\\") and end < len(lines):
        # The shell joins its own lines, and knows when a backslash is quoted.
        rest, end = (f"{rest}\n" if mark == "!" else f"{rest[:-1]} ") + lines[end], end + 1
    if mark == "!":
        call = f"__shell__({rest.removeprefix('!')!r}, capture={bool(target) or rest.startswith('!')})"
    else:
        call = f"__magic__{name_and_line(rest)!r}"
    return [*lines[:at], indent + target + call, *[""] * (end - at - 1), *lines[end:]]


def name_and_line(text: str) -> tuple[str, str]:
    name, line, *_ = *text.split(None, 1), "", ""
    return name, line.strip()


def is_target(text: str) -> bool:
    """Whether `text` is empty, or is the left side of an assignment with its `=`."""
    try:
        return not text or isinstance(tree_of(f"{text}0").body[0], (ast.Assign, ast.AnnAssign))
    except SyntaxError:
        return False


def tree_of(source: str, name: str = "<unknown>") -> Any:
    if "\0" in source:
        # Before 3.11.4, Python raises ValueError for it.
        raise SyntaxError("source code string cannot contain null bytes")
    return compile(source, name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)


def rewrite_rejected(lines: list[str], at: int) -> list[str] | None:
    follows_cell_magic = any(line.startswith("%%") for line in lines[:at])
    if follows_cell_magic or (at > 0 and lines[at - 1].endswith("\\")):
        # This line may belong to an earlier magic or shell line, however much it looks like one itself.
        return rewrite_before(lines, at) or rewrite(lines, at)
    return rewrite(lines, at) or rewrite_before(lines, at)


def rewrite_before(lines: list[str], end: int) -> list[str] | None:
    """The tokenizer reads on past a shell line, and its complaint about a later line hides that one."""
    for at in range(end):
        if not (SPECIAL_LINE.fullmatch(lines[at]) or QUESTION.fullmatch(lines[at])):
            continue
        try:
            tree_of("\n".join(lines[: at + 1]))
        except SyntaxError as error:
            if rewritten := rewrite(lines, min(error.lineno or 1, at + 1) - 1):
                return rewritten
    return None


def dedented(lines: list[str], first: int) -> list[str] | None:
    """A block pasted from inside a function runs, as it does in a notebook."""
    indent = lines[first][: len(lines[first]) - len(lines[first].lstrip())]
    return [line.removeprefix(indent) for line in lines] if indent else None


def without_prompts(lines: list[str], first: int) -> list[str] | None:
    """So does an example pasted with its `>>>`."""
    is_pasted = lines[first].startswith((">>> ", "In [")) and PROMPT.match(lines[first])
    return [PROMPT.sub("", line) for line in lines] if is_pasted else None


def with_percent(lines: list[str], first: int) -> list[str] | None:
    name, line = name_and_line(lines[first])
    if name not in WITHOUT_PERCENT or line.startswith(("=", ",", "(", "+=", "-=")):
        return None
    if any(later.strip() for later in lines[first + 1 :]):
        return None
    return [*lines[:first], f"%{name} {line}"]
