"""Times SQL on a Kubernetes cluster, as an archive and as blocks, against DuckDB on the same rows in sorted zstd Parquet.

    python benches/peers/cluster_sql.py target/release/silverpack cluster.svp cluster-blocks WORK_FOLDER

DuckDB writes its own file, with a million rows a group, and keeps its connection and metadata cache between runs.
silverpack opens its source afresh each time. Every answer is checked against DuckDB's.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
from sql import agree, best_of

COLUMNS = "timestamp,value,__name__,namespace,pod,instance"


def open_duckdb(binary: Path, archive: Path, folder: Path) -> duckdb.DuckDBPyConnection:
    """Writes DuckDB's file unless it is there, and makes it the view `samples`."""
    folder.mkdir(parents=True, exist_ok=True)
    by_arrow, by_duckdb = folder / f"{archive.stem}.parquet", folder / f"{archive.stem}-duckdb.parquet"
    duck = duckdb.connect()
    duck.execute("SET parquet_metadata_cache = true; SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if not by_duckdb.exists():
        subprocess.run([binary, "scan", archive, "--columns", COLUMNS, "-o", by_arrow, "--force"], check=True)
        # DuckDB is much faster on times without a zone.
        rows = duck.read_parquet(str(by_arrow)).project("* REPLACE (make_timestamp(epoch_us(timestamp)) AS timestamp)")
        rows.write_parquet(str(by_duckdb), compression="zstd", row_group_size=1_000_000)
    duck.read_parquet(str(by_duckdb)).create_view("samples")
    return duck


def queries(duck: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """The queries by name, about a pod, an instance and a time from the middle of the data."""

    def literal(sql: str) -> str:
        return "'" + str(duck.sql(sql).fetchall()[0][0]).replace("'", "''") + "'"

    pod, instance = (
        literal(f"SELECT quantile_disc(DISTINCT {label}, 0.5) FROM samples WHERE __name__ LIKE 'container_memory%'")
        for label in ("pod", "instance")
    )
    start, end = (literal(f"SELECT min(timestamp) + INTERVAL {minutes} MINUTE FROM samples") for minutes in (60, 65))
    peak = "SELECT __name__, max(value) FROM samples WHERE {} GROUP BY 1"
    return {
        "totals by metric": "SELECT __name__, count(*), max(value) FROM samples GROUP BY 1",
        "sums by namespace": "SELECT namespace, sum(value) FROM samples GROUP BY 1",
        "one metric by pod": "SELECT pod, max(value) FROM samples "
        "WHERE __name__ = 'container_memory_working_set_bytes' GROUP BY 1",
        "one pod": peak.format(f"pod = {pod}"),
        "one instance": peak.format(f"instance = {instance}"),
        "a pattern of pods": "SELECT count(*), max(value) FROM samples WHERE pod LIKE 'service-1-%'",
        "distinct pods": "SELECT count(DISTINCT pod) FROM samples",
        "five minutes by namespace": "SELECT namespace, max(value) FROM samples "
        f"WHERE timestamp >= {start} AND timestamp < {end} GROUP BY 1",
    }


def main() -> None:
    """Prints a row for each query, and the geometric means."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("blocks", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the Parquet files between runs")
    args = parser.parse_args()
    duck = open_duckdb(args.binary, args.archive, args.folder)

    def silverpack(*arguments: str | Path) -> bytes:
        return subprocess.run([args.binary, *arguments], check=True, capture_output=True).stdout

    print("| Query | DuckDB | Archive | Ratio | Blocks | Ratio |\n| --- |" + " ---: |" * 5)
    ratios: dict[Path, list[float]] = {args.archive: [], args.blocks: []}
    for name, sql in queries(duck).items():
        theirs, expected = best_of(lambda sql: duck.sql(sql).to_arrow_table(), sql)
        row = f"| {name} | {1000 * theirs:.1f} ms |"
        for source, found in ratios.items():
            answer = pa.ipc.open_stream(silverpack("sql", source, "--format", "arrow", "-c", sql)).read_all()
            if not agree(answer, expected):
                raise SystemExit(f"{name}: DuckDB answers differently from {source}")
            ours = json.loads(silverpack("bench", source, "--json", "--sql", sql))["seconds"]
            found.append(theirs / ours)
            row += f" {1000 * ours:.1f} ms | {theirs / ours:.1f}x |"
        print(row, flush=True)
    print("| mean | |" + "".join(f" | {statistics.geometric_mean(found):.1f}x |" for found in ratios.values()))


if __name__ == "__main__":
    main()
