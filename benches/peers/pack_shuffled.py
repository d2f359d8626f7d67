"""Packs rows in random order within `--memory`, checks the archive against them, and prints the peak memory.

The rows are piped in as Arrow, so the input needs no disk space.
"""

import argparse
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

BATCH_ROWS = 1 << 17
START_MILLIS = 1_735_689_600_000


def checksum(batch: pa.RecordBatch) -> int:
    """A sum over rows that depends on which value each time has."""
    times = batch["timestamp"].cast(pa.int64()).to_numpy().view(np.uint64)
    return int((times * (batch["value"].to_numpy().view(np.uint64) | np.uint64(1))).sum())


def shuffled(first: int, rows: int, names: "pa.Array[Any]", random: np.random.Generator) -> pa.RecordBatch:
    """Rows from `first` on of a permutation of all series at all times."""
    # A prime that is larger than any count of rows, and so shares no factor with it.
    positions = np.arange(first, min(first + BATCH_ROWS, rows), dtype=np.int64) * 2_654_435_761 % rows
    steps, series = np.divmod(random.permutation(positions), len(names))
    columns: dict[str, Any] = {
        "series": pa.DictionaryArray.from_arrays(series.astype(np.int32), names),
        "timestamp": pa.array(START_MILLIS + steps * 15_000, type=pa.timestamp("ms", "UTC")),
        "value": np.round(random.normal(100, 20, len(steps)), 2),
    }
    return pa.record_batch(columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("--rows", type=int, default=200_000_000)
    parser.add_argument("--series", type=int, default=10_000)
    parser.add_argument("--memory", default="512MiB")
    arguments = parser.parse_args()
    names = pa.array([f'reading{{sensor="{sensor}"}}' for sensor in range(arguments.series)])
    random, expected = np.random.default_rng(1), 0
    with tempfile.TemporaryDirectory() as folder:
        archive, start = Path(folder, "out.svp"), time.perf_counter()
        command = [arguments.silverpack, "pack", "-", "-o", archive, "--memory", arguments.memory]
        pack = subprocess.Popen(command, stdin=subprocess.PIPE)
        assert isinstance(pack.stdin, io.IOBase)
        with pack.stdin, pa.ipc.new_stream(pack.stdin, shuffled(0, 1, names, random).schema) as stream:
            for first in range(0, arguments.rows, BATCH_ROWS):
                batch = shuffled(first, arguments.rows, names, random)
                expected += checksum(batch)
                stream.write_batch(batch)
        _, status, usage = os.wait4(pack.pid, 0)
        elapsed = time.perf_counter() - start
        assert status == 0, "pack failed"
        with subprocess.Popen(
            [arguments.silverpack, "scan", archive, "--format", "arrow"], stdout=subprocess.PIPE
        ) as scan:
            assert isinstance(scan.stdout, io.IOBase)
            found = [(batch.num_rows, checksum(batch)) for batch in pa.ipc.open_stream(scan.stdout)]
    assert sum(rows for rows, _ in found) == arguments.rows, "rows were lost or doubled"
    assert (sum(part for _, part in found) - expected) % 2**64 == 0, "samples changed"
    print(
        f"{arguments.rows:,} rows of {arguments.series:,} series with --memory {arguments.memory}: "
        f"peak {usage.ru_maxrss / 1024:.0f} MiB, {elapsed:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
    )


if __name__ == "__main__":
    main()
