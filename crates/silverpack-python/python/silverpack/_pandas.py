"""Arrow tables to pandas frames, and back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy
import pandas
import pyarrow
from numpy.typing import NDArray

_Write = Callable[[], object]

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


def to_pandas(table: pyarrow.Table) -> pandas.DataFrame:
    gapped = {column.type for column in table.columns if column.null_count}
    frame: pandas.DataFrame = table.to_pandas(types_mapper=lambda kind: _NULLABLE.get(kind) if kind in gapped else None)
    return frame


def gather(tables: Iterable[pyarrow.Table], schema: pyarrow.Schema, most_rows: int, threads: int) -> pandas.DataFrame:
    """As `to_pandas` of all of a scan's `tables`, but its own columns are written once, by all threads, in place."""
    columns = [_column_for(field, most_rows) for field in schema]
    rows = 0
    with ThreadPoolExecutor(threads) as pool:
        writing: deque[Future[None]] = deque()
        for table in tables:
            # Each thread takes one column's next megabytes, so that no two wait for the same fresh huge page.
            for column, chunks in zip(columns, table.columns, strict=True):
                writing.append(pool.submit(_run, column.add(chunks, rows)))
            rows += table.num_rows
            while len(writing) > len(columns):
                writing.popleft().result()
        for write in writing:
            write.result()
    frame = pandas.DataFrame({position: column.finish(rows) for position, column in enumerate(columns)}, copy=False)
    frame.columns = pandas.Index(schema.names)
    return frame


def _run(writes: list[_Write]) -> None:
    for write in writes:
        write()


def _column_for(field: pyarrow.Field[Any], most_rows: int) -> _Kept | _Numbers | _Categories:
    if field.name in ("timestamp", "value"):
        return _Numbers(field.type, most_rows)
    if pyarrow.types.is_dictionary(field.type):
        return _Categories(most_rows, never_returns=field.name == "series")
    return _Kept(field.type)


def _allocate(rows: int, dtype: Any) -> NDArray[Any]:
    # Arrow's allocator reuses the memory of frames that were dropped, where numpy's takes fresh pages.
    return numpy.frombuffer(memoryview(pyarrow.allocate_buffer(rows * numpy.dtype(dtype).itemsize)), dtype)


def _places(out: NDArray[Any], chunks: pyarrow.ChunkedArray[Any], row: int) -> Iterator[tuple[Any, NDArray[Any]]]:
    """Each chunk, with the part of `out` that it goes to."""
    for chunk in chunks.chunks:
        yield chunk, out[row : row + len(chunk)]
        row += len(chunk)


class _Kept:
    """A column that Arrow converts at the end."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._chunks: list[Any] = []

    def add(self, chunks: pyarrow.ChunkedArray[Any], row: int) -> list[_Write]:
        self._chunks += chunks.chunks
        return []

    def finish(self, rows: int) -> object:
        return to_pandas(pyarrow.table([pyarrow.chunked_array(self._chunks, self._kind)], [""])).iloc[:, 0]


class _Numbers:
    """Times, or doubles with NaN for null."""

    def __init__(self, kind: Any, most_rows: int) -> None:
        self._zoned = pandas.DatetimeTZDtype(kind.unit, "UTC") if pyarrow.types.is_timestamp(kind) else None
        self._out = _allocate(most_rows, numpy.float64 if self._zoned is None else numpy.int64)

    def add(self, chunks: pyarrow.ChunkedArray[Any], row: int) -> list[_Write]:
        return [
            partial(numpy.copyto, out, chunk.to_numpy(zero_copy_only=False).view(out.dtype))
            for chunk, out in _places(self._out, chunks, row)
        ]

    def finish(self, rows: int) -> object:
        numbers = self._out[:rows]
        return numbers if self._zoned is None else pandas.DatetimeIndex(numbers, dtype=self._zoned, copy=False).array


class _Categories:
    """One set of categories for the dictionaries of all batches, in order of appearance."""

    def __init__(self, most_rows: int, never_returns: bool) -> None:
        self._out = _allocate(most_rows, numpy.int32)
        self._never_returns = never_returns
        self._names: list[Any] = []
        self._count = 0
        self._codes: dict[str, int] = {}

    def add(self, chunks: pyarrow.ChunkedArray[Any], row: int) -> list[_Write]:
        recode = self._count_on if self._never_returns else self._look_up
        return [recode(chunk, out) for chunk, out in _places(self._out, chunks, row)]

    def _count_on(self, chunk: Any, out: NDArray[Any]) -> _Write:
        """Only a batch's first series can have come before, as the last of all."""
        names = chunk.dictionary
        continues = int(self._count > 0 and names[0] == self._names[-1][-1])
        first = self._count - continues
        if len(names) > continues:
            # A copy, or the batch would stay in memory with it.
            self._names.append(pyarrow.concat_arrays([names[continues:]]))
            self._count = first + len(names)
        return partial(numpy.add, chunk.indices.to_numpy(), first, out=out)

    def _look_up(self, chunk: Any, out: NDArray[Any]) -> _Write:
        known = [self._codes.setdefault(name, len(self._codes)) for name in chunk.dictionary.to_pylist()]
        codes, keys = numpy.array([*known, -1], numpy.int32), chunk.indices
        return lambda: codes.take((keys.fill_null(-1) if keys.null_count else keys).to_numpy(), out=out, mode="wrap")

    def finish(self, rows: int) -> object:
        names = pyarrow.concat_arrays([pyarrow.array(list(self._codes), pyarrow.string()), *self._names])
        return pandas.Categorical.from_codes(self._out[:rows], pandas.Index(names.to_pandas()), validate=False)
