"""A Spark aggregate over an archive, against the same over Parquet, with and without a selective filter.

Usage: spark_aggregate.py ARCHIVE WORK_FOLDER. The Parquet file is written to the folder on the first run.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet
from pyspark.sql import DataFrame, SparkSession, functions

import silverpack
from silverpack.spark import register

COLUMNS = ["__name__", "instance", "value"]


def write_parquet(archive: Path, path: Path) -> None:
    """Sorted by metric, in row groups with statistics, so that Spark skips all it can."""
    schema = pyarrow.schema({"__name__": pyarrow.string(), "instance": pyarrow.string(), "value": pyarrow.float64()})
    table = silverpack.open(archive).scan(columns=COLUMNS).to_arrow()
    with pyarrow.parquet.ParquetWriter(path, schema, write_page_index=True) as writer:
        for start in range(0, table.num_rows, 1 << 20):
            writer.write_table(table.slice(start, 1 << 20).cast(schema))


def run(frame: DataFrame, condition: str, runs: int) -> tuple[float, list[tuple[object, ...]]]:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        rows = (
            frame.where(condition).groupBy("instance").agg(functions.count("value"), functions.max("value")).collect()
        )
        seconds.append(time.perf_counter() - start)
    return min(seconds), sorted(map(tuple, rows), key=repr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--metric", default="node_load1")
    parser.add_argument("--runs", type=int, default=15)
    args = parser.parse_args()
    parquet = args.folder / "spark.parquet"
    if not parquet.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        write_parquet(args.archive, parquet)

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.ui.showConsoleProgress", "false").config("spark.driver.memory", "4g")
    spark = builder.config("spark.sql.shuffle.partitions", str(os.cpu_count())).getOrCreate()
    register(spark)
    for condition, runs in (f"__name__ = '{args.metric}'", args.runs), ("true", 2):
        ours = spark.read.format("silverpack").option("columns", ",".join(COLUMNS)).load(str(args.archive))
        theirs = spark.read.parquet(str(parquet))
        # The first round warms the JVM for both.
        for _ in range(2 if runs > 2 else 1):
            (our_seconds, our_rows), (their_seconds, their_rows) = (run(it, condition, runs) for it in (ours, theirs))
        assert our_rows and repr(our_rows) == repr(their_rows)
        ratio = their_seconds / our_seconds
        print(f"where {condition}: silverpack {our_seconds:.3f} s, Parquet {their_seconds:.3f} s, {ratio:.2f}x")


if __name__ == "__main__":
    main()
