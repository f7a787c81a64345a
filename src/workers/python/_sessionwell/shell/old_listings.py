"""Turns what bash 3.2 lists into commands that it, and every later bash, reads back the same."""

from __future__ import annotations

import re

QUOTED_ARRAY = re.compile(r"(declare -a\w* \w+=)'(.*)'", re.DOTALL)
# Bash marks the bytes 1 and 127 with a 1 before them, and this one lists the marks too.
MARKED = re.compile("\x01(.)", re.DOTALL)
# An operator is listed after the here-document of the command before it, where it is a syntax error.
LATE_OPERATOR = re.compile(r"""(<<-?['"\\]?([\w-]+)['"]?[^\n]*)(\n(?:(?!\2\n)[^\n]*\n)*\2\n) (\|\|?|&&) """)
ARRAY_THAT_NEEDS_MARKS = re.compile(r"unset -v \w+; declare -a.*\$'.*\\(001|177)", re.DOTALL)


def declaration(line: str) -> str:
    """Returns "" for an array with marks, whose elements may hold them once or twice."""
    if array := QUOTED_ARRAY.fullmatch(line):
        return "" if "\x01" in line else array[1] + array[2].replace("'\\''", "'")
    return MARKED.sub(lambda byte: f"\"$'\\{ord(byte[1]):03o}'\"", line)


def function(text: str) -> str:
    return LATE_OPERATOR.sub(r"\1 \4\3", text)
