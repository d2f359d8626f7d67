"""Times `silverpack scan --format csv` against DuckDB's COPY of the same rows.

DuckDB starts from a table already in memory, with its fastest types and without keeping the order. silverpack's
time includes starting the process, decoding the source and, for a file, syncing it to disk.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb


def best_seconds(work: Callable[[], object], output: Path, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        if output.is_file():
            output.unlink()
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("--match", default='{__name__=~".+"}')
    parser.add_argument("--folder", type=Path, help="where to write; the system's temporary folder by default")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    def scan(form: str, output: Path) -> None:
        command = [args.silverpack, "scan", args.source, "--match", args.match, "--format", form, "-o", output]
        subprocess.run(command, check=True, stderr=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory(dir=args.folder) as folder, duckdb.connect() as database:
        parquet = Path(folder, "rows.parquet")
        scan("parquet", parquet)
        database.execute(
            "CREATE TABLE samples AS SELECT series, make_timestamp(epoch_us(timestamp)) AS timestamp, value"
            " FROM read_parquet(?)",
            [str(parquet)],
        )
        database.execute("SET preserve_insertion_order = false")
        [(rows,)] = database.execute("SELECT count(*) FROM samples").fetchall()
        print(f"{rows:,} rows")

        def copy(output: Path, syncs: bool) -> None:
            database.execute("COPY samples TO ? (FORMAT csv, USE_TMP_FILE false)", [str(output)])
            if syncs:
                with output.open("rb") as written:
                    os.fsync(written.fileno())

        file = Path(folder, "rows.csv")
        for name, output, syncs in [
            ("/dev/null", Path(os.devnull), False),
            ("a file that both sync", file, True),
            ("a file that only silverpack syncs", file, False),
        ]:
            theirs = best_seconds(partial(copy, output, syncs), output, args.repeats)
            ours = best_seconds(partial(scan, "csv", output), output, args.repeats)
            print(f"to {name}: silverpack {ours:.2f} s, DuckDB {theirs:.2f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
