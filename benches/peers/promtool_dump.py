"""Times `silverpack scan --format csv` against `promtool tsdb dump` on one data directory.

Both print every sample, stale markers included, to /dev/null. promtool gets a copy, since it may write to it.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

Command = list[str | Path]


def best_seconds(command: Command, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def count_lines(command: Command) -> int:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        return sum(1 for _ in process.stdout or [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    for directory in args.directories:
        with tempfile.TemporaryDirectory() as folder:
            data = shutil.copytree(directory, Path(folder, "data"))
            # Version 2.42 fails on a directory without this folder.
            Path(data, "wal").mkdir(exist_ok=True)
            scan: Command = [
                args.silverpack,
                "scan",
                data,
                "--format",
                "csv",
                "--keep-stale",
            ]
            dump: Command = ["promtool", "tsdb", "dump", data]
            rows = count_lines(dump)
            if count_lines(scan) != rows + 1:
                raise SystemExit(f"{directory}: the two do not print the same number of samples")
            theirs, ours = (
                best_seconds(dump, args.repeats),
                best_seconds(scan, args.repeats),
            )
            alone = best_seconds([*scan, "--threads", "1"], args.repeats)
        print(
            f"{directory.name}: {rows:,} rows; promtool {theirs:.2f} s, silverpack {ours:.3f} s, {theirs / ours:.0f}x;"
            f" on one thread {alone:.3f} s, {theirs / alone:.0f}x"
        )


if __name__ == "__main__":
    main()
