"""Every interface on inputs of unusual shapes, beside pyarrow or DuckDB on the same rows in Parquet.

Usage: corners.py SILVERPACK WORK_FOLDER [SHAPE...]. Prints silverpack's milliseconds, and the peer's time over its own.

Each peer gets the faster of uncompressed and zstd Parquet, and runs in this process, so its start-up is not counted.
"""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import duckdb
import pyarrow
import pyarrow.dataset
import pyarrow.parquet
from shapes import SHAPES

import silverpack

COMPRESSIONS: list[Literal["none", "zstd"]] = ["none", "zstd"]
LABELS = ["__name__", "host", "rack", "slot", "timestamp", "value"]
QUERIES = {
    "text": "SELECT value_text, count(*) FROM samples GROUP BY 1",
    "histograms": "SELECT series, max(histogram.count) FROM samples GROUP BY 1",
}
BY_SERIES = "SELECT count(*), max(mean) FROM (SELECT avg(value) AS mean FROM samples GROUP BY series)"


def best(job: Callable[[], object], before: Callable[[], object] = lambda: None) -> float:
    """The least seconds of up to five runs, and fewer of a slow job."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 1.5:
        before()
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def write_parquet(table: Any, stem: Path) -> list[Path]:
    """Each row group gets dictionaries of its own values only, which is what reads fastest."""
    paths = [stem.with_suffix(f".{compression}.parquet") for compression in COMPRESSIONS]
    for path, compression in zip(paths, COMPRESSIONS, strict=True):
        with pyarrow.parquet.ParquetWriter(path, table.schema, compression=compression) as writer:
            rows = min(1 << 19, table.num_rows // 8 + 1000)
            for start in range(0, table.num_rows, rows):
                columns = [
                    it.cast(pyarrow.string()).combine_chunks().dictionary_encode()
                    if pyarrow.types.is_dictionary(it.type)
                    else it
                    for it in table.slice(start, rows).columns
                ]
                writer.write_table(pyarrow.table(columns, schema=table.schema))
    return paths


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(binary: Path, folder: Path, shape: str) -> dict[str, tuple[float, float]]:
    """For each job, silverpack's seconds and the peer's."""
    table, archive = SHAPES[shape](), folder / f"{shape}.svp"
    parquets = write_parquet(table, folder / shape)
    database = duckdb.connect(config={"preserve_insertion_order": False})
    database.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")

    def command(*arguments: str | Path, output: int = subprocess.DEVNULL) -> bytes:
        return subprocess.run([binary, *arguments], check=True, stdout=output, stderr=subprocess.DEVNULL).stdout

    def faster(job: Callable[[Path], object], paths: list[Path] = parquets) -> float:
        return min(best(partial(job, path)) for path in paths)

    def duck(statement: str) -> Callable[[Path], object]:
        return lambda path: database.execute(statement.replace("samples", f"'{path}'")).fetchall()

    def stream(path: Path) -> int:
        return sum(batch.num_rows for batch in pyarrow.dataset.dataset(path).to_batches())

    def scan(columns: list[str] | None = None) -> pyarrow.Table:
        return silverpack.open(archive).scan(columns=columns).to_arrow()

    read = partial(pyarrow.parquet.read_table, memory_map=True)
    copy = duck(f"COPY (FROM samples) TO '{folder / 'copy.parquet'}' (COMPRESSION zstd)")
    pack = best(lambda: command("pack", parquets[0], "-o", archive, "--force")), faster(copy, parquets[:1])
    assert scan().columns[1:] == table.columns[1:]
    library = json.loads(command("bench", archive, "--json", output=subprocess.PIPE))["seconds"]
    query, source = QUERIES.get(shape, BY_SERIES), silverpack.open(archive)
    sql = best(lambda: source.sql(query).to_arrow()), faster(duck(query))
    source.close()
    to_csv = duck("COPY (FROM samples) TO '/dev/null' (FORMAT csv, USE_TMP_FILE false)")
    labelled = write_parquet(scan(LABELS), folder / f"{shape}-labels")
    cold = min(best(partial(pyarrow.parquet.read_table, path), partial(evict, path)) for path in parquets)
    return {
        "Size": (archive.stat().st_size / 1e9, parquets[1].stat().st_size / 1e9),
        "Library": (library, faster(stream)),
        "Python": (best(scan), faster(read)),
        "Labels": (best(partial(scan, LABELS)), faster(read, labelled)),
        "Cold": (best(scan, partial(evict, archive)), cold),
        "SQL": sql,
        "To CSV": (best(lambda: command("scan", archive)), faster(to_csv, parquets[:1])),
        "Pack": pack,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    print("The size is in MB.")
    for position, shape in enumerate(args.shapes):
        results = measure(args.silverpack, args.folder, shape)
        if position == 0:
            print(f"| Input | {' | '.join(results)} |\n| --- |{' ---: |' * len(results)}")
        cells = (f"{ours * 1e3:.3g} ({theirs / ours:.1f}x)" for ours, theirs in results.values())
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
