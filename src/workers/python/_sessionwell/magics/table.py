"""Every built-in magic, by the function that does it. A module loads when one of its magics is used."""

from __future__ import annotations

from importlib import import_module

from ..own_imports import OwnImports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .call import Call

NAMES_BY_FUNCTION = {
    "timing.time": "%time %%time",
    "timing.timeit": "%timeit %%timeit",
    "timing.prun": "%prun %%prun",
    "scripts.run": "%run",
    "programs.output_of": "%sx %system %%sx %%system %%!",
    "programs.alias": "%ls %ll %cat %more %less %cp %mv %rm %rmdir %mkdir %man",
    "programs.define_alias": "%alias",
    "programs.installer": "%pip %uv %conda %mamba %micromamba",
    "programs.script": "%%bash %%sh %%script %%python %%python3 %%perl %%ruby",
    "files.cd": "%cd",
    "files.pwd": "%pwd",
    "files.pushd": "%pushd",
    "files.popd": "%popd",
    "files.dirs": "%dirs",
    "files.env": "%env %set_env",
    "files.writefile": "%%writefile %%file",
    "files.pycat": "%pycat %load",
    "names.who": "%who",
    "names.who_ls": "%who_ls",
    "names.whos": "%whos",
    "names.reset": "%reset",
    "names.reset_selective": "%reset_selective",
    "names.xdel": "%xdel",
    "names.store": "%store",
    "questions.pinfo": "%pinfo %pinfo2 %pdoc %pdef %psource %pfile",
    "questions.psearch": "%psearch",
    "questions.lsmagic": "%lsmagic %magic %quickref",
    "questions.history": "%history %hist",
    "output.capture": "%%capture",
    "output.render": "%%html %%HTML %%markdown %%latex %%svg %%SVG %%javascript %%js",
    "output.precision": "%precision",
    "output.pylab": "%pylab",
    "output.config": "%config",
    "output.xmode": "%xmode",
    "output.no_debugger": "%pdb %debug",
    # These set up a notebook's window or its prompt, and a session has neither.
    "output.ignore": "%matplotlib %gui %autosave %automagic %autoawait %colors %pprint %clear %doctest_mode"
    " %connect_info %qtconsole",
    "extensions.load": "%load_ext %reload_ext",
    "extensions.unload": "%unload_ext",
    "autoreload.autoreload": "%autoreload",
    "autoreload.aimport": "%aimport",
}
BUILT_IN = {title: function for function, titles in NAMES_BY_FUNCTION.items() for title in titles.split()}
EXTENSIONS = {
    **{"lprun": "line_profiler", "memit": "memory_profiler", "mprun": "memory_profiler", "sql": "sql"},
    **{"cython": "Cython", "watermark": "watermark", "dotenv": "dotenv", "snakeviz": "snakeviz"},
}


def built_in(title: str) -> Callable[[Call], object]:
    module, function = BUILT_IN[title].split(".")
    with OwnImports():
        return getattr(import_module(f"{__package__}.{module}"), function)  # type: ignore[no-any-return]


def advice_for(call: Call, known: list[str]) -> str:
    with OwnImports():
        from difflib import get_close_matches
    if f"%%{call.name}" in known:
        return f"Write %%{call.name} as the cell's first line."
    if f"%{call.name}" in known:
        return f"Write %{call.name}, with one %."
    if call.name in EXTENSIONS:
        return f"It comes from an extension: run %load_ext {EXTENSIONS[call.name]} first."
    if close := get_close_matches(call.title, known, 1, 0.75):
        return f"Did you mean {close[0]}?"
    return "Write it in plain Python or as a !command, or %load_ext its extension. %lsmagic lists the magics."
