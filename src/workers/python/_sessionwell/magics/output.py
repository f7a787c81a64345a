"""The magics that capture or shape what a cell shows."""

from __future__ import annotations

import io
import re
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout

from .. import display
from ..streams import warn
from .call import Call, unquoted

MIME_TYPES = {
    **{"html": "text/html", "markdown": "text/markdown", "latex": "text/latex", "svg": "image/svg+xml"},
    **dict.fromkeys(("javascript", "js"), "application/javascript"),
}
PYLAB_NAMES = """import numpy, matplotlib
from matplotlib import pylab, mlab, pyplot
np, plt = numpy, pyplot
def figsize(width, height): matplotlib.rcParams["figure.figsize"] = [width, height]
"""


class CapturedIO:
    """What `%%capture NAME` assigns."""

    def __init__(self) -> None:
        self.stdout = self.stderr = ""
        self.outputs: list[display.Captured] = []

    def show(self) -> None:
        sys.stdout.write(self.stdout)
        sys.stderr.write(self.stderr)
        for output in self.outputs:
            output.display()

    __call__ = show

    def __str__(self) -> str:
        return self.stdout


class Recorder(io.StringIO):
    """A logging handler that is made during a capture keeps the stream, so afterwards it writes through."""

    encoding = "utf-8"

    def __init__(self, stream_name: str) -> None:
        super().__init__()
        self.stream_name = stream_name
        self.is_recording = True

    def write(self, text: str) -> int:
        if self.is_recording:
            return super().write(text)
        current = getattr(sys, self.stream_name)
        return int((getattr(sys, f"__{self.stream_name}__") if current is self else current).write(text))

    def stop(self) -> str:
        self.is_recording = False
        return self.getvalue()

    def __reduce__(self) -> tuple[object, ...]:
        return getattr, (sys, self.stream_name)


def capture(call: Call) -> object:
    """Hides the output, and %%capture NAME keeps it. Options: --no-stdout, --no-stderr, --no-display."""
    words = call.plain_words()
    names = [word for word in words if word not in ("--no-stdout", "--no-stderr", "--no-display")]
    if len(names) > 1 or not all(name.isidentifier() for name in names):
        raise call.refusal("takes one variable's name, and --no-stdout, --no-stderr or --no-display.")
    captured, out, err = CapturedIO(), Recorder("stdout"), Recorder("stderr")
    try:
        with ExitStack() as stack:
            if "--no-stdout" not in words:
                stack.enter_context(redirect_stdout(out))
            if "--no-stderr" not in words:
                stack.enter_context(redirect_stderr(err))
            if "--no-display" in words:
                return call.run(call.body or "")
            captured.outputs = stack.enter_context(display.current().capture())
            if (value := call.run(call.body or "")) is not None:
                display.current().show_result(value)
            return None
    finally:
        captured.stdout, captured.stderr = out.stop(), err.stop()
        call.cells.namespace.update(dict.fromkeys(names, captured))


def render(call: Call) -> None:
    """Shows the cell as that kind of text."""
    display.display({MIME_TYPES[call.name.lower()]: call.body}, raw=True)


def precision(call: Call) -> str:
    """%precision 3, or %precision %e, sets how floats and numpy's arrays are shown. Alone, it resets that."""
    text = call.line
    form = f"%.{text}f" if text.isdigit() else text or "%r"
    try:
        form % 1.5
    except (TypeError, ValueError):
        raise call.refusal(f"takes a count of digits or a format such as %.3e, and not {text!r}.") from None
    display.current().float_format = form
    if "numpy" in sys.modules and "%" not in text:
        sys.modules["numpy"].set_printoptions(precision=int(text or 8))
    return form


def pylab(call: Call) -> None:
    """Imports numpy and matplotlib, and all of their names unless given --no-import-all."""
    everything = (
        "" if "--no-import-all" in call.line else "from matplotlib.pylab import *\nfrom numpy import *\n"
    )
    call.shell.ex(PYLAB_NAMES + everything)
    print("Populating the interactive namespace from numpy and matplotlib")


def config(call: Call) -> None:
    """Only ast_node_interactivity has an effect. The other settings are for a notebook's window."""
    if setting := re.fullmatch(r"\w+\.ast_node_interactivity\s*=(.*)", call.line.partition("#")[0]):
        call.cells.shows_every_expression = unquoted(setting[1].strip()) == "all"


def xmode(call: Call) -> None:
    """Has no effect: tracebacks are always Python's own."""
    print("Exception reporting mode: Plain")


def no_debugger(call: Call) -> None:
    """A run cannot stop to ask. Pass pdb's commands as the call's stdin, and use breakpoint()."""
    if call.name == "debug" or call.line.lower() not in ("off", "0"):
        warn(f"[sessionwell] {call.title} did nothing. {no_debugger.__doc__}\n")


def ignore(_call: Call) -> None:
    """Does nothing in a session. Figures come back without it."""
