"""Times SQL on a generated fleet against DuckDB and DataFusion on the same rows in sorted zstd Parquet.

    python benches/peers/sql.py target/release/silverpack fleet.svp WORK_FOLDER

The fleet needs the recorded template, two hosts or more, and four hours or more. Each peer reads a file from its own
writer that holds only the columns in use, and keeps its connection and metadata cache between runs. silverpack opens
its file afresh each time. Every answer is checked against both peers'.
"""

import argparse
import json
import math
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import datafusion
import duckdb
import pyarrow as pa

COLUMNS = "series,timestamp,value,__name__,job,instance,le"
BUCKETS = "caddy_http_request_duration_seconds_bucket"
RUNS = 5
SECONDS_A_QUERY = 1.0


@dataclass(frozen=True)
class Query:
    """A query, and its form for the peers if they lack a function."""

    name: str
    sql: str
    for_peers: str | None = None
    is_in_scan: bool = True


def rates(condition: str, keys: str) -> str:
    """Prometheus's rate over five-minute windows, in plain SQL. The windows do not overlap, which spares a join."""
    return f"""
    WITH timed AS (SELECT series, {keys}, value, {{millis}} AS t FROM samples WHERE {condition}),
    stepped AS (
        SELECT *, t + 299999 - (t + 299999) % 300000 AS point,
               lag(value) OVER w AS earlier, lag(t) OVER w AS earlier_t
        FROM timed WINDOW w AS (PARTITION BY series ORDER BY t)),
    windows AS (
        SELECT {keys}, point, count(*) AS n, min(t) AS t0, max(t) AS t1,
               max(CASE WHEN earlier_t IS NULL OR earlier_t <= point - 300000 THEN value END) AS opening,
               sum(CASE WHEN earlier_t > point - 300000
                        THEN CASE WHEN value < earlier THEN value ELSE value - earlier END END) AS rise
        FROM stepped GROUP BY series, {keys}, point HAVING count(*) > 1),
    gaps AS (SELECT *, CAST(t1 - t0 AS DOUBLE) / (n - 1) AS gap FROM windows),
    ends AS (
        SELECT *, CASE WHEN t0 - point + 300000 >= 1.1 * gap THEN gap / 2 ELSE t0 - point + 300000 END AS front,
               CASE WHEN point - t1 >= 1.1 * gap THEN gap / 2 ELSE point - t1 END AS back
        FROM gaps),
    rates AS (
        SELECT {keys}, point, rise / (t1 - t0) / 300 * (t1 - t0 + back +
               CASE WHEN rise > 0 AND opening >= 0 THEN least(front, (t1 - t0) * opening / rise) ELSE front END) AS value
        FROM ends)"""


P99 = f"""{rates(f"__name__ = '{BUCKETS}'", "job, le")},
    buckets AS (SELECT job, point, CAST(le AS DOUBLE) AS bound, sum(value) AS n FROM rates GROUP BY 1, 2, 3),
    ranked AS (
        SELECT *, 0.99 * max(n) OVER (PARTITION BY job, point) AS wanted,
               lag(bound, 1, 0.0) OVER w AS lower, lag(n, 1, 0.0) OVER w AS below
        FROM buckets WINDOW w AS (PARTITION BY job, point ORDER BY bound))
    SELECT job, point, CASE WHEN bound > 1e300 THEN lower ELSE lower + (bound - lower) * (wanted - below) / (n - below) END
    FROM ranked WHERE n >= wanted AND below < wanted"""

QUERIES = [
    Query("totals by metric", "SELECT __name__, count(*), sum(value) FROM samples GROUP BY 1"),
    Query("hourly by host", "SELECT instance, date_trunc('hour', timestamp), avg(value) FROM samples GROUP BY 1, 2"),
    Query(
        "one metric",
        "SELECT instance, min(value), max(value), avg(value) FROM samples "
        "WHERE __name__ = 'node_cpu_seconds_total' GROUP BY 1",
    ),
    Query("one host", "SELECT __name__, avg(value) FROM samples WHERE instance = 'host-0001:19100' GROUP BY 1"),
    Query("name pattern", "SELECT __name__, avg(value) FROM samples WHERE __name__ LIKE '%memory%' GROUP BY 1"),
    Query("value threshold", "SELECT job, count(*) FROM samples WHERE value BETWEEN 1e6 AND 1e9 GROUP BY 1"),
    Query(
        "narrow time range",
        "SELECT __name__, count(*), avg(value) FROM samples "
        "WHERE timestamp >= '2025-01-01T03:00:00' AND timestamp < '2025-01-01T03:05:00' GROUP BY 1",
    ),
    Query(
        "top-k",
        "SELECT series, max(value) - min(value) AS rise FROM samples WHERE __name__ LIKE '%_total' "
        "GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
    ),
    Query(
        "rate by job",
        "SELECT job, timestamp, sum(value) FROM rate('{__name__=~\"(node|process)_cpu_seconds_total\"}', '5m', '5m') "
        "GROUP BY 1, 2",
        rates("__name__ IN ('node_cpu_seconds_total', 'process_cpu_seconds_total')", "job")
        + " SELECT job, point, sum(value) FROM rates GROUP BY 1, 2",
    ),
    Query(
        "p99",
        f"SELECT job, timestamp, histogram_quantile(0.99, le, value) AS p99 FROM rate('{BUCKETS}', '5m', '5m') "
        "GROUP BY 1, 2 HAVING NOT isnan(p99)",
        P99,
    ),
    Query("cardinality", "SELECT __name__, count(DISTINCT series) FROM samples GROUP BY 1"),
    Query("median", "SELECT __name__, median(value) FROM samples WHERE job = 'caddy' GROUP BY 1", is_in_scan=False),
    Query(
        "window function",
        "SELECT count(*) FROM (SELECT value - lag(value) OVER (PARTITION BY series ORDER BY timestamp) AS step "
        "FROM samples WHERE job = 'node') AS steps WHERE step BETWEEN -1e300 AND -1",
        is_in_scan=False,
    ),
    Query(
        "join",
        "SELECT cpu.instance, avg(cpu.value * (1 + host.value)) FROM samples AS cpu JOIN samples AS host "
        "ON cpu.instance = host.instance AND cpu.timestamp = host.timestamp "
        "WHERE cpu.job = 'node' AND cpu.__name__ LIKE '%_total' AND host.__name__ = 'node_load1' GROUP BY 1",
        is_in_scan=False,
    ),
]

