import math

import pandas
import polars
import pyarrow
import pytest

import silverpack

TIMES = pandas.date_range("2025-03-01", periods=3, freq="min", tz="UTC", unit="ms")


def rows(path, *columns):
    table = silverpack.open(path).scan(columns=columns or ["series", "value"]).to_arrow()
    return [tuple(row.values()) for row in table.to_pylist()]


def test_frames_of_any_library_and_files_pack_alike(tmp_path):
    frame = pandas.DataFrame({"time": TIMES, "room": ["lab", "007", "lab"], "celsius": [21.5, 19.0, None]})
    frame.to_csv(tmp_path / "rooms.csv", index=False)
    frames = [frame, frame.set_index("time"), frame.set_axis([7, 3, 9]), frame.set_index("time").rename_axis(None)]
    for data in [*frames, polars.from_pandas(frame), pyarrow.table(frame), tmp_path / "rooms.csv"]:
        packed = silverpack.pack(data, tmp_path / "out.svp", force=True)
        assert (packed.samples, packed.bytes) == (2, (tmp_path / "out.svp").stat().st_size)
        assert rows(tmp_path / "out.svp") == [('celsius{room="007"}', 19.0), ('celsius{room="lab"}', 21.5)]


def test_options_reach_the_table_rules(tmp_path):
    frame = pyarrow.table({"at": [1, 2], "sensor": [7, 7], "value": [1.0, 2.0]})
    silverpack.pack(frame, tmp_path / "flow.svp", time="at", time_unit="s", labels="sensor", start=2, codec="gorilla")
    assert rows(tmp_path / "flow.svp") == [('flow{sensor="7"}', 2.0)]


def test_a_scan_packs_back_through_pandas_with_its_nans(samples, tmp_path):
    silverpack.pack(samples(["m"] * 3, [1, 2, 3], [-0.0, math.nan, math.inf]), tmp_path / "a.svp")
    scan = silverpack.open(tmp_path / "a.svp").scan()
    for data in scan, scan.to_pandas(), scan.to_polars():
        silverpack.pack(data, tmp_path / "b.svp", force=True)
        assert repr(rows(tmp_path / "b.svp", "value")) == "[(-0.0,), (nan,), (inf,)]"


def test_integers_beside_floats_stay_exact_in_pandas(tmp_path):
    silverpack.pack(pyarrow.table({"time": TIMES[:1], "big": [2**62 + 1], "small": [0.5]}), tmp_path / "a.svp")
    assert silverpack.open(tmp_path / "a.svp").scan().to_pandas()["value_int"].tolist() == [2**62 + 1, pandas.NA]


def test_a_failure_leaves_the_folder_as_it_was(samples, tmp_path):
    table = samples(["m"], [1], [1.0])

    def batches():
        yield from table.to_batches()
        raise RuntimeError("the feed broke")

    (tmp_path / "old.svp").write_bytes(b"old")
    with pytest.raises(FileExistsError):
        silverpack.pack(table, tmp_path / "old.svp")
    with pytest.raises(silverpack.Error, match="the feed broke"):
        silverpack.pack(
            pyarrow.RecordBatchReader.from_batches(table.schema, batches()), tmp_path / "old.svp", force=True
        )
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old.svp", b"old")]


def test_an_edit_that_another_column_contradicts_is_an_error(tmp_path):
    silverpack.pack(pyarrow.table({"time": TIMES, "people": [1, 2, 3]}), tmp_path / "a.svp")
    frame = silverpack.open(tmp_path / "a.svp").scan().to_pandas()
    frame.loc[1, "value"] = 7.0
    with pytest.raises(silverpack.Error, match="`value`.*`value_int`|`value_int`.*`value`"):
        silverpack.pack(frame, tmp_path / "b.svp")
    silverpack.pack(frame.drop(columns="value_int"), tmp_path / "b.svp")
    assert rows(tmp_path / "b.svp", "value") == [(1.0,), (7.0,), (3.0,)]


def test_the_role_of_each_column_is_returned_and_logged(tmp_path, caplog):
    frame = pyarrow.table({"time": TIMES, "room": ["a", "b", "c"], "celsius": [1.0, 2.0, 3.0]})
    with caplog.at_level("INFO", "silverpack"):
        packed = silverpack.pack(frame, tmp_path / "a.svp")
    assert packed.roles == {"time": "time", "room": "label", "celsius": "metric"}
    assert "labels `room`; metrics `celsius`" in caplog.text


def test_an_archive_is_not_replaced_by_a_part_of_itself(samples, tmp_path):
    path = tmp_path / "a.svp"
    silverpack.pack(samples(["a", "b"], [1, 1], [1.0, 2.0]), path)
    source = silverpack.open(path)
    for data, options in [
        (path, {"match": "a"}),
        (source.scan("a"), {}),
        (source.sql("select * from samples limit 1"), {}),
    ]:
        with pytest.raises(silverpack.Error, match="also being read"):
            silverpack.pack(data, path, force=True, **options)
    assert rows(path) == [("a", 1.0), ("b", 2.0)]
