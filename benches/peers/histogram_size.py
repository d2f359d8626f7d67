"""Compares the bytes of archived native histograms with those of their Prometheus chunks.

The archive counts whole, with labels and timestamps; Prometheus's index does not count. Blocks that hold classic
histograms only are first converted to native ones with custom buckets, as Prometheus can do when it scrapes.
"""

import argparse
import json
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa


def run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def converted(silverpack: Path, blocks: Path) -> Iterator[dict[str, object]]:
    """The classic histograms as rows of a scan."""
    columns = "series,__name__,le,timestamp,value"
    stream = run(
        silverpack,
        "scan",
        blocks,
        "--match",
        '{__name__=~".+_(bucket|sum)"}',
        "--columns",
        columns,
        "--format",
        "arrow",
    )
    table = pa.ipc.open_stream(stream).read_all()
    table = table.set_column(3, "timestamp", table["timestamp"].cast(pa.int64()))
    sums: dict[tuple[str, int], float] = {}
    buckets: dict[tuple[str, int], list[tuple[float, int]]] = defaultdict(list)
    for series, name, le, time, value in zip(*(column.to_pylist() for column in table.columns), strict=True):
        family, _, suffix = name.rpartition("_")
        labels = series.removeprefix(name).replace(f'le="{le}",', "").replace(f',le="{le}"', "")
        key = (family + labels.replace(f'{{le="{le}"}}', ""), time)
        if suffix == "sum":
            sums[key] = value
        elif le is not None:
            buckets[key].append((float(le), int(value)))
    for key, cumulative in buckets.items():
        totals = [total for _, total in cumulative]
        if key in sums and totals == sorted(totals):
            counts = [total - before for total, before in zip(totals, [0, *totals], strict=False)]
            histogram = {
                "count": totals[-1],
                "sum": sums[key],
                "schema": -53,
                "positive": [{"index": index, "count": count} for index, count in enumerate(counts) if count],
                "custom_bounds": [bound for bound, _ in cumulative[:-1]],
            }
            yield {
                "series": key[0],
                "timestamp": key[1],
                "value": None,
                "histogram": histogram,
            }


def native_metrics(silverpack: Path, blocks: Path) -> set[str]:
    """The metrics that have histograms and nothing else."""
    stream = run(silverpack, "scan", blocks, "--columns", "__name__,value", "--format", "arrow")
    table = pa.ipc.open_stream(stream).read_all()
    names, has_value = table["__name__"].cast(pa.string()), table["value"].is_valid()
    with_values = names.filter(has_value).unique().to_pylist()
    return {name for name in names.unique().to_pylist() if name and name not in with_values}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("directories", type=Path, nargs="+", help="folders of blocks")
    args = parser.parse_args()

    for directory in args.directories:
        with tempfile.TemporaryDirectory() as name:
            blocks, archive, rows = (
                directory,
                Path(name, "histograms.svp"),
                Path(name, "rows.jsonl"),
            )
            metrics = native_metrics(args.silverpack, blocks)
            if not metrics:
                rows.write_text("".join(json.dumps(row) + "\n" for row in converted(args.silverpack, blocks)))
                run(args.silverpack, "pack", rows, "--time-unit", "ms", "-o", archive)
                blocks = Path(name, "blocks")
                run(
                    args.silverpack,
                    "scan",
                    archive,
                    "--format",
                    "prometheus",
                    "-o",
                    blocks,
                )
                metrics = native_metrics(args.silverpack, blocks)
            selector = f'{{__name__=~"{"|".join(metrics)}"}}'
            run(
                args.silverpack,
                "pack",
                blocks,
                "--match",
                selector,
                "-o",
                archive,
                "--force",
            )
            usages = json.loads(run(args.silverpack, "info", blocks, "--json"))["metrics"]
            samples, theirs = (
                sum(usage[field] for usage in usages if usage["name"] in metrics) for field in ("samples", "bytes")
            )
            ours = archive.stat().st_size
        kind = "native" if blocks == directory else "converted"
        print(f"{directory.name}: {samples:,} {kind}; chunks {theirs:,} B, archive {ours:,} B, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