Engine = Callable[[str], pa.Table]


def open_peers(binary: Path, archive: Path, folder: Path) -> dict[str, Engine]:
    """Writes each peer's file unless it is there, and connects to it."""
    folder.mkdir(parents=True, exist_ok=True)
    by_arrow, by_duckdb = folder / f"{archive.stem}.parquet", folder / f"{archive.stem}-duckdb.parquet"
    if not by_arrow.exists():
        subprocess.run([binary, "scan", archive, "--columns", COLUMNS, "-o", by_arrow], check=True)
    duck = duckdb.connect()
    duck.execute("SET parquet_metadata_cache = true; SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    if not by_duckdb.exists():
        # DuckDB is much faster on times without a zone.
        rows = duck.read_parquet(str(by_arrow)).project("* REPLACE (make_timestamp(epoch_us(timestamp)) AS timestamp)")
        rows.write_parquet(str(by_duckdb), compression="zstd")
    duck.read_parquet(str(by_duckdb)).create_view("samples")

    def fusion(filters_while_decoding: bool) -> Engine:
        setting = {"datafusion.execution.parquet.pushdown_filters": str(filters_while_decoding).lower()}
        context = datafusion.SessionContext(datafusion.SessionConfig(setting))
        context.register_parquet("samples", by_arrow)
        return lambda sql: context.sql(sql.replace("{millis}", "CAST(timestamp AS BIGINT)")).to_arrow_table()

    return {
        "DuckDB": lambda sql: duck.sql(sql.replace("{millis}", "epoch_ms(timestamp)")).to_arrow_table(),
        "DataFusion": fusion(False),
        "DataFusion, late": fusion(True),
    }


def best_of(engine: Engine, sql: str) -> tuple[float, pa.Table]:
    """The least time of up to RUNS runs, and the answer."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < RUNS and sum(times) < SECONDS_A_QUERY):
        start = time.perf_counter()
        table = engine(sql)
        times.append(time.perf_counter() - start)
    return min(times), table


def comparable(table: pa.Table) -> list[tuple[object, ...]]:
    """The rows in order of their keys, with times as milliseconds."""
    columns = [
        column.cast(pa.timestamp("ms")).cast(pa.int64()) if pa.types.is_timestamp(column.type) else column
        for column in table.columns
    ]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return sorted(rows, key=lambda row: [str(cell) for cell in row if not isinstance(cell, float)])


def agree(ours: pa.Table, theirs: pa.Table) -> bool:
    """Whether two answers differ only by rounding."""

    def is_same(a: object, b: object) -> bool:
        if isinstance(a, float) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))
        return a == b

    pairs = zip(comparable(ours), comparable(theirs), strict=False)
    return ours.shape == theirs.shape and all(all(map(is_same, a, b)) for a, b in pairs)


def main() -> None:
    """Prints a row for each query, and the geometric mean."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the Parquet files between runs")
    parser.add_argument("--only", nargs="*", choices=[query.name for query in QUERIES], help="run just these queries")
    args = parser.parse_args()
    peers = open_peers(args.binary, args.archive, args.folder)

    def silverpack(*arguments: str) -> bytes:
        return subprocess.run([args.binary, *arguments, args.archive], check=True, capture_output=True).stdout

    print("| Query | silverpack | DuckDB | DataFusion | Against the faster |\n| --- | ---: | ---: | ---: | ---: |")
    ratios = []
    for query in (query for query in QUERIES if args.only is None or query.name in args.only):
        ours = json.loads(silverpack("bench", "--json", "--sql", query.sql))["seconds"]
        answer = pa.ipc.open_stream(silverpack("sql", "--format", "arrow", "-c", query.sql)).read_all()
        seconds = {}
        for name, engine in peers.items():
            seconds[name], table = best_of(engine, query.for_peers or query.sql)
            if not agree(answer, table):
                raise SystemExit(f"{query.name}: {name} answers differently")
        duck, fusion = seconds["DuckDB"], min(seconds["DataFusion"], seconds["DataFusion, late"])
        ratio = min(duck, fusion) / ours
        ratios += [ratio] if query.is_in_scan else []
        cells = " | ".join(f"{1000 * each:.1f} ms" for each in (ours, duck, fusion))
        print(f"| {query.name} | {cells} | {ratio:.1f}x |", flush=True)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(
            f"\nAggregated in the scan: {mean:.1f}x in the geometric mean of {len(ratios)}, {min(ratios):.1f}x at least"
        )


if __name__ == "__main__":
    main()
