"""`%time`, `%timeit` and `%prun`, whose reports read as IPython's do."""

from __future__ import annotations

import ast
import gc
import io
import itertools
import math
import resource
from collections.abc import Callable
from time import perf_counter, process_time
from typing import Any

from ..own_imports import OwnImports
from .call import Call

LEAST_SECONDS_A_RUN = 0.2
TIMED_LOOP = """
def timed(_loops, _clock):
    _started = _clock()
    for _loop in _loops:
        pass
    return _clock() - _started
"""


def time(call: Call) -> object:
    """Runs a statement or the cell once, prints how long it took, and gives its value."""
    line = call.line.removeprefix("--no-raise-error").strip()
    if call.body is not None and line and not line.startswith("#"):
        raise call.refusal("takes no code on its own line. Put the code on the next line.")
    run = call.cells.prepare(*call.placed(line if call.body is None else call.body))
    before, started = resource.getrusage(resource.RUSAGE_SELF), perf_counter()
    try:
        return run(call.scope(), call.locals)
    finally:
        wall, after = perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
        user, system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
        print(f"CPU times: user {duration(user)}, sys: {duration(system)}, total: {duration(user + system)}")
        print(f"Wall time: {duration(wall)}")


class TimeitResult:
    def __init__(self, loops: int, all_runs: list[float], compile_time: float, precision: int) -> None:
        self.loops = loops
        self.repeat = len(all_runs)
        self.all_runs = all_runs
        self.compile_time = compile_time
        self.precision = precision
        self.timings = [seconds / loops for seconds in all_runs]
        self.best, self.worst = min(self.timings), max(self.timings)
        self.average = math.fsum(self.timings) / self.repeat
        self.stdev = math.sqrt(math.fsum((each - self.average) ** 2 for each in self.timings) / self.repeat)

    def __str__(self) -> str:
        mean, spread = (duration(seconds, self.precision) for seconds in (self.average, self.stdev))
        runs = f"{self.repeat} run{'s' * (self.repeat != 1)}"
        loops = f"{self.loops:,} loop{'s' * (self.loops != 1)}"
        return f"{mean} ± {spread} per loop (mean ± std. dev. of {runs}, {loops} each)"

    def __repr__(self) -> str:
        return f"<TimeitResult : {self}>"


def timeit(call: Call) -> TimeitResult | None:
    """Times a statement or the cell. Options: -n LOOPS, -r RUNS, -p DIGITS, -q, -c, -o, -v NAME."""
    options, line = call.options("n= r= p= v= t c q o", call.line)
    setup, code = ("", line) if call.body is None else (line, call.body)
    if not code.strip():
        raise call.refusal("needs code to time.")
    loops, runs = call.number(options, "n", 0), max(1, call.number(options, "r", 7))
    started = perf_counter()
    timed = timed_function(call, setup, code)
    compile_time = perf_counter() - started

    def measure(count: int) -> float:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return timed(itertools.repeat(None, count), process_time if "c" in options else perf_counter)
        finally:
            if was_collecting:
                gc.enable()

    if loops < 1:
        loops = next((10**power for power in range(9) if measure(10**power) >= LEAST_SECONDS_A_RUN), 10**9)
    all_runs = [measure(loops) for _ in range(runs)]
    result = TimeitResult(loops, all_runs, compile_time, call.number(options, "p", 3))
    if "q" not in options:
        if result.worst > 4 * result.best > 0 and result.worst > 1e-6:
            ratio = result.worst / result.best
            print(f"The slowest run took {ratio:.2f} times longer than the fastest. A cache may be at work.")
        print(result)
    if "v" in options:
        call.cells.namespace[options["v"]] = result
    return result if "o" in options else None


def timed_function(call: Call, setup: str, code: str) -> Callable[..., float]:
    """The code becomes a function's body, so that it costs no call and its variables stay its own."""
    source, name = call.placed(code)
    before = call.cells.parse(setup, name)[0].body
    statements = call.cells.parse(source, name)[0].body
    # Compiling the code by itself refuses a `return` or a `break`, which would end the measurement.
    compile(ast.Module(statements, []), name, "exec", call.cells.flags & ~ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    function: Any = ast.parse(TIMED_LOOP).body[0]
    function.body[1].body = statements or function.body[1].body
    function.body[:0] = before
    made: dict[str, Any] = {}
    exec(call.cells.compile([function], name, as_value=False), call.scope(), made)
    return made["timed"]  # type: ignore[no-any-return]


def prun(call: Call) -> object:
    """Profiles a statement or the cell. Options: -s KEY, -l LIMIT, -q, -r, -T FILE, -D FILE."""
    with OwnImports():
        import cProfile
        import pstats

    options, line = call.options("s= l= T= D= q r", call.line)
    run = call.cells.prepare(*call.placed("\n".join(filter(None, [line, call.body]))))
    profile = cProfile.Profile()
    profile.runcall(run, call.scope(), call.locals)
    text = io.StringIO()
    stats = pstats.Stats(profile, stream=text).strip_dirs()
    try:
        stats.sort_stats(options.get("s", "time"))
    except KeyError:
        raise call.refusal(f"cannot sort by {options['s']}. Try time, cumulative or calls.") from None
    stats.print_stats(*([limit_of(options["l"])] if "l" in options else []))
    report = text.getvalue().rstrip()
    if "q" not in options:
        print(report)
    if "D" in options:
        profile.dump_stats(options["D"])
        print(f"*** Profile stats marshalled to file {options['D']!r}.")
    if "T" in options:
        with open(options["T"], "w", encoding="utf-8") as file:
            file.write(report)
        print(f"*** Profile printout saved to text file {options['T']!r}.")
    return pstats.Stats(profile).strip_dirs() if "r" in options else None


def limit_of(text: str) -> int | float | str:
    """A count of lines, a share of them, or a pattern."""
    if text.isdigit():
        return int(text)
    return float(text) if text.replace(".", "", 1).isdigit() else text


def duration(seconds: float, digits: int = 3) -> str:
    if seconds >= 60:
        parts, left = [], int(seconds)
        for unit, length in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)):
            count, left = divmod(left, length)
            parts += [f"{count}{unit}"] if count else []
        return " ".join(parts)
    units = (("s", 1.0), ("ms", 1e-3), ("μs", 1e-6))
    unit, size = next((each for each in units if seconds >= each[1]), ("ns", 1e-9))
    return f"{seconds / size:.{digits}g} {unit}"
