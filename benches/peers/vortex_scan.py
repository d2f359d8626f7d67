"""Scans an archive to Arrow on one core, against Vortex holding the same rows.

Usage: vortex_scan.py SILVERPACK ARCHIVE...
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

# Set before the libraries size their thread pools. The child processes inherit it.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import pyarrow as pa
import vortex


def best(run: Callable[[], object]) -> float:
    """The least seconds of five runs."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def vortex_rate(silverpack: str, archive: str, path: Path) -> float:
    """Rows a second for time and value alone, which spares Vortex the `series` column of a default scan."""
    command = [silverpack, "scan", archive, "--format", "arrow", "--columns", "timestamp,value"]
    table = pa.ipc.open_stream(subprocess.run(command, check=True, capture_output=True).stdout).read_all()
    vortex.io.write(table, str(path))

    def scan(batch_size: int | None) -> None:
        batches = vortex.open(str(path)).to_arrow(batch_size=batch_size)
        assert sum(batch.num_rows for batch in batches) == table.num_rows

    return table.num_rows / min(best(lambda: scan(None)), best(lambda: scan(1 << 16)))


def main() -> None:
    silverpack, *archives = sys.argv[1:]
    for archive in archives:
        with tempfile.TemporaryDirectory() as folder:
            theirs = vortex_rate(silverpack, archive, Path(folder, "rows.vortex"))
        for name, columns in [("times and values", ["--columns", "timestamp,value"]), ("default columns", [])]:
            command = [silverpack, "bench", archive, "--json", "--threads", "1", *columns]
            report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
            ours = report["samples"] / report["seconds"]
            rates = f"Vortex {theirs / 1e6:.0f} M/s, silverpack {ours / 1e6:.0f} M/s"
            print(f"{archive}, {name}: {rates}, {ours / theirs:.1f}x")


if __name__ == "__main__":
    main()
