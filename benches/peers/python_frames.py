"""`to_arrow` and `to_pandas` against Parquet and Vortex, on the same three columns.

Usage: python_frames.py ARCHIVE WORK_FOLDER. The first run only writes the peers' files to the folder.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Sized
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas
import pyarrow
import pyarrow.parquet
import vortex

import silverpack

COMPRESSIONS: list[Literal["none", "snappy", "zstd"]] = ["none", "snappy", "zstd"]


def write_peers(archive: Path, folder: Path) -> None:
    table = silverpack.open(archive).scan().to_arrow().unify_dictionaries()
    # Each row group gets a dictionary of its own series only, which is what reads fastest.
    for compression in COMPRESSIONS:
        with pyarrow.parquet.ParquetWriter(
            folder / f"{compression}.parquet", table.schema, compression=compression
        ) as writer:
            for start in range(0, table.num_rows, 1 << 20):
                group = table.slice(start, 1 << 20).combine_chunks()
                writer.write_table(
                    group.set_column(0, table.field(0), group[0].cast(pyarrow.string()).dictionary_encode())
                )
    vortex.io.write(silverpack.open(archive).scan().to_reader(), str(folder / "table.vortex"))


def measure(read: Callable[[], Sized], rows: int, runs: int) -> tuple[float, float]:
    """The first and the best time, in a process of its own: allocators keep memory, which makes later reads faster."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def repeat() -> None:
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            result = read()
            seconds.append(time.perf_counter() - start)
            assert len(result) == rows
            del result
        sender.send(seconds)

    child = multiprocessing.get_context("fork").Process(target=repeat)
    child.start()
    sender.close()
    seconds = receiver.recv()
    child.join()
    return seconds[0], min(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    vortex_path = args.folder / "table.vortex"
    if not vortex_path.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        write_peers(args.archive, args.folder)
        print("Wrote the peers' files; run again to measure.")
        return

    def read_vortex(schema: pyarrow.Schema | None) -> Any:
        vortex.set_worker_threads(os.cpu_count())
        return vortex.open(str(vortex_path)).to_arrow(schema=schema).read_all()

    def scan() -> silverpack.Result:
        return silverpack.open(args.archive).scan()

    parquets = {f"Parquet, {name}": args.folder / f"{name}.parquet" for name in COMPRESSIONS}
    arrow: dict[str, Callable[[], Sized]] = {"silverpack": lambda: scan().to_arrow()}
    arrow |= {name: partial(pyarrow.parquet.read_table, path, memory_map=True) for name, path in parquets.items()}
    arrow |= {"Vortex, views": partial(read_vortex, None), "Vortex, dictionary": partial(read_vortex, scan().schema)}
    frames: dict[str, Callable[[], Sized]] = {"silverpack": lambda: scan().to_pandas()}
    frames |= {name: partial(pandas.read_parquet, path, memory_map=True) for name, path in parquets.items()}

    rows = pyarrow.parquet.read_metadata(args.folder / "none.parquet").num_rows
    for title, readers in ("to Arrow", arrow), ("to pandas", frames):
        print(f"{rows:,} samples {title}: first read, then best")
        seconds = {name: measure(read, rows, args.runs) for name, read in readers.items()}
        for name, taken in seconds.items():
            pairs = zip(taken, seconds["silverpack"], strict=True)
            print(f"  {name:<20}", *(f"{theirs:8.3f} s{theirs / ours:7.2f}x" for theirs, ours in pairs))


if __name__ == "__main__":
    main()
