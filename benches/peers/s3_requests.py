"""The requests and bytes that one metric takes from a 1 GB archive on S3, and from the index of the cluster's block.

Usage: s3_requests.py SILVERPACK WEED WORK_FOLDER CLUSTER_BLOCKS. It starts SeaweedFS on 127.0.0.1, behind a relay that counts.
"""

import argparse
import contextlib
import http.client
import http.server
import json
import os
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy
import pyarrow
import pyarrow.fs
import pyarrow.ipc

METRICS, HOSTS, SAMPLES = 150, 100, 10_000
KEYS = {"accessKey": "dummy-key", "secretKey": "dummy-secret"}
URL = "s3://bench/noise.svp"


def write_archive(silverpack: str, path: Path) -> None:
    """Noise does not compress, and each host has timestamps of its own."""
    random = numpy.random.default_rng(0)
    jitter = random.integers(0, 20, (HOSTS, SAMPLES)) + random.integers(0, 15_000, (HOSTS, 1))
    times = pyarrow.array((1_735_689_600_000 + numpy.arange(SAMPLES) * 15_000 + jitter).ravel())
    keys = pyarrow.array(numpy.repeat(numpy.arange(HOSTS, dtype="int32"), SAMPLES))

    def batch(metric: int) -> pyarrow.RecordBatch:
        names = pyarrow.array([f'm{metric:03}{{host="{host:03}"}}' for host in range(HOSTS)])
        series, values = pyarrow.DictionaryArray.from_arrays(keys, names), pyarrow.array(random.normal(size=len(keys)))
        columns = [series, times.cast(pyarrow.timestamp("ms", "UTC")), values]
        return pyarrow.RecordBatch.from_arrays(columns, names=["series", "timestamp", "value"])

    rows = path.with_suffix(".arrows")
    with pyarrow.ipc.new_stream(str(rows), batch(0).schema) as stream:
        for metric in range(METRICS):
            stream.write_batch(batch(metric))
    subprocess.run([silverpack, "pack", rows, "-o", path], check=True)
    rows.unlink()


@contextlib.contextmanager
def seaweed(program: str) -> Iterator[int]:
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(8)]
    names = [f"-{name}.port{kind}" for name in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false", "-dir=."]
    flags += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=100"]
    flags += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
    with tempfile.TemporaryDirectory() as folder:
        identity = {"name": "bench", "actions": ["Admin", "Read", "Write", "List"], "credentials": [KEYS]}
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [program, "server", *flags, *(f"{name}={port}" for name, port in zip(names, ports, strict=True))]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None:
                    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                        break
                    time.sleep(0.2)
                yield ports[0]
            finally:
                server.kill()


def start_relay(target: int, replies: list[tuple[str, int]]) -> int:
    """Passes GET and HEAD requests on, and notes the path and size of each reply."""

    class Relay(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", target)) as connection:
                connection.request(self.command, self.path, headers=dict(self.headers))
                reply = connection.getresponse()
                body = reply.read()
            replies.append((self.path, len(body)))
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("silverpack")
    parser.add_argument("weed")
    parser.add_argument("folder", type=Path)
    parser.add_argument("blocks", type=Path)
    args = parser.parse_args()
    archive = args.folder / "noise.svp"
    if not archive.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        write_archive(args.silverpack, archive)

    def run(port: int, *arguments: str) -> bytes:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        environment |= {"AWS_ACCESS_KEY_ID": KEYS["accessKey"], "AWS_SECRET_ACCESS_KEY": KEYS["secretKey"]}
        return subprocess.check_output([args.silverpack, *arguments], env=environment)

    with seaweed(args.weed) as port:
        run(port, "pack", str(archive), "-o", URL)
        store = pyarrow.fs.S3FileSystem(
            access_key=KEYS["accessKey"],
            secret_key=KEYS["secretKey"],
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
        )
        pyarrow.fs.copy_files(str(args.blocks.resolve()), "bench/blocks", destination_filesystem=store)
        replies: list[tuple[str, int]] = []
        relay = start_relay(port, replies)

        def count(url: str, local: Path, file: Path, selectors: list[str]) -> None:
            """Counts the replies from `file`."""
            size = file.stat().st_size
            print(f"{file.name}: {size:,} bytes")
            for selector in selectors:
                replies.clear()
                scan = ["--match", selector, "--columns", "series,timestamp,value"]
                scan += ["--format", "null" if ".+" in selector else "csv"]
                assert run(relay, "scan", url, *scan) == run(relay, "scan", str(local), *scan)
                sizes = [size for path, size in replies if path.endswith(file.name)]
                print(f"  {selector:<36}{len(sizes):5} requests{sum(sizes):15,} bytes{sum(sizes) / size:9.2%}")

        everything = '{__name__=~".+"}'
        count(URL, archive, archive, ["m000", "m077", "m149", 'm077{host="042"}', '{host="042"}', everything])
        metrics = ["container_cpu_usage_seconds_total", "container_memory_rss", "kube_pod_info"]
        count("s3://bench/blocks", args.blocks, next(args.blocks.glob("*/index")), [*metrics, everything])


if __name__ == "__main__":
    main()
