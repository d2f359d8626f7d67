"""A PySpark data source: `spark.read.format("silverpack").load(path)`."""

from __future__ import annotations

import dataclasses
import json
import pickle
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import pyarrow
from pyspark.sql import datasource as api
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from ._arguments import Narrowing, narrow
from ._errors import Error, UsageError
from ._source import Source, open

_SAMPLES_A_PARTITION = 4_000_000
_MOST_PARTITIONS = 2_000
# Labels reach Spark as plain strings, so a batch is far larger there than here.
_BATCH_ROWS = 16_384
_STORAGE_PREFIX = "storage."
_OPTIONS = {"path", "paths", "match", "start", "end", "columns", "keep_stale", "partitions"}
_OPTIONS |= {"source_label", "merge", "replica_labels", "resolutions", "mmap"}


class SilverpackDataSource(api.DataSource):
    """Opens the sources once, at `load`. Every query and executor then reads the files that were there."""

    def __init__(self, options: dict[str, str]) -> None:
        super().__init__(options)
        if "pushdown" in options:
            raise UsageError("there is no option `pushdown`; narrow the scan with `match`, `start` and `end`")
        if unknown := [name for name in options if name not in _OPTIONS and not name.startswith(_STORAGE_PREFIX)]:
            raise UsageError(f"no option `{unknown[0]}`; the options are: {', '.join(sorted(_OPTIONS))}, storage.*")
        source = open(
            json.loads(options.get("paths", "[]")) + ([options["path"]] if "path" in options else []),
            source_label=options.get("source_label"),
            merge=self._flag("merge", False),
            replica_labels=self._list("replica_labels"),
            resolutions=self._list("resolutions"),
            mmap=self._flag("mmap", True),
            storage_options={
                name.removeprefix(_STORAGE_PREFIX): value for name, value in options.items() if name not in _OPTIONS
            },
            threads=1,
        )
        self._source = pickle.dumps(source)

    @classmethod
    def name(cls) -> str:
        return "silverpack"

    def schema(self) -> StructType:
        source = _reopen(self._source)
        columns = self._list("columns") or source.scan().schema.names + source.labels
        return from_arrow_schema(pyarrow.schema(map(_for_spark, source.scan(columns=columns).schema)))

    def reader(self, schema: StructType) -> api.DataSourceReader:
        match, start, end, partitions = map(self.options.get, ("match", "start", "end", "partitions"))
        narrowing = narrow(match, start, end, self._flag("keep_stale", False))
        return _Reader(self._source, schema, narrowing, None if partitions is None else int(partitions))

    def _flag(self, name: str, default: bool) -> bool:
        text = self.options.get(name, str(default)).lower()
        if text not in ("true", "false"):
            raise UsageError(f"option `{name}` is `{text}`; use true or false")
        return text == "true"

    def _list(self, name: str) -> list[str]:
        return [item.strip() for item in self.options.get(name, "").split(",") if item.strip()]


class _Reader(api.DataSourceReader):
    """It takes none of a query's filters. Spark (4.3) keeps one reader for each `load`, the last that it planned, so
    every other query on that frame would silently get the rows of that one.
    """

    def __init__(self, source: bytes, schema: StructType, narrowing: Narrowing, partitions: int | None) -> None:
        self._source = source
        self._schema = schema
        self._narrowing = narrowing
        self._partitions = partitions

    def partitions(self) -> Sequence[api.InputPartition]:
        sizing = (self._partitions, 1) if self._partitions else (_MOST_PARTITIONS, _SAMPLES_A_PARTITION)
        return [api.InputPartition(split) for split in _reopen(self._source)._handle.splits(self._narrowing, *sizing)]

    def read(self, partition: api.InputPartition) -> Iterator[pyarrow.RecordBatch]:
        narrowing = dataclasses.replace(self._narrowing, split=partition.value)
        schema = to_arrow_schema(self._schema, timezone="UTC")
        source = _reopen(self._source)
        rows = source._handle.scan(narrowing, schema.names)
        for batch in pyarrow.RecordBatchReader.from_stream(rows):
            for start in range(0, batch.num_rows, _BATCH_ROWS):
                columns = batch.slice(start, _BATCH_ROWS).columns
                yield pyarrow.RecordBatch.from_arrays(list(map(_cast, columns, schema)), schema=schema)
        source._log_omissions()


@lru_cache(maxsize=1)
def _reopen(pickled: bytes) -> Source:
    """Spark reuses its Python workers, so each opens the files once for all its tasks."""
    source: Source = pickle.loads(pickled)
    return source


def _for_spark(field: pyarrow.Field[Any]) -> pyarrow.Field[Any]:
    """Spark has no dictionaries and no unsigned integers."""
    kind = field.type
    if pyarrow.types.is_dictionary(kind):
        return field.with_type(kind.value_type)
    if pyarrow.types.is_uint64(kind):
        return field.with_type(pyarrow.decimal128(20, 0))
    if pyarrow.types.is_struct(kind):
        return field.with_type(pyarrow.struct(map(_for_spark, kind)))
    if pyarrow.types.is_list(kind):
        return field.with_type(pyarrow.list_(_for_spark(kind.value_field)))
    return field


def _cast(column: pyarrow.Array[Any], field: pyarrow.Field[Any]) -> pyarrow.Array[Any]:
    try:
        cast: pyarrow.Array[Any] = column.cast(field.type)
    except pyarrow.ArrowInvalid as error:
        advice = "; Spark counts microseconds, so declare it as LONG" if pyarrow.types.is_timestamp(field.type) else ""
        raise Error(f"column `{field.name}`: {error}{advice}") from None
    return cast
