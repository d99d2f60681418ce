"""Reads the rows of a Parquet file, through pyarrow."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

from evaltui.core.errors import SuiteError
from evaltui.core.locations import display_path


def parquet_rows(file: str) -> Iterator[dict[str, Any]]:
    try:
        arrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise SuiteError('reading Parquet needs pyarrow. Install it with: pip install "evaltui[parquet]"') from None
    try:
        with open(file, "rb") as stream:  # opened by Python, so that a watch knows of the file
            for batch in parquet.ParquetFile(stream, pre_buffer=False).iter_batches(1000, use_threads=False):
                yield from batch.to_pylist(maps_as_pydicts="strict")
    except (OSError, KeyError, arrow.ArrowException) as error:
        raise SuiteError(f'"{display_path(file)}" cannot be read as Parquet: {error}') from None
