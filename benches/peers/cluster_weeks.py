"""Scans a cluster's two-hour blocks of two weeks, against one of them: the time a sample takes, and the peak heap.

Usage: cluster_weeks.py SILVERPACK BLOCKS
"""

import argparse
import json
from pathlib import Path

from many_blocks import peak_heap, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("blocks", type=Path)
    args = parser.parse_args()

    blocks = sorted(meta.parent for meta in args.blocks.glob("*/meta.json"))
    for threads in "1", "2":
        each = []
        for name, source in ("one block", blocks[len(blocks) // 2]), (f"{len(blocks)} blocks", args.blocks):
            result = json.loads(run(args.silverpack, "bench", source, "--json", "--threads", threads))
            heap = peak_heap([args.silverpack, "scan", source, "--format", "null", "--threads", threads])
            each.append(result["seconds"] / result["samples"] * 1e9)
            print(f"{name}, {threads} threads: {each[-1]:.2f} ns a sample, heap {heap / 2**20:.0f} MiB")
        print(f"time a sample: {each[1] / each[0]:.2f}x")


if __name__ == "__main__":
    main()
