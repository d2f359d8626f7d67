"""A Spark aggregate over an archive, against the same over Parquet, with and without a selective filter.

Usage: spark_aggregate.py ARCHIVE WORK_FOLDER. The Parquet file is written to the folder on the first run.
"""

import argparse
import os
import statistics
import sys
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet
from pyspark.sql import DataFrame, SparkSession, functions

import silverpack
from silverpack.spark import SilverpackDataSource

COLUMNS = ["__name__", "instance", "value"]


def write_parquet(archive: Path, path: Path) -> None:
    """Sorted by metric, in row groups with statistics, so that Spark skips all it can."""
    schema = pyarrow.schema(zip(COLUMNS, [pyarrow.string(), pyarrow.string(), pyarrow.float64()], strict=True))
    table = silverpack.open(archive).scan(columns=COLUMNS).to_arrow()
    with pyarrow.parquet.ParquetWriter(path, schema, write_page_index=True) as writer:
        for start in range(0, table.num_rows, 1 << 20):
            writer.write_table(table.slice(start, 1 << 20).cast(schema))


def aggregate(frame: DataFrame) -> tuple[float, list[str]]:
    start = time.perf_counter()
    rows = frame.groupBy("instance").agg(functions.count("value"), functions.max("value")).collect()
    return time.perf_counter() - start, sorted(map(repr, rows))


def compare(title: str, ours: DataFrame, theirs: DataFrame, runs: int) -> None:
    """The two take turns, so that the JVM is as warm for one as for the other. The first half is left out."""
    turns = [(aggregate(ours), aggregate(theirs)) for _ in range(runs)]
    assert all(our[1] and our[1] == their[1] for our, their in turns)
    our_seconds, their_seconds = (statistics.median(turn[side][0] for turn in turns[runs // 2 :]) for side in (0, 1))
    ratio = their_seconds / our_seconds
    print(f"{title}: silverpack {our_seconds:.3f} s, Parquet {their_seconds:.3f} s, {ratio:.2f}x", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--metric", default="node_load1")
    parser.add_argument("--runs", type=int, default=20)
    args = parser.parse_args()
    parquet = args.folder / "spark.parquet"
    if not parquet.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        write_parquet(args.archive, parquet)

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.python.unix.domain.socket.enabled", "true")
    builder = builder.config("spark.ui.showConsoleProgress", "false").config("spark.driver.memory", "4g")
    spark = builder.config("spark.sql.shuffle.partitions", str(os.cpu_count())).getOrCreate()
    spark.dataSource.register(SilverpackDataSource)

    def load(**options: str) -> DataFrame:
        return spark.read.format("silverpack").options(columns=",".join(COLUMNS), **options).load(str(args.archive))

    theirs, condition = spark.read.parquet(str(parquet)), f"__name__ = '{args.metric}'"
    compare("one metric, by `match`", load(match=args.metric), theirs.where(condition), args.runs)
    compare("everything", load(), theirs, 2)


if __name__ == "__main__":
    main()
