"""The notebook syntax that is not Python: `!command` and `%magic`."""

from __future__ import annotations

import ast
import re

from .failures import InstallMagicError, UsageError
from .sources import split_lines

SPECIAL_LINE = r"(\s*)((?:[\w.]+\s*=\s*)?)(!(?!=)|%%?(?=[A-Za-z]))(.*)"
SHELL_CELLS = {"bash", "sh"}
# These magics set up a notebook's display. Figures come back without them, so they do nothing here.
NEEDLESS = {"matplotlib", "config"}
INSTALLERS = {"pip", "conda", "uv"}

TIMING = "Use time.perf_counter() or the timeit module; every result also has duration_ms."
RELOADING = "Use importlib.reload(module), or pass restart=true for a clean worker."
LISTING = "Call session_inspect to list the variables."
ADVICE = {
    "time": TIMING,
    "timeit": TIMING,
    "prun": "Use cProfile.run('...').",
    "load_ext": RELOADING,
    "autoreload": RELOADING,
    "who": LISTING,
    "whos": LISTING,
    "cd": "Use os.chdir(path).",
    "pwd": "Use os.getcwd().",
    "ls": "Use !ls.",
    "env": "Use os.environ.",
    "run": "Use !python file.py, or exec(open('file.py').read()) to keep its variables.",
    "reset": "Pass restart=true for a clean worker.",
    "writefile": "Call session_write_file, or use pathlib.Path(name).write_text(...).",
    "capture": "Use contextlib.redirect_stdout(io.StringIO()).",
}
GENERAL_ADVICE = "Write it in plain Python, or run a shell command as !command."


def parse(source: str, name: str) -> tuple[ast.Module, str]:
    """Returns the tree and its text. Only lines that Python rejects are rewritten, so `a %b` stays."""
    source = source.removeprefix("\ufeff")
    if source.lstrip().startswith("%%"):
        # A cell magic's body is not Python, so it is rewritten before the parser can fail on it.
        lines = split_lines(source)
        at = next(at for at, line in enumerate(lines) if line.strip())
        source = "\n".join(rewrite(lines, at) or lines)
    while True:
        try:
            return ast.parse(source, name), source
        except SyntaxError as error:
            lines = split_lines(source)
            rewritten = rewrite_rejected(lines, min(error.lineno or 1, len(lines)) - 1)
            if rewritten is None and isinstance(error, IndentationError):
                rewritten = dedented(lines)
            if rewritten is None:
                raise
        source = "\n".join(rewritten)


def rewrite(lines: list[str], at: int) -> list[str] | None:
    if question := re.fullmatch(r"\s*(?:\?+([\w.]+)|([\w.]+)\?+)\s*", lines[at]):
        name = question[1] or question[2]
        call = f"__help__({name}, {name!r}, with_source={'??' in lines[at]})"
        return [*lines[:at], indent_of(lines[at]) + call, *lines[at + 1 :]]
    special = re.fullmatch(SPECIAL_LINE, lines[at])
    if special is None:
        return None
    indent, target, mark, rest = special.groups()
    if mark == "!":
        end = at + 1
        while rest.endswith("\\") and end < len(lines):
            rest, end = f"{rest}\n{lines[end]}", end + 1
        call = f"{indent}{target}__shell__({rest!r}, capture={bool(target)})"
        return [*lines[:at], call, *[""] * (end - at - 1), *lines[end:]]
    magic = re.split(r"\W", rest)[0]
    if mark == "%%" and magic in SHELL_CELLS:
        script = "\n".join(lines[at + 1 :])
        return [*lines[:at], f"{indent}__shell_script__({script!r})"]
    if magic in NEEDLESS:
        return [*lines[:at], f"{indent}pass", *lines[at + 1 :]]
    refusal = f"{mark}{magic} (line {at + 1}) is not supported, so nothing ran."
    if magic in INSTALLERS:
        raise InstallMagicError(refusal)
    raise UsageError(f"{refusal} {ADVICE.get(magic, GENERAL_ADVICE)}")


def rewrite_rejected(lines: list[str], at: int) -> list[str] | None:
    if at > 0 and lines[at - 1].endswith("\\"):
        # This line may continue a shell line, however much it looks like a magic itself.
        return rewrite_before(lines, at) or rewrite(lines, at)
    return rewrite(lines, at) or rewrite_before(lines, at)


def rewrite_before(lines: list[str], end: int) -> list[str] | None:
    """The tokenizer reads on past a shell line, and its complaint about a later line hides that one."""
    for at in range(end):
        if not re.fullmatch(SPECIAL_LINE, lines[at]):
            continue
        try:
            ast.parse("\n".join(lines[: at + 1]))
        except SyntaxError as error:
            if rewritten := rewrite(lines, min(error.lineno or 1, at + 1) - 1):
                return rewritten
    return None


def dedented(lines: list[str]) -> list[str] | None:
    """A block pasted from inside a function runs, as it does in a notebook."""
    indent = indent_of(next((line for line in lines if line.strip()), ""))
    return [line.removeprefix(indent) for line in lines] if indent else None


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
