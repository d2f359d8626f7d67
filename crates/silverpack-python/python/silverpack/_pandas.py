"""Arrow tables to pandas frames, and back."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy
import pandas
import pyarrow
from numpy.typing import NDArray

_NULLABLE: dict[pyarrow.DataType, Any] = {
    pyarrow.int64(): pandas.Int64Dtype(),
    pyarrow.uint64(): pandas.UInt64Dtype(),
    pyarrow.bool_(): pandas.BooleanDtype(),
}


def from_pandas(frame: pandas.DataFrame) -> pyarrow.Table:
    # Row numbers are no metric, even once filtering has made them irregular.
    has_row_numbers = frame.index.names == [None] and pandas.api.types.is_integer_dtype(frame.index)
    table = pyarrow.Table.from_pandas(frame, preserve_index=not has_row_numbers)
    # NaN marks a gap in a wide frame, but each row of a scan is a sample.
    if {"series", "__name__"} & set(frame.columns) and "value" in frame.columns and frame["value"].dtype == "float64":
        values = pyarrow.array(frame["value"].to_numpy(), from_pandas=False)
        table = table.set_column(table.column_names.index("value"), "value", values)
    return table


def to_pandas(table: pyarrow.Table, threads: int) -> pandas.DataFrame:
    """As `table.to_pandas()`, but a scan's own columns are written once, by all threads, and then never copied."""
    if table.num_columns == 0 or table.column(0).num_chunks < 2:
        return _convert(table)
    with ThreadPoolExecutor(threads) as pool:
        columns = {position: _join(table.select([position]), pool) for position in range(table.num_columns)}
    frame = pandas.DataFrame(columns, copy=False)
    frame.columns = pandas.Index(table.column_names)
    return frame


def _convert(table: pyarrow.Table) -> pandas.DataFrame:
    gapped = {column.type for column in table.columns if column.null_count}
    frame: pandas.DataFrame = table.to_pandas(types_mapper=lambda kind: _NULLABLE.get(kind) if kind in gapped else None)
    return frame


def _join(table: pyarrow.Table, pool: ThreadPoolExecutor) -> object:
    """The table's one column, in one piece."""
    chunks: list[Any] = table.column(0).chunks
    kind, is_whole = table.field(0).type, table.column(0).null_count == 0

    def gather(dtype: Any, write: Callable[[int, NDArray[Any]], object]) -> NDArray[Any]:
        # Arrow's allocator reuses the memory of frames that were dropped, where numpy's takes fresh pages.
        memory = pyarrow.allocate_buffer(table.num_rows * numpy.dtype(dtype).itemsize)
        joined = numpy.frombuffer(memoryview(memory), dtype)
        parts = numpy.split(joined, numpy.cumsum([len(chunk) for chunk in chunks[:-1]]))
        # Each thread takes a long run of chunks, so that no two wait for the same fresh huge page.
        runs = [range(start, min(start + 32, len(chunks))) for start in range(0, len(chunks), 32)]
        list(pool.map(lambda run: [write(index, parts[index]) for index in run], runs))
        return joined

    def copy(index: int, out: NDArray[Any]) -> None:
        out[:] = chunks[index].to_numpy().view(out.dtype)

    if is_whole and kind == pyarrow.float64():
        return gather(numpy.float64, copy)
    if is_whole and pyarrow.types.is_timestamp(kind) and kind.tz == "UTC":
        dtype = pandas.DatetimeTZDtype(kind.unit, "UTC")
        return pandas.DatetimeIndex(gather(numpy.int64, copy), dtype=dtype, copy=False).array
    if kind != pyarrow.dictionary(pyarrow.int32(), pyarrow.string()):
        return _convert(table).iloc[:, 0]

    names: Any = pyarrow.concat_arrays([chunk.dictionary for chunk in chunks]).dictionary_encode()
    # The width that pandas would otherwise convert the codes to.
    width = numpy.min_scalar_type(-len(names.dictionary) - 2)
    codes = numpy.split(names.indices.to_numpy(), numpy.cumsum([len(chunk.dictionary) for chunk in chunks[:-1]]))

    def recode(index: int, out: NDArray[Any]) -> None:
        keys, known = chunks[index].indices, codes[index]
        if len(known) > 0 and keys.null_count == 0 and (numpy.diff(known) == 1).all():
            numpy.add(keys.to_numpy(), known[0], out=out, casting="unsafe")
        else:
            keys = keys.fill_null(-1) if keys.null_count else keys
            numpy.append(known, -1).astype(width).take(keys.to_numpy(), out=out, mode="wrap")

    return pandas.Categorical.from_codes(
        gather(width, recode), pandas.Index(names.dictionary.to_pandas()), validate=False
    )
