"""Signals, threads and other processes."""

import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading

import pyarrow
import pytest

import silverpack


def interrupt_soon():
    """The timer is a Python thread, so it fires only if the GIL has been released."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()


def test_ctrl_c_ends_a_query_and_the_source_lives_on(source):
    endless = source.sql("select max(value % 7) from generate_series(1, 1000000000000000)")
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        endless.to_arrow()
    assert source.sql("select count(*) from samples where __name__ = 'node_load1'").to_polars().item() == 278


def test_ctrl_c_ends_a_pack_and_leaves_no_file(samples, tmp_path):
    (batch,) = samples(["m"], [1], [1.0]).to_batches()
    has_stopped = threading.Event()

    def endless():
        try:
            while True:
                yield batch
        finally:
            has_stopped.set()

    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        silverpack.pack(pyarrow.RecordBatchReader.from_batches(batch.schema, endless()), tmp_path / "out.svp")
    assert not list(tmp_path.iterdir())
    assert has_stopped.wait(60)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_source_works_in_a_forked_child(source):
    def counts():
        return source.scan().to_arrow().num_rows, source.series().to_arrow().num_rows

    expected, (receiver, sender) = counts(), multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(counts()), daemon=True)
    child.start()
    assert receiver.poll(60) and receiver.recv() == expected
    child.join()


def test_a_pickled_source_reads_the_same_files_or_fails(samples, tmp_path):
    silverpack.pack(samples(["m"], [1], [1.0]), tmp_path / "a.svp")
    pickled = pickle.dumps(silverpack.open(tmp_path))
    silverpack.pack(samples(["m"], [2], [2.0]), tmp_path / "b.svp")
    assert pickle.loads(pickled).scan().to_arrow()["value"].to_pylist() == [1.0]
    silverpack.pack(samples(["m"], [1], [3.0]), tmp_path / "a.svp", force=True)
    with pytest.raises(silverpack.StorageError, match=r"a\.svp: it has changed"):
        pickle.loads(pickled)


def test_pandas_and_polars_are_optional(archive):
    script = f"""
import sys
sys.modules.update(pandas=None, polars=None, pyspark=None)
import silverpack
print(silverpack.open({str(archive)!r}).scan("node_load1").to_arrow().num_rows)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "278\n"
