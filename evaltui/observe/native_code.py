"""Finds the loaded packages that may read files where Python does not see it."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES

from evaltui.observe.project import namespace_of

# Databases and indexes that are mostly used through another package, so that the user's code never names them.
_ENGINES = frozenset(
    {"apsw", "chromadb_rust_bindings", "duckdb", "faiss", "hnswlib", "kuzu", "lance", "lancedb", "libsql", "lmdb"}
    | {"pysqlite3", "rocksdict", "tantivy", "usearch"}
)
_seen_modules: set[str] = set()
_compiled: set[str] = set()  # the packages of those among them that are compiled


def compiled_packages() -> set[str]:
    """Return the loaded packages that are partly compiled, as duckdb and pandas are."""
    for name in set(sys.modules) - _seen_modules:
        _seen_modules.add(name)
        if str(namespace_of(sys.modules.get(name)).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES)):
            _compiled.add(name.partition(".")[0].lstrip("_"))
    return _compiled


def is_engine_loaded() -> bool:
    return any(map(sys.modules.__contains__, _ENGINES))
