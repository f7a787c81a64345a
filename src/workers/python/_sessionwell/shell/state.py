"""What cells have changed in a shell, as the commands that change a new one in the same way."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from typing import TYPE_CHECKING, Any

from ..variables import LONGEST_VALUE
from . import old_listings

if TYPE_CHECKING:
    from ..protocol import Variable

FORMAT = 1
QUOTED = r"""\$'[^'\\]*(?:\\.[^'\\]*)*'|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*"|\\."""
# One command of a listing such as `declare -p`, in which a quoted value may span lines.
COMMAND = re.compile(rf"""(?:{QUOTED}|[^\n'"\\$]+|\$)+""", re.DOTALL)
DECLARATION = re.compile(r"declare -(\S+) (\w+)=?(.*)", re.DOTALL)
BASHS_OWN = re.compile(
    r"__sw_.*|_|BASH(|OPTS|PID|_(ALIASES|ARG[CV]0?|CMDS|COMMAND|LINENO|MONOSECONDS|SOURCE|SUBSHELL"
    r"|VERSINFO|VERSION))|COMP_WORDBREAKS|DIRSTACK|EPOCH(REALTIME|SECONDS)|E?UID|FUNCNAME|GROUPS"
    r"|HISTCMD|LINENO|PIPESTATUS|PPID|PWD|S?RANDOM|SECONDS|SHELLOPTS"
)
# These options and traps end with the cell that set them.
CELLS_OWN = re.compile(r".* (errexit|errtrace|monitor|nounset|xtrace|verbose|SIGINT|EXIT|ERR|DEBUG|RETURN)")
LIMIT = re.compile(r"[( ](-\w)\) +(\w+)$", re.MULTILINE)
# Bash sets these, so they are carried and not listed.
UNLISTED = ("OLDPWD", "BASH_REMATCH")
# Variables whose first values name the sandbox's own folders.
PLACES = ("HOME", "TMPDIR")


def commands_in(listing: str) -> list[str]:
    return COMMAND.findall(listing)


def is_whole(dump: bytes) -> bool:
    return dump.endswith(b"\0end")


class State:
    """Reads what `__sw_dump` wrote."""

    def __init__(self, dump: bytes) -> None:
        sections = os.fsdecode(dump).split("\0")
        version, self.at_exit, self.folder, names, variables, aliases, options, traps, jobs = sections[:9]
        self.arguments, stack, soft, hard, self.path, self.hashed, *functions, attributes, _ = sections[9:]
        self.version = int(version)
        self.stack = stack.splitlines()[1:]
        # A soft limit comes first, since the hard one cannot go below it.
        self.limits = [f"ulimit -S {option} {value}" for option, value in LIMIT.findall(soft)]
        self.limits += [f"ulimit -H {option} {value}" for option, value in LIMIT.findall(hard)]
        self.jobs = re.findall(r"^\[(\d+)\][-+ ] +\S+ +(.*)", jobs, re.MULTILINE)
        lines = commands_in(variables)
        if self.version < 4:
            lines = list(map(old_listings.declaration, lines))
            functions = list(map(old_listings.function, functions))
        declared = filter(None, map(DECLARATION.match, lines))
        self.variables = {found[2]: found[0] for found in declared if not BASHS_OWN.fullmatch(found[2])}
        self.unreadable = [
            name for name in names.split() if name not in self.variables and not BASHS_OWN.fullmatch(name)
        ]
        self.functions = dict(zip(functions[::2], functions[1::2]))
        for line in attributes.splitlines():
            _, flags, name = line.split(" ", 2)
            if flags != "-f" and name in self.functions:
                self.functions[name] += f"\\builtin declare {flags} -- {shlex.quote(name)}"
        self.aliases = {
            line.partition("=")[0].split()[-1]: line for line in commands_in(aliases) if "__sw_" not in line
        }
        self.settings = [
            line for line in commands_in(options + traps) if not CELLS_OWN.fullmatch(line.rpartition("\n")[2])
        ]

    def own_variables(self, fresh: State) -> dict[str, str]:
        return changed(self.variables, fresh.variables)

    def describe(self, fresh: State) -> list[Variable]:
        """Leaves out names that begin with an underscore, as the Python worker does."""
        facts = [describe_variable(line) for line in self.own_variables(fresh).values()]
        facts += [{"name": name, "type": "function"} for name in changed(self.functions, fresh.functions)]
        facts += [{"name": name, "type": "alias"} for name in self.aliases]
        return [one for one in facts if one["name"] not in UNLISTED and not one["name"].startswith("_")]

    def to_saved(self, fresh: State, workdir: str) -> dict[str, Any]:
        """Each step is a name, and the command that brings it back."""
        steps = [("the current folder", f"cd -- {shlex.quote(self.folder or workdir)}")]
        steps += [("the folder stack", f"pushd -n -- {shlex.quote(path)}") for path in reversed(self.stack)]
        steps += [(name, f"unset -v {name}") for name in fresh.variables if name not in self.variables]
        for name, line in {"OLDPWD": self.variables.get("OLDPWD", ""), **self.own_variables(fresh)}.items():
            # Only a plain `declare` can take an array. No function hides it yet.
            steps.append((name, f"unset -v {name}; {line}"))
        # A function's text may hold patterns that can only be read with extglob.
        steps.append(("the options", "shopt -s extglob; \\builtin shopt -u expand_aliases"))
        for name, text in changed(self.functions, fresh.functions).items():
            steps.append((name, f"eval -- {shlex.quote('function ' + text.removeprefix('function '))}"))
        steps += self.aliases.items()
        steps.append(("the arguments", f"set -- {self.arguments}"))
        for line in self.settings:
            if line not in fresh.settings or line.endswith((" extglob", " expand_aliases")):
                steps.append((line, line))
        steps += self.commands_off_the_path()
        steps += [(line, line) for line in self.limits if line not in fresh.limits]
        return {"format": FORMAT, "places": places(workdir), "steps": steps}

    def commands_off_the_path(self) -> list[tuple[str, str]]:
        """Only where bash remembers another program for a name than a new search would find."""
        hashed = re.findall(r"^builtin hash -p (.+) (\S+)$", self.hashed, re.MULTILINE)
        # Before bash 5, the listing does not quote a path.
        paths = {name: shlex.split(path)[0] if path[0] == "'" else path for path, name in hashed}
        return [
            (f"the hashed command {name}", f"hash -p {shlex.quote(path)} -- {name}")
            for name, path in paths.items()
            if path != shutil.which(name, path=self.path)
        ]


def changed(now: dict[str, str], before: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in now.items() if before.get(name) != text}


def describe_variable(line: str) -> Variable:
    flags, name, value = DECLARATION.findall(line)[0]
    if "a" in flags or "A" in flags:
        size = re.sub(QUOTED, "", value, flags=re.DOTALL).count("]=")
        return {"name": name, "type": "array" if "a" in flags else "associative array", "size": size}
    facts: Variable = {
        "name": name,
        "type": "integer" if "i" in flags else "nameref" if "n" in flags else "string",
    }
    if 0 < len(value) <= LONGEST_VALUE:
        facts["value"] = value
    if facts["type"] == "string":
        facts["size"] = len(re.sub(r"\\([0-7]{3}|.)", "?", value.removeprefix("$")[1:-1], flags=re.DOTALL))
    return facts


def places(workdir: str) -> dict[str, str]:
    folders = {name: os.environ.get(name, "") for name in PLACES}
    return {**folders, "real workdir": os.path.realpath(workdir), "workdir": workdir}


def steps_in(saved: dict[str, Any], workdir: str) -> list[tuple[str, str]]:
    """A fork has other folders, so paths into the old ones are turned to them."""
    here = places(workdir)
    moves = {old: here[name] for name, old in saved["places"].items() if old and old != here[name]}
    moves.pop("/tmp", None)  # /tmp has the same name in every sandbox, so it never moves.
    either = "|".join(map(re.escape, sorted(moves, key=len, reverse=True))) or "(?!)"
    old_place = re.compile(rf"(?<![\w.-])(?:{either})(?![\w.-])")
    return [(name, old_place.sub(lambda old: moves[old[0]], line)) for name, line in saved["steps"]]
