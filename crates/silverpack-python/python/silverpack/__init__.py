"""Reads Prometheus blocks and .svp archives into Arrow, and writes such archives.

>>> import silverpack
>>> silverpack.open("examples/blocks").scan(match="node_load1").to_arrow().num_rows
278
"""

from ._errors import CorruptError, Error, ExistsError, NotFoundError, StorageError, UsageError
from ._native import __version__
from ._pack import Packed, pack
from ._result import Result
from ._source import Source, open

__all__ = [
    "CorruptError",
    "Error",
    "ExistsError",
    "NotFoundError",
    "Packed",
    "Result",
    "Source",
    "StorageError",
    "UsageError",
    "__version__",
    "open",
    "pack",
]
