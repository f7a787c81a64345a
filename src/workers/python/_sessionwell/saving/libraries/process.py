"""The settings of the process itself."""

from __future__ import annotations

import sys

from ..scope import Call

SETTINGS = {"the recursion limit": lambda _: Call(sys.setrecursionlimit, (sys.getrecursionlimit(),))}
