"""Open sources."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable
from typing import Self, Unpack

from . import _native
from ._arguments import Names, Opening, OpenOptions, Path, Time, log_omissions, names, narrow, paths
from ._errors import UsageError
from ._result import Result

# What a forked child inherited. Dropping it would wait for threads that the child does not have.
_inherited: list[_native.Source] = []


def open(source: Path | Iterable[Path], **options: Unpack[OpenOptions]) -> Source:
    """Opens archives, Prometheus blocks or data directories, folders of these, or their URLs, to read as one.

    Args:
        source: A path or URL, or several.
        source_label: Labels each series with the name of its file or folder.
        merge: Joins series of different files or folders even where they overlap and disagree.
        replica_labels: Labels that tell replicas apart, which are dropped.
        resolutions: Which of Thanos's "raw", "5m" and "1h" blocks to read.
        mmap: Whether to map local files. Turn it off on a network file system.
        storage_options: Settings for the object store, such as "endpoint", which override the environment.
        threads: Threads to use. By default, one a core.
        memory: The bytes that SQL may hold before it spills to disk.
    """
    # Absolute, so that they mean the same in another process.
    located = [path if "://" in path or not path else os.path.abspath(path) for path in paths(source)]
    return Source(located, Opening(**options))


class Source:
    """What `silverpack.open` found. It can be pickled or forked: the copy reads the same files, or fails."""

    def __init__(self, paths: list[str], opening: Opening, snapshot: object = None) -> None:
        self._paths = paths
        self._opening = opening
        self._opened: _native.Source | None = _native.Source(paths, opening, snapshot)
        self._process = os.getpid()
        self._logged: dict[str, int] = {} if snapshot is None else self.omissions
        self._log_omissions()

    def scan(
        self,
        match: Names | None = None,
        *,
        start: Time | None = None,
        end: Time | None = None,
        columns: Names | None = None,
        keep_stale: bool = False,
    ) -> Result:
        """Plans a scan. Series come in label order, and each one's rows together and in time order.

        Args:
            match: A PromQL selector, or several of which a series must match any.
            start: The first time to keep: a datetime, a date, ISO 8601 text or Unix seconds. Zoneless is UTC.
            end: The first time to leave out.
            columns: The columns to give, which may include labels.
            keep_stale: Keeps the markers with which Prometheus ends a series.
        """
        rows = self._handle.scan(narrow(match, start, end, keep_stale), None if columns is None else names(columns))
        return self._result(rows)

    def sql(self, query: str) -> Result:
        """Plans a query over the tables `samples` and `series`. Views last as long as the source."""
        return self._result(self._handle.sql(query, None))

    def series(self, match: Names | None = None, *, start: Time | None = None, end: Time | None = None) -> Result:
        """One row a series: its labels, first and last times, count of samples and stored bytes."""
        return self._result(self._handle.sql("SELECT * FROM series", narrow(match, start, end)))

    def resample(
        self, match: str, step: str | datetime.timedelta, *, start: Time | None = None, end: Time | None = None
    ) -> Result:
        """Aligns series in a wide frame: a row for each multiple of `step`, and a column for each series.

        A cell holds the series' last value of the step up to its time, or null. It looks back at least five
        minutes, and for Prometheus's series only that. In pandas the times are the index.
        """
        if isinstance(step, datetime.timedelta):
            step = f"{step // datetime.timedelta(microseconds=1)}us"
        rows = self._handle.resample(match, step, narrow(None, start, end))
        return self._result(rows, index="timestamp")

    @property
    def labels(self) -> list[str]:
        """The column name of every label in use."""
        return self._handle.label_columns()

    @property
    def omissions(self) -> dict[str, int]:
        """Counts of what opening and all reads so far have left out or collapsed by rule."""
        return self._handle.omissions()

    def close(self) -> None:
        """Lets go of the files. Results and arrays that came from them stay valid."""
        self._opened = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[type[Source], tuple[list[str], Opening, object]]:
        return Source, (self._paths, self._opening, self._handle.snapshot())

    def __repr__(self) -> str:
        members = ["closed"] if self._opened is None else self._opened.members()
        more = f" and {len(members) - 1:,} more" if len(members) > 1 else ""
        return f"<silverpack.Source: {''.join(members[:1])}{more}>"

    @property
    def _handle(self) -> _native.Source:
        if self._opened is None:
            raise UsageError("the source is closed")
        if self._process != os.getpid():
            _inherited.append(self._opened)
            self._opened = _native.Source(self._paths, self._opening, self._opened.snapshot())
            self._process, self._logged = os.getpid(), self._opened.omissions()
        return self._opened

    def _result(self, rows: _native.Rows, index: str | None = None) -> Result:
        return Result(rows, self._log_omissions, self._opening.threads or os.cpu_count() or 1, index)

    def _log_omissions(self) -> None:
        if self._opened is not None:
            earlier, self._logged = self._logged, self.omissions
            log_omissions(self._logged, earlier)
