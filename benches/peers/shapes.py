"""Tables in the schema of a scan, in shapes that the codecs were not tuned to. All are seeded."""

from collections.abc import Callable
from typing import Any

import numpy
import pyarrow
from numpy.typing import NDArray

START = 1_735_689_600_000
random = numpy.random.default_rng(1)


def hosts(count: int) -> list[str]:
    return [f'load{{host="host-{n // 8:07}",rack="r{n // 320:05}",slot="{n % 8}"}}' for n in range(count)]


def steady(series: int, samples: int, step: int = 15_000) -> NDArray[Any]:
    return numpy.tile(START + step * numpy.arange(samples), series)


def walks(series: int, samples: int) -> NDArray[Any]:
    """Readings with two decimals."""
    steps = random.integers(-20, 21, (series, samples))
    hundredths: NDArray[numpy.int64] = random.integers(0, 10_000, (series, 1)) + steps.cumsum(axis=1)
    return hundredths.ravel() / 100


def table(names: list[str], times: NDArray[Any], **values: Any) -> pyarrow.Table:
    keys = numpy.arange(len(names), dtype=numpy.int32).repeat(len(times) // len(names))
    series = pyarrow.DictionaryArray.from_arrays(keys, pyarrow.array(names))
    columns = {"series": series, "timestamp": pyarrow.array(times, pyarrow.timestamp("ms", "UTC"))}
    return pyarrow.table(columns | {"value": pyarrow.nulls(len(times), pyarrow.float64())} | values)


def readings(series: int, samples: int) -> pyarrow.Table:
    return table(hosts(series), steady(series, samples), value=walks(series, samples))


def irregular(series: int, samples: int) -> pyarrow.Table:
    times = START + random.exponential(15_000, (series, samples)).astype(numpy.int64).cumsum(axis=1)
    return table(hosts(series), times.ravel(), value=walks(series, samples))


def noise(series: int, samples: int) -> pyarrow.Table:
    return table(hosts(series), steady(series, samples), value=random.normal(size=series * samples))


def texts(series: int, samples: int) -> pyarrow.Table:
    states = pyarrow.array([f"valve {n % 40} is {('open', 'closed', 'jammed')[n % 3]}" for n in range(120)])
    picks = random.zipf(1.5, series * samples) % len(states)
    return table(hosts(series), steady(series, samples), value_text=states.take(picks))


def histograms(series: int, samples: int, buckets: int = 24) -> pyarrow.Table:
    rows = series * samples
    counts = 1 + random.poisson(3, (series, samples, buckets)).cumsum(axis=1).reshape(rows, buckets).astype("uint64")
    index = numpy.tile(numpy.arange(buckets, dtype=numpy.int32), rows)
    bucket = {"lower": 2.0 ** (index - 1), "upper": 2.0**index, "count": counts.ravel().astype(float)}
    bucket |= {"count_uint": counts.ravel(), "side": numpy.ones(len(index), numpy.int8), "index": index}
    offsets, totals = numpy.arange(rows + 1, dtype=numpy.int32), counts.sum(axis=1)

    def struct(fields: dict[str, Any]) -> Any:
        return pyarrow.RecordBatch.from_pydict(fields).to_struct_array()

    def lists(ends: Any, items: Any) -> Any:
        return pyarrow.ListArray.from_arrays(ends, items)

    histogram = {
        "count": totals.astype(float),
        "sum": totals * 0.125,
        "buckets": lists(offsets * buckets, struct(bucket)),
        "count_uint": totals,
        "schema": numpy.zeros(rows, numpy.int32),
        "zero_threshold": numpy.zeros(rows),
        "zero_count": numpy.zeros(rows),
        "custom_bounds": lists(offsets * 0, pyarrow.array([], "float64")),
        "hint": numpy.zeros(rows, numpy.int8),
    }
    return table(hosts(series), steady(series, samples), histogram=struct(histogram))


SHAPES: dict[str, Callable[[], pyarrow.Table]] = {
    "tiny": lambda: readings(10, 100),
    "short": lambda: readings(1_000_000, 10),
    "long": lambda: readings(4, 2_500_000),
    "noise": lambda: noise(1_000, 10_000),
    "irregular": lambda: irregular(1_000, 10_000),
    "text": lambda: texts(1_000, 10_000),
    "histograms": lambda: histograms(200, 2_000),
}
