"""Charts size against scan speed on one core, for one source held in each format.

Usage: size_and_speed.py SILVERPACK SOURCE CHART.svg

Every file has the `series` column, so sizes include labels. Only times and values are read.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

# Set before the libraries size their thread pools.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import pyarrow.parquet
import vortex
from corners import best
from matplotlib import pyplot, ticker

import silverpack

COLUMNS = ["timestamp", "value"]
DELTAS = {"use_dictionary": ["series"], "column_encoding": {"timestamp": "DELTA_BINARY_PACKED"}}
LARGE_PAGES = {"data_page_size": 8 << 20, "max_rows_per_page": 1 << 20}
PARQUETS: dict[str, dict[str, Any]] = {
    "Parquet, plain": {"compression": "none", "use_dictionary": ["series"]},
    "Parquet, default": {},
    "Parquet, zstd 19": {"compression": "zstd", "compression_level": 19, "use_dictionary": ["series"]} | LARGE_PAGES,
    "Parquet, deltas and zstd 19": {"compression": "zstd", "compression_level": 19} | DELTAS | LARGE_PAGES,
}


def draw(points: dict[str, tuple[float, float]], chart: str) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0"})
    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    for name, point in points.items():
        axes.plot(*point, "o", color="tab:blue" if "silverpack" in name else "tab:gray")
        is_under_another = any(
            0.8 < size / point[0] < 1.25 and 1 < speed / point[1] < 1.25 for size, speed in points.values()
        )
        axes.annotate(name, point, xytext=(6, -11 if is_under_another else 4), textcoords="offset points")
    axes.set(xscale="log", xlabel="Bytes a sample", ylabel="Million samples a second, on one core")
    axes.margins(0.25, 0.1)
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    figure.savefig(chart, metadata={"Date": None, "Creator": None})


def count(scan: Callable[[], Any]) -> int:
    return sum(batch.num_rows for batch in scan())


def main() -> None:
    binary, source, chart = sys.argv[1:]
    table = silverpack.open(source).scan().to_arrow()
    texts = table.set_column(0, "series", table["series"].cast(pyarrow.string()))
    points = {}

    def measure(name: str, path: Path, *scans: Callable[[], Any]) -> None:
        assert all(count(scan) == len(table) for scan in scans)
        seconds = min(best(partial(count, scan)) for scan in scans)
        points[name] = path.stat().st_size / len(table), len(table) / seconds / 1e6
        print(f"{name}: {points[name][0]:.3f} B a sample, {points[name][1]:.0f} M/s", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows")
        for codec in "auto", "gorilla":
            command = [binary, "pack", source, "--codec", codec, "-o", str(path), "--force"]
            subprocess.run(command, check=True, capture_output=True)
            measure(f"silverpack, {codec}", path, lambda: silverpack.open(path).scan(columns=COLUMNS).to_reader())
        for name, settings in PARQUETS.items():
            pyarrow.parquet.write_table(texts, path, **settings)
            file = pyarrow.parquet.ParquetFile(path, memory_map=True)
            measure(name, path, partial(file.iter_batches, columns=COLUMNS, use_threads=False))
        for name, options in ("Vortex", "default"), ("Vortex, compact", "compact"):
            getattr(vortex.io.VortexWriteOptions, options)().write(texts, str(path))
            opened = vortex.open(str(path))
            measure(name, path, *(partial(opened.to_arrow, COLUMNS, batch_size=size) for size in (None, 1 << 16)))
    draw(points, chart)


if __name__ == "__main__":
    main()
