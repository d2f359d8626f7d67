import datetime
import gc
import logging
import re
import shutil
from pathlib import Path

import duckdb
import pandas
import pyarrow
import pytest

import silverpack


def test_blocks_and_their_archive_read_alike(blocks, archive):
    expected = silverpack.open(blocks).scan().to_polars()
    for source in silverpack.open([blocks, archive]), silverpack.open(archive, mmap=False, threads=1):
        assert source.scan().to_polars().equals(expected)
    assert silverpack.open(archive).scan(keep_stale=True).to_arrow().num_rows == 241_740


def test_every_library_gets_the_same_rows(source):
    scan = source.scan(match=["node_load1", "node_load5"], columns=["__name__", "timestamp", "value"])
    table = scan.to_arrow()
    assert table.num_rows == 2 * 278 and table.schema == scan.schema
    assert scan.to_reader().read_all() == table == pyarrow.table(scan)
    assert scan.to_polars().to_dicts() == scan.to_pandas().to_dict("records") == table.to_pylist()
    for _ in range(2):
        assert duckdb.sql("select count(*), max(value) from scan").fetchall() == [
            (556, max(table["value"].to_pylist()))
        ]


def test_pandas_gets_one_set_of_categories_for_many_batches(source):
    scan = source.scan(columns=["series", "timestamp", "device", "value"])
    assert scan.to_arrow()["value"].num_chunks > 1
    frame = scan.to_pandas()
    assert frame.equals(scan.to_arrow().to_pandas())
    assert frame["series"].dtype == frame["device"].dtype.name == "category" and frame["device"].isna().any()
    frame.loc[0, "value"] = 1.0


def test_pandas_joins_long_series_and_other_types_across_batches(tmp_path):
    rows = 330_000
    times = pyarrow.array(range(rows), pyarrow.timestamp("ms"))
    values = [None, *[1.5] * (rows - 2), 2.0**60]
    columns = {"series": ["a"] * 250_000 + ["b"] * 80_000, "timestamp": times, "value": values}
    exact = {"value_int": [None] * (rows - 1) + [2**60 + 1], "value_text": ["x"] + [None] * (rows - 1)}
    silverpack.pack(pyarrow.table(columns | exact), tmp_path / "a.svp")
    frame = silverpack.open(tmp_path / "a.svp").scan(end=400).to_pandas()
    assert frame["series"].value_counts().to_dict() == {"a": 250_000, "b": 80_000}
    assert frame["timestamp"].array.asi8.tolist() == list(range(rows))
    assert (frame["value"].isna().sum(), frame["value_text"][0], frame["value_int"][rows - 1]) == (1, "x", 2**60 + 1)


def test_times_are_taken_in_any_form(source):
    times = source.scan("node_load1").to_pandas()["timestamp"]
    start, end = times[10], times[20]
    for form in [
        lambda time: time,
        lambda time: time.to_pydatetime().astimezone(datetime.timezone(datetime.timedelta(hours=2))),
        lambda time: time.tz_localize(None),
        lambda time: time.isoformat(),
        lambda time: time.timestamp(),
        lambda time: time.value // 1_000_000,
    ]:
        assert list(source.scan("node_load1", start=form(start), end=form(end)).to_pandas().timestamp) == [
            *times[10:20]
        ]
    empty = source.scan(end=start.date() - datetime.timedelta(days=1))
    assert len(empty.to_pandas()) == len(empty.to_polars()) == 0
    assert list(empty.to_pandas().columns) == ["series", "timestamp", "value"]


def test_arrays_outlive_their_source_and_its_file(archive, tmp_path):
    with silverpack.open(shutil.copy(archive, tmp_path)) as source:
        table = source.scan().to_arrow()
        expected = table.to_pandas()
    with pytest.raises(silverpack.UsageError, match="closed"):
        source.scan()
    del source
    gc.collect()
    (tmp_path / archive.name).write_bytes(b"")
    silverpack.open(archive).scan(match='{job="node"}').to_arrow()
    assert table.to_pandas().equals(expected)


def test_sql_agrees_with_duckdb_and_can_be_read_again(source):
    query = "select __name__, count(*) as n, max(value) as most from {} where value > 0 group by 1 order by 1"
    scan = source.scan(columns=["__name__", "value"])  # noqa: F841
    source.sql("create view everything as select * from samples")
    result = source.sql(query.format("everything"))
    assert result.to_polars().rows() == duckdb.sql(query.format("scan")).fetchall()
    assert result.to_pandas()["n"].tolist() == [n for (n,) in duckdb.sql("select n from result").fetchall()]


def test_series_lists_counts_and_labels(source):
    assert source.series().to_pandas()["sample_count"].sum() == source.scan().to_arrow().num_rows
    (load,) = source.series("node_load1").to_arrow().to_pylist()
    assert (load["__name__"], load["sample_count"]) == ("node_load1", 278)
    assert set(source.labels) < set(load)


