"""What is known of libraries. A package that is not named here may change itself and all that it is given."""

from __future__ import annotations


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CHARTS = names("matplotlib mpl_toolkits seaborn plotly _plotly_utils altair bokeh pylab")
# These change their arguments, their own state and files only through the names that are listed below.
KNOWN = CHARTS | names("""
    builtins __future__ abc _abc array base64 binascii bisect _bisect calendar cmath collections _collections
    copy csv _csv dataclasses datetime _datetime dateutil difflib enum fnmatch fractions functools _functools
    genericpath glob gzip heapq _heapq io _io itertools json _json math numbers operator _operator os pathlib
    pickle _pickle platform posix posixpath pprint pytz random _random re _sre shutil statistics string struct
    _struct sys textwrap time timeit types typing _typing unicodedata uuid warnings _warnings zoneinfo hashlib
    numpy pandas scipy sklearn joblib IPython tqdm _sessionwell
""")
# Objects of these packages change only when told to. Any use may change an object of the other known ones.
PASSIVE = names("""
    builtins abc array collections _collections dataclasses enum functools numpy operator pandas sklearn types
    typing
""")
IMMUTABLE_TYPES = names("""
    NoneType bool int float complex str bytes range slice ellipsis NotImplementedType traceback date time
    datetime timedelta timezone Decimal Fraction Pattern Match PurePath UUID generic dtype ExtensionDtype
    NAType NaTType BaseOffset Period Interval tzinfo getset_descriptor member_descriptor _tuplegetter
    _abc_data
""")
# Using one of these moves it on, as using an iterator does.
RESTLESS_TYPES = names("""
    defaultdict Random RandomState Generator BitGenerator SeedSequence coroutine async_generator IOBase
    _IOBase writer DictWriter Styler ExcelWriter ExcelFile HDFStore _lru_cache_wrapper cached_property tqdm
""")
CHANGES_ITS_OWNER = names("""
    append appendleft extend extendleft insert remove pop popleft popitem clear update setdefault add discard
    sort reverse rotate subtract move_to_end difference_update intersection_update symmetric_difference_update
    fill resize itemset setfield setflags partition byteswap isetitem frombytes fromlist setdiag
    eliminate_zeros sort_indices sum_duplicates prune release
""")
CHANGES_A_MODEL = ("fit", "partial_fit", "set_", "sparsify", "densify")
CHANGES_ITS_ARGUMENTS = names("""
    shuffle heappush heappop heapify heapreplace heappushpop insort insort_left insort_right copyto put place
    putmask put_along_axis fill_diagonal setattr delattr setitem delitem iadd iconcat ior readinto pack_into
    methodcaller attrgetter vars __dict__ __setattr__ __delattr__ __setitem__ __delitem__ __iadd__ __imul__
    __ior__ __init__ __setstate__ nditer update_wrapper
""")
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
    use rc rcdefaults rc_file set set_theme set_style set_context set_palette set_cmap set_color_codes ion
    ioff reset_defaults reset_orig switch_backend register enable xkcd
""")
REACHES_ANY_NAME = names("exec eval globals locals get_ipython __import__ In Out __ ___ __builtins__")
LISTS_NAMES = names("globals locals vars print list len type repr isinstance items keys startswith")
REACHES_ANY_NAME_AS_ATTRIBUTE = names("f_globals f_locals __globals__ modules import_module reload user_ns")
# These look up the variables that a text names, as in `df.query("x > @least")`.
READS_NAMES_IN_TEXT = names("query eval timeit repeat")

# The first argument of these is the path.
READS_A_PATH = names("""
    open load loadtxt genfromtxt fromfile imread loadmat load_npz listdir scandir walk exists isfile isdir
    getsize ExcelFile HDFStore GzipFile FileIO
""")
WRITES_A_PATH = names("""
    to_csv to_parquet to_pickle to_json to_excel to_feather to_hdf to_stata to_html to_xml to_orc save savez
    savez_compressed savetxt savemat save_npz tofile savefig imsave makedirs mkdir ExcelWriter
""")
USES_ANY_FILE = names("""
    glob iglob rglob iterdir stat lstat is_file is_dir getmtime read_text read_bytes write_text write_bytes
    touch unlink rmdir rmtree copyfile copytree copy2 move symlink symlink_to link readlink system popen
    memmap open_memmap load_files load_svmlight_file unpack_archive make_archive Memory __shell__
    __shell_script__
""")
# On any other owner these are everyday methods, such as a frame's.
USES_ANY_FILE_IN_MODULE = names("os.rename os.replace os.remove shutil.copy joblib.dump")
TAKES_AN_OPEN_FILE = names("json.load pickle.load")

# What these give is a new object, whatever they are called on.
GIVES_A_NEW_OBJECT = names("""
    copy deepcopy list dict set sorted tuple int float str len sum round range bytearray Counter defaultdict
    deque OrderedDict DataFrame zeros ones empty full array arange linspace zeros_like ones_like empty_like
    dropna fillna drop drop_duplicates assign merge concat rename reset_index sort_values read_csv
    read_parquet get_dummies tolist to_dict split agg mean query
""")

LOOKING_MAGICS = names("""
    time timeit prun capture who whos who_ls pwd pinfo pinfo2 pdoc psource matplotlib config html markdown
    latex svg javascript reset reset_selective xdel lsmagic history writefile
""")
FILE_MAGICS = names("bash sh script sx system ls cat cp mv rm mkdir rmdir pip conda uv")
SETTING_MAGICS = names("cd pushd popd env set_env load_ext reload_ext autoreload aimport precision")
