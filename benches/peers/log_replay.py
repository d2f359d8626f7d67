"""Opens a data directory that has only a write-ahead log, against Prometheus's own replay of it.

    silverpack-bench log cluster.svp cluster-log
    python benches/peers/log_replay.py target/release/silverpack cluster-log

silverpack's time is the whole command's, up to the count of one metric's samples. Prometheus's is the replay time that
it reports itself. Its second start is timed too, since that has the chunks which the first one saved.
"""

import argparse
import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.parse
import urllib.request
from datetime import datetime
from pathlib import Path

METRIC = "container_memory_working_set_bytes"
UNITS = {"m": 60.0, "s": 1.0, "ms": 1e-3, "µs": 1e-6}


def silverpack(binary: Path, directory: Path, threads: int) -> tuple[float, int, datetime]:
    """The least seconds of three runs, the count of the metric's samples, and the last one's time."""
    query = f"SELECT count(*) AS n, max(timestamp) AS last FROM samples WHERE __name__ = '{METRIC}'"
    command = [str(binary), "sql", str(directory), "--threads", str(threads), "--format", "jsonl", "-c", query]
    times = []
    for _ in range(3):
        start = time.perf_counter()
        row = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        times.append(time.perf_counter() - start)
    return min(times), row["n"], datetime.fromisoformat(row["last"])


def prometheus(folder: Path, at: datetime) -> tuple[float, int]:
    """Starts a server on `folder`. Returns the seconds of its replay, and its count of the metric's samples."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "config.yml").write_text("")
    flags = [f"--config.file={folder}/config.yml", f"--storage.tsdb.path={folder}", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            seconds = None
            for line in server.stderr or ():
                if found := re.search(r"total_replay_duration=(\S+)", line):
                    seconds = sum(float(n) * UNITS[unit] for n, unit in re.findall(r"([\d.]+)(\D+)", found[1]))
                if seconds is not None and "ready to receive" in line:
                    query = urllib.parse.urlencode(
                        {"query": f"sum(count_over_time({METRIC}[1d]))", "time": at.timestamp()}
                    )
                    with urllib.request.urlopen(f"http://{address}/api/v1/query?{query}") as reply:
                        return seconds, int(json.load(reply)["data"]["result"][0]["value"][1])
            raise SystemExit("Prometheus did not start")
        finally:
            server.terminate()
            server.communicate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("directory", type=Path)
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    alone, *_ = silverpack(args.binary, args.directory, 1)
    ours, count, last = silverpack(args.binary, args.directory, cores)
    print(f"silverpack: {ours:.1f} s on {cores} threads, {alone:.1f} s on one")
    # The server writes to its directory, but leaves the segments that are there as they are.
    with tempfile.TemporaryDirectory(dir=args.directory.parent) as folder:
        Path(folder, "wal").mkdir()
        for segment in (args.directory / "wal").iterdir():
            Path(folder, "wal", segment.name).hardlink_to(segment)
        for start in ("first", "second"):
            theirs, their_count = prometheus(Path(folder), last)
            if their_count != count:
                raise SystemExit(f"Prometheus has {their_count} samples, and silverpack {count}")
            print(f"Prometheus's {start} start: {theirs:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
