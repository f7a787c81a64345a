"""What tells a library's state from its caches and its bookkeeping."""

from __future__ import annotations

from ..effects.libraries import names

# Ordinary use of these, and of the standard library, changes much inside them that no answer depends on.
# So only what a cell sets on purpose counts. In any other library, every change counts but a cache's.
FAMILIAR = names("""
    altair attr bokeh certifi cffi charset_normalizer cloudpickle contourpy cycler dateutil _distutils_hack
    duckdb _duckdb fontTools formulaic fsspec functorch gmpy2 idna IPython jedi jinja2 joblib jsonschema
    kiwisolver llvmlite markupsafe matplotlib matplotlib_inline mpl_toolkits mpmath narwhals networkx numba
    numexpr numpy openpyxl optree packaging pandas parso patsy PIL pip pkg_resources plotly _plotly_utils
    pluggy polars _polars_runtime_32 prompt_toolkit psutil pyarrow pydantic pydantic_core pygments pylab
    pyexpat pyparsing pytest _pytest pytz referencing requests scipy seaborn setuptools six sklearn
    sqlalchemy statsmodels sympy threadpoolctl torch torchgen tqdm traitlets typing_extensions tzdata urllib3
    xgboost
""")
# The objects of these are constants, are the process's own, or are carried by a library's file.
STATELESS = names("""
    _abc _frozen_importlib _frozen_importlib_external __future__ _io logging re threading typing weakref
    _weakrefset
""")
# Those of their classes whose attributes are state all the same.
WITH_STATE = names("BoundedSemaphore Event LoggerAdapter Semaphore")
# The objects of these are values. One that a project's module holds is saved whole.
DATA = names("""
    datetime decimal fractions numpy pandas pathlib polars pyarrow scipy sklearn statsmodels torch uuid
    xgboost
""")
BOOKKEEPING = names("""
    __abstractmethods__ _abc_impl __all__ __annotate__ __annotate_func__ __annotations__ __annotations_cache__
    __builtins__ __cached__ __dataclass_fields__ __dataclass_params__ __loader__ __path__
    __pydantic_core_schema__ __pydantic_parent_namespace__ __slotnames__ __spec__ __warningregistry__
    dispatch_cache
""")
# The worker or the import system keeps these, or they are carried with the surroundings.
NOT_WATCHED = {
    *(("sys", name) for name in names("modules path stdin last_exc last_value last_type last_traceback")),
    *(("builtins", name) for name in names("In Out _ih _oh _i _ii _iii __ ___")),
    *((module, name) for module in ("os", "posix") for name in ("environ", "environb")),
    *(("threading", name) for name in names("_active _limbo _shutdown_locks _threading_atexits")),
}
# State of a familiar library that changes on purpose, though no setter is called.
ALWAYS_STATE = {("unittest.mock", "_active_patches")}

CACHES = ("cache", "memo_", "memoi", "interned", "lazy", "warned")
SETTERS = names("""
    activate add addfont append basic config configure deactivate define disable enable extend filterwarnings
    init initialise initialize install load manual monkey override patch register remove reset seed set setup
    simplefilter switch uninstall unregister unset update use
""")
# A native function with one of these words in its name is taken to change its library.
NATIVE_SETTERS = names("""
    configure disable enable install register reseed seed set setup srand unregister use
""")
SET_UP = names("init inited initialised initialized loaded ready registered setup started")
PATCHERS = names("setattr delattr __setattr__ __delattr__ patch __dict__ vars exec eval")
# A call that gives nothing back, and has one of these words in its name, works on something outside.
OUTPUTS = names("close dump flush info log print save show sleep wait write")
# A function whose name, or whose description, begins with one of these gives an answer.
QUESTIONS = names("""
    calc calculate calculates check checks compute computes count find get gets has is parse parses return
    returns validate verify
""")
# The standard library's native functions that change it, and that no library's file carries.
# A switch has the function that tells whether it is still on.
STANDARD_SETTERS = {
    **dict.fromkeys(names("atexit.register _codecs.register _codecs.register_error sys.addaudithook"), ""),
    **dict.fromkeys(names("posix.nice posix.putenv posix.register_at_fork resource.setrlimit"), ""),
    "faulthandler.enable": "is_enabled",
    "sys.setprofile": "getprofile",
    "sys.settrace": "gettrace",
    "_tracemalloc.start": "is_tracing",
}
# Setters that neither their names nor their own code give away. Their state is in native code.
OTHER_SETTERS = {"threadpoolctl.threadpool_limits"}
# Packages whose native setters work on the caller's own objects, or are all carried by their file.
NO_NATIVE_STATE = names("matplotlib numpy pandas PIL scipy seaborn sklearn statsmodels")


def is_cache(name: str) -> bool:
    name = name.lower() + "_"
    return any(mark in name for mark in CACHES)


def words_of(name: str) -> list[str]:
    """`addLevelName` and `add_level_name` have the same words."""
    marked = (
        f"_{each}" if each.isupper() and not before.isupper() else each
        for before, each in zip(f"_{name}", name)
    )
    return "".join(marked).lower().replace("_", " ").split()


def leaves_its_library(name: str, function: object) -> bool:
    """Whether a function says that it is for output or for an answer, even where its result is not used."""
    words = words_of(name)
    if is_setter(name):
        return not OUTPUTS.isdisjoint(words)
    text = getattr(function, "__doc__", None)
    lines = text.lower().strip().splitlines()[:3] if type(text) is str else []
    openings = [word for line in lines for word in line.split()[:1]]
    return not {*OUTPUTS, "version"}.isdisjoint(words) or not QUESTIONS.isdisjoint([*words[:1], *openings])


def is_setter(name: str) -> bool:
    first = name.lstrip("_")
    return first.startswith(("set", "register")) or not SETTERS.isdisjoint(words_of(name))


def is_native_setter(name: str) -> bool:
    words = words_of(name)
    return not NATIVE_SETTERS.isdisjoint(words[:2]) or "seed" in words or name.startswith("set")
