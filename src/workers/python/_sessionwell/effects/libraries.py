"""What is known of libraries. A package that is not named here may change itself and all that it is given."""

from __future__ import annotations


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHARTS = names("matplotlib mpl_toolkits seaborn plotly _plotly_utils altair bokeh pylab")
# These change their arguments, their own state and files only through the names that are listed below.
KNOWN = CHARTS | names("""
    abc _abc array base64 binascii bisect _bisect builtins calendar cmath codecs collections _collections copy
    csv _csv dataclasses datetime _datetime dateutil difflib encodings enum fnmatch fractions functools
    _functools __future__ genericpath glob gzip hashlib heapq _heapq io _io IPython itertools joblib json
    _json math numbers numpy operator _operator os pandas pathlib pickle _pickle platform posix posixpath
    pprint pytz random _random re scipy _sessionwell shutil sklearn _sre statistics string struct _struct sys
    textwrap _thread time timeit tqdm types typing _typing unicodedata uuid warnings _warnings zoneinfo
""")
# Objects of these packages change only when told to. Any use may change an object of the other known ones.
PASSIVE = names("""
    abc array builtins collections _collections dataclasses enum functools numpy operator pandas sklearn types
    typing
""")
IMMUTABLE_TYPES = names("""
    _abc_data BaseOffset bool bytes ChunkedArray complex date datetime Decimal dtype ellipsis ExtensionDtype
    float Fraction generic getset_descriptor int Interval Match member_descriptor NaTType NAType NoneType
    NotImplementedType Pattern Period PurePath range slice str time timedelta timezone traceback _tuplegetter
    tzinfo UUID
""")
# Using one of these moves it on, as using an iterator does.
RESTLESS_TYPES = names("""
    async_generator BitGenerator cached_property coroutine defaultdict DictWriter ExcelFile ExcelWriter
    Generator HDFStore IOBase _IOBase _lru_cache_wrapper Random RandomState SeedSequence Styler tqdm writer
""")
CHANGES_ITS_OWNER = names("""
    add append appendleft byteswap clear difference_update discard eliminate_zeros extend extendleft fill
    frombytes fromlist insert intersection_update isetitem itemset move_to_end partition pop popitem popleft
    prune release remove resize reverse rotate setdefault setdiag setfield setflags sort sort_indices subtract
    sum_duplicates symmetric_difference_update update
""")
CHANGES_A_MODEL = ("fit", "partial_fit", "set_", "sparsify", "densify")
IN_PLACE_OPERATORS = names("""
    iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv ixor
""")
CHANGES_ITS_ARGUMENTS = names("""
    attrgetter copyto delattr __delattr__ delitem __delitem__ __dict__ fill_diagonal heapify heappop heappush
    heappushpop heapreplace __init__ insort insort_left insort_right methodcaller nditer pack_into place put
    put_along_axis putmask readinto register setattr __setattr__ setitem __setitem__ __setstate__ shuffle
    update_wrapper vars
""").union(IN_PLACE_OPERATORS, (f"__{name}__" for name in IN_PLACE_OPERATORS))
# For numpy's functions. An array's method of the same name takes one fewer.
ARGUMENTS_BEFORE_OUT = {
    **dict.fromkeys(names("all amax amin any argmax argmin around choose concatenate dot max median"), 2),
    **dict.fromkeys(names("min nanmax nanmedian nanmin outer ptp round stack"), 2),
    **dict.fromkeys(names("accumulate clip compress cumprod cumsum mean nanmean nanstd nansum"), 3),
    **dict.fromkeys(names("percentile prod quantile reduce std sum take var"), 3),
}
# Outside a `with`, these leave a context's options set for later cells.
ENTERS_A_CONTEXT = names("__enter__ __exit__ enter_context")
SETTERS = (
    "set_",
    "seterr",
    "setrecursion",
    "setlocale",
    "setfirst",
    "reset",
    "register",
    "enable_",
    "disable_",
)
OTHER_SETTERS = names("filterwarnings simplefilter field_size_limit umask putenv unsetenv tzset")
CHART_SETTERS = names("""
    enable ioff ion rc rc_file rcdefaults register reset_defaults reset_orig set set_cmap set_color_codes
    set_context set_palette set_style set_theme switch_backend use xkcd
""")
REACHES_ANY_NAME = names("exec eval globals locals get_ipython __import__ In Out __ ___ __builtins__")
LISTS_NAMES = names("globals locals vars print list len type repr isinstance items keys startswith")
REACHES_ANY_NAME_AS_ATTRIBUTE = names(
    "f_globals f_locals __globals__ modules import_module reload user_ns __subclasses__"
)
# These look up the variables that a text names, as in `df.query("x > @least")`.
READS_NAMES_IN_TEXT = names("query eval timeit repeat")

# The first argument of these is the path.
READS_A_PATH = names("""
    ExcelFile exists FileIO fromfile genfromtxt getsize GzipFile HDFStore imread isdir isfile listdir load
    load_npz loadmat loadtxt open scandir walk
""")
WRITES_A_PATH = names("""
    ExcelWriter imsave makedirs mkdir save save_npz savefig savemat savetxt savez savez_compressed to_csv
    to_excel to_feather to_hdf to_html to_json to_orc to_parquet to_pickle to_stata to_xml tofile
""")
USES_ANY_FILE = names("""
    copy2 copyfile copytree getmtime glob iglob is_dir is_file iterdir link load_files load_svmlight_file
    lstat make_archive memmap Memory move open_memmap popen read_bytes read_text readlink rglob rmdir rmtree
    __shell__ stat symlink symlink_to system touch unlink unpack_archive write_bytes write_text
""")
# On any other owner these are everyday methods, such as a frame's.
USES_ANY_FILE_IN_MODULE = names("os.rename os.replace os.remove shutil.copy joblib.dump")
TAKES_AN_OPEN_FILE = names("json.load pickle.load")

# What these give is a new object, whatever they are called on.
GIVES_A_NEW_OBJECT = names("""
    agg arange array assign bytearray concat copy Counter DataFrame deepcopy defaultdict deque dict drop
    drop_duplicates dropna empty empty_like fillna float full get_dummies int len linspace list mean merge
    ones ones_like OrderedDict query range read_csv read_parquet rename reset_index round set sort_values
    sorted split str sum to_dict tolist tuple zeros zeros_like
""")

# Any other magic may do anything. The code that a magic is given is followed like a cell's own.
LOOKING_MAGICS = names("""
    HTML SVG capture clear config debug dirs file hist history html javascript js latex lsmagic magic markdown
    matplotlib pdb pdef pdoc pfile pinfo pinfo2 prun psearch psource pwd quickref reset reset_selective svg
    time timeit who who_ls whos writefile xdel xmode
""")
FILE_MAGICS = names("""
    ! bash cat conda cp less ll load ls mamba man micromamba mkdir more mv perl pip pycat python python3 rm
    rmdir ruby script sh sx system uv
""")
SETTING_MAGICS = names("""
    aimport alias autoreload cd env load_ext popd precision pushd reload_ext set_env unload_ext
""")
# The methods that change a dict, a list or a set.
MUTATORS = names("add append clear discard extend insert pop remove setdefault sort update")
