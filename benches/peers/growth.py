"""How time and memory grow when a job is ten times the usual size in one way, with data capped at 1 GiB.

Usage: growth.py SILVERPACK WORK_FOLDER. Needs GNU time.
"""

import argparse
import dataclasses
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow.parquet
from shapes import steady, table, walks


@dataclasses.dataclass
class Job:
    series: int = 20_000
    samples: int = 240
    label_names: int = 100
    files: int = 1
    step: int = 15_000


JOBS = {
    "Usual": Job(),
    "10x series": Job(series=200_000),
    "10x samples": Job(samples=2_400),
    "10x label names": Job(label_names=1_000),
    "10x time span": Job(step=150_000),
    "24 files": Job(files=24, series=2_000, samples=2_400),
    "240 files": Job(files=240, series=2_000, samples=24_000),
}


def run(*command: str | Path) -> str:
    """The least time and the greatest resident memory of two runs."""
    capped = ["sh", "-c", 'ulimit -d 1048576 && exec /usr/bin/time -f %M "$@"', "sh", *command]
    seconds, kibibytes = [], []
    for _ in range(2):
        start = time.perf_counter()
        finished = subprocess.run(capped, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        seconds.append(time.perf_counter() - start)
        kibibytes.append(int(finished.stderr.split()[-1]))
    return f"{min(seconds) * 1e3:,.0f} ms, {max(kibibytes) // 1024} MiB"


def measure(binary: Path, folder: Path, job: Job) -> list[str]:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "parts").mkdir(parents=True)
    names = [f'm{n % 50}{{host="h{n // 50}",label_{n % job.label_names}="x"}}' for n in range(job.series)]
    samples = job.samples // job.files
    for file in range(job.files):
        times = steady(job.series, samples, job.step) + file * samples * job.step
        source = inputs = folder / "rows.parquet"
        pyarrow.parquet.write_table(table(names, times, value=walks(job.series, samples)), source)
        if job.files > 1:
            inputs = folder / "parts"
            subprocess.run([binary, "pack", source, "-o", inputs / f"{file}.svp"], check=True, capture_output=True)
    pack = run(binary, "pack", inputs, "-o", folder / "all.svp", "--force")
    source = inputs if job.files > 1 else folder / "all.svp"
    scan = run(binary, "scan", source, "--format", "null")
    return [pack, scan, run(binary, "sql", source, "-c", "SELECT label_7, avg(value) FROM samples GROUP BY 1")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    print("| Job | `pack` | `scan` | `sql` |\n| --- | ---: | ---: | ---: |")
    for name, job in JOBS.items():
        print(f"| {name} | {' | '.join(measure(args.silverpack, args.folder / 'growth', job))} |", flush=True)


if __name__ == "__main__":
    main()
