"""The data source, on executors in processes of their own, against the answer of one process."""

import datetime
import os
import sys

import pyarrow
import pytest

import silverpack

pytestmark = pytest.mark.spark


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    import pyspark
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_HOSTNAME", "127.0.0.1")
        patch.setenv("SPARK_HOME", os.path.dirname(pyspark.__file__))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # For a quick start.
        settings = {
            "spark.master": "local-cluster[2,1,1024]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.python.filterPushdown.enabled": "true",
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.warehouse.dir": str(folder),
            "spark.executorEnv.PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        session = SparkSession.builder.config(map=settings).getOrCreate()
        yield session
        session.stop()


def load(spark, path, **options):
    return spark.read.format("silverpack").options(**options).load(str(path))


def rows(table):
    """In one order, in Spark's types, and with values as bits so that NaN equals NaN."""
    columns = {name: table[name].cast("string") for name in table.column_names if name not in ("timestamp", "value")}
    columns["timestamp"] = table["timestamp"].cast(pyarrow.timestamp("us", "UTC"))
    columns["value"] = table["value"].to_numpy().view("int64")
    return pyarrow.table(columns).sort_by([("series", "ascending"), ("timestamp", "ascending")])


def test_partitions_add_up_to_the_whole_scan(spark, blocks):
    frame = load(spark, blocks, partitions=5, columns="series,timestamp,value")
    table = frame.selectExpr("*", "spark_partition_id() as part").toArrow()
    assert set(table["part"].unique().to_pylist()) == set(range(5))
    assert rows(table.drop_columns("part")) == rows(silverpack.open(blocks).scan().to_arrow())


def test_filters_keep_what_sql_keeps(spark, archive, source):
    columns = ["series", "timestamp", "value", "__name__", "device", "mode"]
    times = source.scan("node_load1").to_arrow()["timestamp"].to_pylist()
    early, late = (f"timestamp '{time.astimezone(datetime.UTC).isoformat()}'" for time in (times[10], times[20]))
    for condition in [
        f"__name__ = 'node_load1' and timestamp > {early} and timestamp <= {late}",
        f"mode != 'idle' and mode not in ('user', 'nice') and timestamp >= {early} and timestamp < {late}",
        f"device is null and __name__ like 'node_m%' and series like '%Free%' and timestamp = {early} and value > 0",
        f"mode >= 'nice' and mode < 'system' and mode not like '%q' and timestamp < {early}",
        "device = ''",
    ]:
        frame = load(spark, archive, partitions=2, columns=",".join(columns)).where(condition)
        expected = source.sql(f"select {', '.join(columns)} from samples where {condition}").to_arrow()
        assert rows(frame.toArrow()) == rows(expected), condition
        assert expected.num_rows > 0 or condition == "device = ''"
    with pytest.raises(Exception, match="no option `pushdown`"):
        load(spark, archive, pushdown=True)


def test_one_frame_serves_queries_with_different_filters(spark, archive, source):
    frame, everything = load(spark, archive, columns="__name__,value"), source.scan().to_arrow().num_rows
    one, other = frame.where("__name__ = 'node_load1'"), frame.where("__name__ in ('node_load5', 'node_load15')")
    assert (one.count(), frame.count()) == (278, everything)
    assert one.union(other).union(frame).count() == 3 * 278 + everything


def test_executors_read_what_the_driver_saw_with_exact_types(spark, tmp_path):
    time = pyarrow.array([datetime.datetime(2025, 3, 1)])
    table = pyarrow.table({"time": time, "room": ['a"b\\'], "big": pyarrow.array([2**64 - 1], "uint64")})
    silverpack.pack(table, tmp_path / "a.svp")
    frame = load(spark, tmp_path)
    silverpack.pack(pyarrow.table({"time": time, "later": [1.0]}), tmp_path / "b.svp")
    assert [(row["__name__"], row.room, row.value_uint) for row in frame.collect()] == [("big", 'a"b\\', 2**64 - 1)]


def test_options_narrow_the_scan_and_choose_its_columns(spark, archive, source):
    times = source.scan("node_load1").to_arrow()["timestamp"].to_pylist()
    frame = load(spark, archive, match="node_load1", start=times[10], end=times[20], columns="value,histogram")
    assert frame.where("histogram.count_uint is null").count() == 10


def test_a_misspelt_option_is_refused(spark, archive):
    with pytest.raises(Exception, match="no option `mach`"):
        load(spark, archive, mach="up")
