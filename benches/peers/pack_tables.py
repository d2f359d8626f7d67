"""Times `silverpack pack` against DuckDB writing zstd Parquet from the same CSV or Parquet file.

    pack_tables.py SILVERPACK FILE...
    pack_tables.py --write-sensors ROWS FILE    # a wide table of 100 sensors, in time order

DuckDB runs in this process, so its start-up is not counted, and may reorder rows.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

SENSORS = """
    SELECT TIMESTAMP '2025-01-01' + to_seconds(i // 100 * 10) AS timestamp, 'sensor-' || (i % 100) AS sensor,
           round(15 + 10 * sin(i // 100 / 1400 + i % 100) + hash(i) % 30 / 100, 2) AS temperature,
           round(55 + 20 * cos(i // 100 / 2100 + i % 100) + hash(i + 1) % 9 / 10, 1) AS humidity,
           round(1010 + 12 * sin(i // 100 / 9000) + hash(i + 2) % 5 / 10, 1) AS pressure
    FROM range($rows) AS rows(i)
"""


def best_of(runs: int, *contestants: Callable[[], object]) -> list[float]:
    """The least seconds that each took, running them in turn."""
    best = [float("inf")] * len(contestants)
    for _ in range(runs):
        for position, contestant in enumerate(contestants):
            start = time.perf_counter()
            contestant()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def compare(silverpack: Path, source: Path, folder: Path, runs: int) -> None:
    archive, parquet = folder / "out.svp", folder / "out.parquet"
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false")
    read = database.read_parquet if source.suffix == ".parquet" else database.read_csv
    ours, theirs = best_of(
        runs,
        lambda: subprocess.run([silverpack, "pack", source, "-o", archive, "--force"], check=True, capture_output=True),
        lambda: read(str(source)).write_parquet(str(parquet), compression="zstd"),
    )
    megabytes = source.stat().st_size / 1e6
    print(
        f"{source.name} ({megabytes:.0f} MB): silverpack {ours:.3f} s, {megabytes / ours:.0f} MB/s, "
        f"{archive.stat().st_size:,} B; DuckDB {theirs:.3f} s, {megabytes / theirs:.0f} MB/s, "
        f"{parquet.stat().st_size:,} B; {theirs / ours:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--write-sensors", type=int, metavar="ROWS")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.write_sensors:
        table = duckdb.sql(SENSORS.replace("$rows", str(arguments.write_sensors)))
        assert table is not None
        for path in arguments.paths:
            (table.write_parquet if path.suffix == ".parquet" else table.write_csv)(str(path))
        return
    with tempfile.TemporaryDirectory() as folder:
        for source in arguments.paths[1:]:
            compare(arguments.paths[0], source, Path(folder), arguments.runs)


if __name__ == "__main__":
    main()
