"""Times `silverpack pack` against `promtool tsdb create-blocks-from openmetrics` on the same file.

promtool parses the whole file again for each block, so it is allowed one long block, its fastest setting.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path


def seconds(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("file", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        pack = [arguments.silverpack, "pack", arguments.file, "--input-format", "openmetrics", "--force"]
        ours = min(seconds([*pack, "-o", Path(folder, "out.svp")]) for _ in range(3))
        backfill = ["promtool", "tsdb", "create-blocks-from", "--max-block-duration=8760h", "--quiet", "openmetrics"]
        theirs = min(seconds([*backfill, arguments.file, Path(folder, f"blocks-{run}")]) for run in range(2))
    megabytes = arguments.file.stat().st_size / 1e6
    print(f"{megabytes:.0f} MB: silverpack {ours:.3f} s, promtool {theirs:.3f} s; {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