def test_resample_aligns_series_and_keeps_gaps(samples, tmp_path):
    first, second = 'm{host="a"}', 'm{host="it\'s"}'
    silverpack.pack(samples([first] * 2 + [second] * 2, [5, 65, 50, 590], [1, 2, 3, 4]), tmp_path / "a.svp")
    source = silverpack.open(tmp_path / "a.svp")
    frame = source.resample("m", step="1m", end=660).to_pandas()
    assert [time.timestamp() for time in frame.index][:9] == list(range(60, 600, 60))[: len(frame)]
    assert frame.iloc[:6].fillna(0).to_dict("list") == {first: [1, 2, 2, 2, 2, 2], second: [3, 3, 3, 3, 3, 0]}
    narrowed = source.resample(second, step=datetime.timedelta(minutes=1), start=120, end=240).to_arrow()
    assert narrowed.column_names == ["timestamp", second] and narrowed[second].to_pylist() == [3, 3]
    assert source.resample("absent", step="1m").to_pandas().empty


def test_resample_gives_a_row_to_steps_that_no_series_has(samples, tmp_path):
    silverpack.pack(samples(["m"] * 2, [0, 1800], [1, 2]), tmp_path / "a.svp")
    table = silverpack.open(tmp_path / "a.svp").resample("m", step="10m").to_arrow()
    assert table["m"].to_pylist() == [1, None, None, 2]


def test_what_is_left_out_is_counted_and_logged(blocks, archive, caplog):
    source = silverpack.open([blocks, archive])
    with caplog.at_level(logging.INFO, "silverpack"):
        source.scan().to_arrow()
    assert source.omissions and len(caplog.records) == len(source.omissions)


def test_errors_are_typed_and_name_the_cause(source, archive, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        silverpack.open(tmp_path / "absent")
    for call, text in [
        (lambda: source.scan(match="up{"), "cannot read `up{` as a selector"),
        (lambda: source.scan(match=[]), "match is empty"),
        (lambda: source.scan(columns=["colour"]), "no column `colour`"),
        (lambda: source.scan(start="yesterday"), "bad time `yesterday`"),
        (lambda: source.scan(start=2, end=1), "start is later"),
        (lambda: source.sql("select colour from samples"), "colour"),
        (lambda: source.resample("up", step="soon"), "write a duration"),
        (lambda: silverpack.open([]), "at least one path"),
    ]:
        with pytest.raises(silverpack.UsageError, match=text):
            call()

    damaged = bytearray(archive.read_bytes())
    damaged[100] ^= 1
    (tmp_path / "damaged.svp").write_bytes(damaged)
    source = silverpack.open(tmp_path / "damaged.svp")
    for plan in source.scan, lambda: source.sql("select * from samples"):
        with pytest.raises(silverpack.CorruptError, match=r"^\S+damaged.svp: byte \d+: .* checksum"):
            plan().to_arrow()
        with pytest.raises(silverpack.CorruptError):
            plan().to_pandas()
    with pytest.raises(pyarrow.ArrowException, match="checksum"):
        pyarrow.table(source.scan())


def test_the_readmes_example_runs(archive, tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[3] / "README.md").read_text(), re.DOTALL)
    shutil.copy(archive, tmp_path / "metrics.svp")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)  # noqa: S102
    assert len(names["frame"]) == 278


def test_a_file_that_is_cut_short_under_a_reader_raises(archive, tmp_path):
    path = tmp_path / "a.svp"
    path.write_bytes(archive.read_bytes())
    source = silverpack.open(path)
    assert source.scan("node_load1").to_arrow().num_rows == 278
    path.write_bytes(b"")
    with pytest.raises(silverpack.Error, match="changed"):
        source.scan().to_arrow()


def test_compact_dates_and_years_are_dates(samples, tmp_path):
    days = [1_370_044_799, 1_370_044_800, 1_388_534_399, 1_388_534_400]
    silverpack.pack(samples(["m"] * 4, days, [1.0, 2.0, 3.0, 4.0]), tmp_path / "a.svp")
    table = silverpack.open(tmp_path / "a.svp").scan(start="20130601", end="2014").to_arrow()
    assert table["value"].to_pylist() == [2.0, 3.0]


def test_daily_prices_resample_to_a_row_a_day(tmp_path):
    days = pandas.date_range("2025-03-03 16:00", periods=5, freq="D", tz="America/New_York")
    silverpack.pack(pandas.DataFrame({"time": days, "CLOSE": [1.0, 2.0, 3.0, 4.0, 5.0]}), tmp_path / "a.svp")
    assert silverpack.open(tmp_path / "a.svp").resample("CLOSE", "1d").to_pandas()["CLOSE"].tolist() == [1, 2, 3, 4, 5]


def test_omissions_are_counted_once_for_each_query(samples, tmp_path):
    names = ['up{replica="a"}'] * 9 + ['up{replica="b"}'] * 9
    silverpack.pack(samples(names, [*range(9), *range(9)], [1.0] * 18), tmp_path / "a.svp")
    source = silverpack.open(tmp_path / "a.svp", replica_labels="replica")
    twice = source.sql("select * from samples where value = (select max(value) from samples)")
    for done, query in enumerate([source.scan(), source.scan(), twice], 1):
        assert len(query.to_pandas()) == 9
        assert source.omissions == {"samples of other replicas left out": 9 * done}
