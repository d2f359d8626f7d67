"""Scans a month of two-hour blocks, and every tenth of them, with at most 64 files open.

Prints the time a sample takes and the peak of anonymous memory, which leaves out the mapped blocks. The blocks are
cut from an archive of at least 720 hours (`silverpack-bench fleet --hosts 1 --hours 720`) and kept for the next run.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import time
from datetime import datetime
from pathlib import Path

BLOCKS = 360
BLOCK_SECONDS = 7200
OPEN_FILES = 64


def run(*command: str | Path) -> bytes:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def cut_blocks(silverpack: Path, archive: Path, folder: Path) -> None:
    first = datetime.fromisoformat(json.loads(run(silverpack, "info", archive, "--json"))["first"])
    start = int(first.timestamp()) // BLOCK_SECONDS * BLOCK_SECONDS
    for name in ("all", "tenth"):
        (folder / name).mkdir(parents=True)
    for index in range(BLOCKS):
        since, scratch = start + index * BLOCK_SECONDS, folder / "scratch"
        span = ["--from", str(since), "--to", str(since + BLOCK_SECONDS)]
        run(silverpack, "scan", archive, *span, "--format", "prometheus", "-o", scratch)
        for block in scratch.iterdir():
            moved = block.rename(folder / "all" / block.name)
            if index % 10 == 0:
                (folder / "tenth" / block.name).symlink_to(moved.resolve())


def peak_heap(command: list[str | Path]) -> int:
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) * 1024 if found else 0)
            time.sleep(0.002)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path, help="where the blocks are kept")
    args = parser.parse_args()

    if not args.folder.exists():
        cut_blocks(args.silverpack, args.archive, args.folder)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    for threads in sorted({1, os.cpu_count() or 1}):
        each = []
        for blocks in (args.folder / "tenth", args.folder / "all"):
            result = json.loads(
                run(
                    args.silverpack,
                    "bench",
                    blocks,
                    "--json",
                    "--threads",
                    str(threads),
                )
            )
            heap = peak_heap(
                [
                    args.silverpack,
                    "scan",
                    blocks,
                    "--format",
                    "null",
                    "--threads",
                    str(threads),
                ]
            )
            each.append(result["seconds"] / result["samples"] * 1e9)
            print(
                f"{len(list(blocks.iterdir()))} blocks, {result['samples']:,} samples, {threads} threads:"
                f" {each[-1]:.2f} ns a sample, heap {heap / 2**20:.0f} MiB"
            )
        print(f"time a sample: {each[1] / each[0]:.2f}x")


if __name__ == "__main__":
    main()
