"""What is known not to change any state that a target could see. Everything else is assumed to."""

import io
import re
import sys
from collections import Counter, OrderedDict, deque

_BUILTINS = """
    abs all any ascii bool bytes callable chr classmethod complex dict divmod enumerate filter float format frozenset
    hasattr int isinstance issubclass len list map max min object open ord pow print property range repr reversed round
    set slice sorted staticmethod str sum super tuple zip __file__ __name__ __package__ __doc__ hash iter next type
    Exception ValueError TypeError KeyError RuntimeError LookupError ImportError OSError NotImplementedError
    AssertionError AttributeError FileNotFoundError IndexError StopIteration UnicodeDecodeError ZeroDivisionError
"""
_MODULES = """
    __future__ abc base64 collections copy csv dataclasses datetime decimal difflib enum evaltui fractions functools
    glob hashlib itertools json math pathlib pydantic re statistics string textwrap tomllib typing typing_extensions
    unicodedata jinja2 pydantic_settings
"""
_NAMES = """
    logging.getLogger os.environ os.environ.get os.getcwd os.getenv os.listdir os.sep sys.argv sys.platform
    sys.version_info yaml.safe_load yaml.safe_load_all
    contextlib.suppress importlib.resources.files importlib.resources.read_text io.StringIO operator.attrgetter
    operator.itemgetter os.walk pkgutil.get_data sys.stderr time.monotonic time.perf_counter time.time
    urllib.parse.quote urllib.parse.urlparse uuid.uuid4
    pandas.DataFrame pandas.concat pandas.read_csv pandas.read_excel pandas.read_json pandas.read_parquet
"""
_EXCEPT = re.compile(
    r"run_evals|register|getcontext|setcontext|field_size_limit|singledispatch|update_wrapper|purge|\.__\w+__$"
)
_HARMLESS_BUILTINS, _HARMLESS_MODULES, _HARMLESS_NAMES = (
    frozenset(words.split()) for words in (_BUILTINS, _MODULES, _NAMES)
)

# Using a function under one of these fills a cache, which then hides the reads behind it.
CACHES = frozenset({"cache", "lru_cache", "cached_property"})
BUILDER_METHODS = frozenset({"preprocess", "analyze", "generate_score", "generate_reason", "on_step"})
GROWING_METHODS = frozenset({"append", "extend", "insert", "add", "update", "setdefault", "sort", "reverse"})
CHANGING_METHODS = GROWING_METHODS | {"pop", "popitem", "popleft", "appendleft", "remove", "discard", "clear", "send"}
READING_METHODS = frozenset(name for kind in (str, bytes, tuple, frozenset) for name in dir(kind) if name[0] != "_") | {
    *("copy", "get", "items", "keys", "values", "most_common"),
    *("findall", "finditer", "fullmatch", "group", "groupdict", "groups", "match", "search", "sub"),
    *("absolute", "exists", "glob", "is_dir", "is_file", "iterdir", "joinpath", "open", "read_bytes", "read_text"),
    *("relative_to", "resolve", "rglob", "with_name", "with_suffix", "as_posix", "expanduser"),
    *("read", "readline", "readlines", "close"),
    *("model_dump", "model_dump_json", "model_json_schema", "model_validate", "model_validate_json"),
    *("isoformat", "strftime", "hexdigest", "substitute", "safe_substitute"),
    *("model_copy", "total_seconds", "weekday", "date", "_asdict", "_replace", "is_integer", "stat"),
    *("debug", "info", "warning", "error", "exception"),
    *("from_string", "get_template", "render"),
    *("astype", "dropna", "fillna", "head", "iterrows", "itertuples", "to_dict", "tolist"),
}
# A method of the user's own with one of these names cannot be told from the standard one, which changes its object.
STANDARD_METHODS = frozenset(
    {name for kind in (bytearray, Counter, OrderedDict, deque, set, io.StringIO) for name in dir(kind)}
    | {"send", "throw", "writerow", "writerows", "add_extension"}
)
# These give a new object, so changing it changes nothing else. The members of what the parsers give are new too.
PARSERS = frozenset({"json.load", "json.loads", "csv.DictReader", "csv.reader", "yaml.safe_load", "tomllib.load"})
MAKERS = PARSERS | {"copy.copy", "copy.deepcopy", "collections.Counter", "evaltui.load_cases"}
QUIET_PACKAGES = frozenset({"evaltui", "jinja2", "pydantic", "pydantic_settings", "typing_extensions", "yaml"})
QUIET_IMPORTS = QUIET_PACKAGES | sys.stdlib_module_names

# These keep the functions that they are given and never call them, so what those functions do is no load-time effect.
_SEALING = re.compile(
    r"evaltui\.(checks\.\w+|scorers\.\w+|create_scorer|filter_run|Case|Judge|Prompt|ScriptedModel|Suite|Threshold|Turn)$"
)
_HOLDING = frozenset({"evaltui.Agent", "evaltui.HttpTarget", "evaltui.step", "evaltui.tool", "functools.partial"})

# Code that uses one of these can reach any name.
_REFLECTION = re.compile(
    r"builtins\.(globals|eval|exec|__import__|compile)$|sys\.(modules|_getframe)|gc\.|runpy\.|pydoc\.|duckdb|"
    r"importlib\.(?!resources|metadata)|importlib$|pkgutil\.(?!get_data)|"
    r"inspect\.(getmodule|currentframe|stack|getclosurevars)"
)
REFLECTIVE_ATTRIBUTES = frozenset({"__globals__", "f_globals", "__subclasses__"})


def is_harmless(name: str) -> bool:
    """`name` is the full dotted name of something outside the user's code."""
    top, _, rest = name.partition(".")
    if top == "builtins":
        return rest.partition(".")[0] in _HARMLESS_BUILTINS and not _EXCEPT.search(rest)
    if name in _HARMLESS_NAMES or name.startswith("os.path."):
        return True
    return top in _HARMLESS_MODULES and not _EXCEPT.search(rest)


def seals_arguments(name: str) -> bool:
    return _SEALING.match(name) is not None


def holds_arguments(name: str) -> bool:
    return name in _HOLDING


def is_reflection(name: str) -> bool:
    return _REFLECTION.match(name) is not None
