"""Writing archives."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias, Unpack, runtime_checkable

from . import _native
from ._arguments import Names, Opening, OpenOptions, Path, Time, log_omissions, logger, names, narrow, paths, time_text
from ._result import Result

if TYPE_CHECKING:
    import pandas


@runtime_checkable
class Frame(Protocol):
    """A table of pyarrow, Polars, DuckDB, silverpack or any other library that speaks Arrow."""

    def __arrow_c_stream__(self) -> object: ...


Role: TypeAlias = Literal["time", "label", "metric"]


class _Counts(NamedTuple):
    samples: int
    bytes: int
    omissions: dict[str, int]


class Packed(_Counts):
    """What `pack` wrote, and what it left out or collapsed by rule. It unpacks to those three fields."""

    roles: dict[str, Role]
    """What each column of the tables was taken as."""

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, roles={self.roles})"


@dataclass
class Packing:
    force: bool
    codec: str
    memory: int | None
    temp_dir: Path | None
    format: str | None
    time: str | None
    time_unit: str | None
    time_format: str | None
    timezone: str | None
    labels: list[str] | None
    values: list[str] | None
    metric: str | None
    rejects: Path | None
    encoding: str | None
    clock_change: str | None
    at: str | None
    ignore: list[str]
    delimiter: str | None
    decimal: str | None
    skip_lines: int | None
    header_rows: int | None
    raw_text: bool


def pack(
    data: Frame | pandas.DataFrame | Path | Iterable[Path],
    output: Path,
    *,
    force: bool = False,
    codec: Literal["auto", "gorilla"] = "auto",
    match: Names | None = None,
    start: Time | None = None,
    end: Time | None = None,
    format: str | None = None,
    time: str | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
    time_format: str | None = None,
    timezone: str | None = None,
    labels: Names | None = None,
    values: Names | None = None,
    metric: str | None = None,
    ignore: Names = (),
    clock_change: Literal["earlier", "later"] | None = None,
    at: Time | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: Literal[".", ","] | None = None,
    skip_lines: int | None = None,
    header_rows: int | None = None,
    raw_text: bool = False,
    rejects: Path | None = None,
    temp_dir: Path | None = None,
    **options: Unpack[OpenOptions],
) -> Packed:
    """Writes a frame, or files and sources of any kind, as one archive, which appears whole or not at all.

    The arguments are the options of `silverpack pack` and of `silverpack.open`; `memory` is in bytes. A frame
    is read as a table file is, with the output's stem as the name of a column called `value`.
    """
    opening = Opening(**options)
    packing = Packing(
        force=force,
        codec=codec,
        memory=opening.memory,
        temp_dir=temp_dir,
        format=format,
        time=time,
        time_unit=time_unit,
        time_format=time_format,
        timezone=timezone,
        labels=None if labels is None else names(labels),
        values=None if values is None else names(values),
        metric=metric,
        rejects=rejects,
        encoding=encoding,
        clock_change=clock_change,
        at=time_text(at),
        ignore=names(ignore),
        delimiter=delimiter,
        decimal=decimal,
        skip_lines=skip_lines,
        header_rows=header_rows,
        raw_text=raw_text,
    )
    if isinstance(data, Result):
        data._rows.spare_source(os.fspath(output))
    if sys.modules.get("pandas") is not None:
        import pandas

        from ._pandas import from_pandas

        if isinstance(data, pandas.DataFrame | pandas.Series):
            data = from_pandas(pandas.DataFrame(data))
    inputs, stream = ([], data.__arrow_c_stream__()) if isinstance(data, Frame) else (paths(data), None)
    done = _native.pack(inputs, stream, os.fspath(output), packing, opening, narrow(match, start, end))
    for layout in done["layouts"]:
        logger.info("%s", layout)
    for skipped in done["skipped"][:10]:
        logger.warning("%s: not read; name it to read it", skipped)
    log_omissions(done["omissions"], {})
    packed = Packed(done["samples"], done["bytes"], done["omissions"])
    packed.roles = dict(done["roles"])
    return packed
