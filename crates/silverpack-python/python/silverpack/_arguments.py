"""Arguments as people give them, turned into the records that the extension reads."""

import datetime
import logging
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias, TypedDict

from ._errors import UsageError

logger = logging.getLogger("silverpack")

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str]
Time: TypeAlias = str | int | float | datetime.date


class OpenOptions(TypedDict, total=False):
    """How to find sources and combine them. `silverpack.open` explains each."""

    source_label: str | None
    merge: bool
    replica_labels: Names
    resolutions: Names
    mmap: bool
    storage_options: Mapping[str, object] | None
    threads: int | None
    memory: int | None


class Opening:
    def __init__(
        self,
        *,
        source_label: str | None = None,
        merge: bool = False,
        replica_labels: Names = (),
        resolutions: Names = (),
        mmap: bool = True,
        storage_options: Mapping[str, object] | None = None,
        threads: int | None = None,
        memory: int | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise UsageError("threads must be at least 1")
        self.source_label = source_label
        self.merge = merge
        self.replica_labels = names(replica_labels)
        self.resolutions = names(resolutions)
        self.mmap = mmap
        self.storage_options = {name: str(value) for name, value in (storage_options or {}).items()}
        self.threads = threads
        self.memory = memory


@dataclass
class Narrowing:
    selectors: list[str]
    start: str | None
    end: str | None
    keep_stale: bool
    split: tuple[str | None, str | None] = (None, None)


def narrow(match: Names | None, start: Time | None, end: Time | None, keep_stale: bool = False) -> Narrowing:
    selectors = [] if match is None else names(match)
    if match is not None and not selectors:
        raise UsageError("match is empty; leave it out to read every series")
    return Narrowing(selectors, time_text(start), time_text(end), keep_stale)


def time_text(time: Time | None) -> str | None:
    if isinstance(time, datetime.date):
        return time.isoformat()
    # With a sign, 2014 is a Unix time and no year.
    if isinstance(time, numbers.Integral):
        return f"{int(time):+}"
    return None if time is None else str(time)


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def paths(given: Path | Iterable[Path]) -> list[str]:
    found = [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    if not found:
        raise UsageError("give at least one path")
    return found


def log_omissions(counts: Mapping[str, int], earlier: Mapping[str, int]) -> None:
    """Reports what has been left out by rule. Stale markers are routine, and anything else deserves a warning."""
    for what, count in counts.items():
        if count > earlier.get(what, 0):
            level = logging.INFO if what.startswith("stale markers") else logging.WARNING
            logger.log(level, "%s %s", f"{count - earlier.get(what, 0):,}", what)
