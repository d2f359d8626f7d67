"""Times `rate` over a day against the Prometheus server's `query_range`, on the same samples.

    python benches/peers/rate.py target/release/silverpack day.svp WORK_FOLDER

The fleet needs the recorded template and 24 hours. The server gets blocks that hold only the metrics in use, and is
timed by its own clock, without HTTP and JSON. silverpack opens the whole archive afresh each time.
"""

import argparse
import contextlib
import csv
import json
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

START = 1_735_689_600
END = START + 86_400
RUNS = 5
CPU = "node_cpu_seconds_total"
CALLS = "grpc_server_handled_total"
BUCKETS = "caddy_http_request_duration_seconds_bucket"
P99 = "histogram_quantile(0.99, le, value)"
DAY = f"WHERE timestamp BETWEEN to_timestamp({START}) AND to_timestamp({END})"

# A name, PromQL, and SQL whose last column is the value.
QUERIES = [
    ("every series", f"rate({CPU}[5m])", f"SELECT series, timestamp, value FROM rate('{CPU}', '5m', '1m') {DAY}"),
    (
        "sum by instance",
        f"sum by (instance) (rate({CALLS}[5m]))",
        f"SELECT instance, timestamp, sum(value) FROM rate('{CALLS}', '5m', '1m') {DAY} GROUP BY 1, 2",
    ),
    (
        "p99 by job",
        f"histogram_quantile(0.99, sum by (job, le) (rate({BUCKETS}[5m])))",
        f"SELECT job, timestamp, {P99} FROM rate('{BUCKETS}', '5m', '1m') {DAY} GROUP BY 1, 2",
    ),
]


@contextlib.contextmanager
def serve(blocks: Path) -> Iterator[str]:
    """Runs Prometheus on the blocks, and yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [
        "prometheus",
        "--config.file=/dev/null",
        f"--storage.tsdb.path={blocks}",
        "--storage.tsdb.retention.time=100y",
        f"--web.listen-address={address}",
        "--log.level=error",
    ]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None:
                with contextlib.suppress(urllib.error.URLError), urllib.request.urlopen(f"http://{address}/-/ready"):
                    break
                time.sleep(0.1)
            yield address
        finally:
            server.terminate()


def query_range(address: str, promql: str) -> Any:
    """The server's answer for the day, a point a minute, with its timings."""
    query = urllib.parse.urlencode({"query": promql, "start": START, "end": END, "step": 60, "stats": "true"})
    with urllib.request.urlopen(f"http://{address}/api/v1/query_range?{query}") as response:
        return json.load(response)["data"]


def main() -> None:
    """Prints a row for each query."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("archive", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the blocks between runs")
    args = parser.parse_args()

    def silverpack(*arguments: str) -> str:
        return subprocess.run(
            [args.binary, *arguments, args.archive], check=True, capture_output=True, text=True
        ).stdout

    blocks = args.folder / f"{args.archive.stem}-blocks"
    if not blocks.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        metrics = (f"--match={metric}" for metric in (CPU, CALLS, BUCKETS))
        silverpack("scan", *metrics, "--format", "prometheus", "-o", str(blocks))

    print("| Query | silverpack | Prometheus | Ratio | Points | Their totals differ by |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    with serve(blocks) as address:
        for name, promql, sql in QUERIES:
            answers = [query_range(address, promql) for _ in range(RUNS)]
            theirs = min(answer["stats"]["timings"]["evalTotalTime"] for answer in answers)
            ours = json.loads(silverpack("bench", "--json", "--sql", sql))["seconds"]
            expected = [
                float(value) for series in answers[0]["result"] for _, value in series["values"] if value != "NaN"
            ]
            _, *rows = csv.reader(silverpack("sql", "-c", sql).splitlines())
            found = [float(row[-1]) for row in rows if row[-1] != "NaN"]
            # Prometheus 2 extrapolates a little differently, so the totals are shown and not required to be equal.
            if len(found) != len(expected):
                raise SystemExit(f"{name}: {len(found)} points, against the server's {len(expected)}")
            difference = abs(sum(found) / sum(expected) - 1)
            times = f"{1000 * ours:.1f} ms | {1000 * theirs:.1f} ms | {theirs / ours:.1f}x"
            print(f"| {name} | {times} | {len(found)} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
