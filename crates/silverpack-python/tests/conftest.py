import pathlib

import numpy
import pyarrow
import pytest

import silverpack


@pytest.fixture(scope="session")
def blocks():
    return pathlib.Path(__file__).parents[3] / "examples/blocks"


@pytest.fixture(scope="session")
def archive(blocks, tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "metrics.svp"
    silverpack.pack(blocks, path)
    return path


@pytest.fixture
def source(archive):
    with silverpack.open(archive) as source:
        yield source


@pytest.fixture(scope="session")
def samples():
    """Makes a table in the scan's schema from series, Unix seconds and values."""

    def make(series, seconds, values):
        times = pyarrow.array(numpy.asarray(seconds) * 1000).cast(pyarrow.timestamp("ms", "UTC"))
        return pyarrow.table({"series": series, "timestamp": times, "value": pyarrow.array(values, "float64")})

    return make
