"""Rows that have been planned, and the ways to read them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import UsageError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

_MANY_ROWS = 200_000


class Result:
    """The rows of a scan or a query. Each call reads them afresh, so a result can be used any number of times."""

    def __init__(
        self, rows: _native.Rows, after_reading: Callable[[], None], threads: int, index: str | None = None
    ) -> None:
        self._planned = rows
        self._after_reading = after_reading
        self._threads = threads
        self._index = index
        self._process = os.getpid()

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns and their types."""
        import pyarrow

        rows: Any = self._rows
        return pyarrow.schema(rows)

    def to_arrow(self) -> pyarrow.Table:
        """Reads all rows into a table, without copying them."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self._collect()).read_all()

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """Streams the rows in batches, in bounded memory."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self._rows)

    def to_pandas(self) -> pandas.DataFrame:
        """Reads all rows into pandas. Labels are categorical, and integers with gaps stay exact."""
        from ._pandas import gather, to_pandas

        most_rows = self._rows.most_rows()
        if most_rows is None or most_rows < _MANY_ROWS:
            frame = to_pandas(self.to_arrow())
        else:
            frame = gather(self._tables(), self.schema, most_rows, self._threads)
        return frame if self._index is None else frame.set_index(self._index)

    def to_polars(self) -> polars.DataFrame:
        """Reads all rows into Polars."""
        import polars

        return polars.DataFrame(self._collect())

    def __arrow_c_schema__(self) -> object:
        return self._rows.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        names = self.schema.names
        return f"<silverpack.Result: {', '.join(names[:12])}{', ...' if len(names) > 12 else ''}>"

    @property
    def _rows(self) -> _native.Rows:
        if self._process != os.getpid():
            raise UsageError("a result cannot be read after a fork; make it again from its source")
        return self._planned

    def _tables(self) -> Iterator[pyarrow.Table]:
        """The rows, so few at a time that they stay in the CPU's cache and their buffers are used again."""
        import pyarrow

        reading = self._rows.start()
        while table := pyarrow.RecordBatchReader.from_stream(reading.take(4 * self._threads)).read_all():
            yield table
        self._after_reading()

    def _collect(self) -> _native.Rows:
        rows = self._rows.collect()
        self._after_reading()
        return rows
