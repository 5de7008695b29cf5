"""Counts the S3 requests and the seconds of a first run, and of one with nothing to do, on many tiny videos.

Each video is one synthetic image, so that the bucket lists as many objects as it would with video files.
Fails unless the run with nothing to do takes under ten seconds.
"""

import argparse
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import torchvision
from common import print_table, timed
from PIL import Image
from pyarrow.fs import S3FileSystem
from safetensors.torch import save

MOST_IDLE_SECONDS = 10
KEY, SECRET = "endolake-bench", "not-a-real-secret"
# How long MinIO keeps its counts before it works them out again.
COUNTS_CACHED_SECONDS = 11
PIPELINE = """
version = 1
datasets.ward = { images = "frames", split = { all = "test" } }
models.net = { weights = "net.safetensors", classes = ["Normal", "Polyp"], size = 16 }
evaluations.nightly = { model = "net", dataset = "ward", baseline = "last-passed", report = "report.html" }
"""


def get(url: str) -> str:
    return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()


def start_server(folder: Path, address: str) -> subprocess.Popen[bytes]:
    (folder / "objects" / "capsule").mkdir(parents=True)
    settings = {
        "ROOT_USER": KEY,
        "ROOT_PASSWORD": SECRET,
        "BROWSER": "off",
        "UPDATE": "off",
        "PROMETHEUS_AUTH_TYPE": "public",
    }
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    command = ["minio", "server", "objects", "--certs-dir", "certs", "--address", address, "--quiet"]
    server = subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
    for _ in range(300):
        try:
            get(f"http://{address}/minio/health/cluster")
            return server
        except OSError:
            time.sleep(0.1)
    server.kill()
    raise TimeoutError("MinIO did not start")


def requests_so_far(address: str) -> Counter[str]:
    time.sleep(COUNTS_CACHED_SECONDS)
    lines = re.findall(
        r'^minio_s3_requests_total\{api="(\w+)".*\} (\S+)$',
        get(f"http://{address}/minio/v2/metrics/node"),
        re.M,
    )
    return Counter({api: round(float(count)) for api, count in lines})


def upload_project(address: str, videos: int) -> None:
    bucket = S3FileSystem(
        access_key=KEY, secret_key=SECRET, endpoint_override=address, scheme="http", region="us-east-1"
    )

    def put(name: str, content: bytes) -> None:
        with bucket.open_output_stream(f"capsule/project/{name}") as out:
            out.write(content)

    def put_video(index: int) -> None:
        image = BytesIO()
        Image.new("RGB", (4, 4), (index % 256, index // 256, 0)).save(image, "png")
        put(f"frames/{['Normal', 'Polyp'][index % 2]}/video{index}_0.png", image.getvalue())

    put("pipeline.toml", PIPELINE.encode())
    put("net.safetensors", save(torchvision.models.resnet18(num_classes=2).state_dict()))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put_video, range(videos)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--videos", type=int, default=10_000)
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ |= {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_ENDPOINT_URL": f"http://{address}",
    }
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}

    rows = []
    with tempfile.TemporaryDirectory() as folder, start_server(Path(folder), address) as server:
        try:
            upload_project(address, arguments.videos)
            before = requests_so_far(address)
            for name, status in (("First run", "computed"), ("Nothing to do", "reused")):
                run = timed(
                    arguments.program,
                    "run",
                    "s3://capsule/project/pipeline.toml",
                    "--lake",
                    "s3://capsule/lake",
                    "--format",
                    "json",
                )
                assert all(step["status"] == status for step in run.json()["steps"])
                made = requests_so_far(address) - before
                kinds = ", ".join(f"{count:,} {api}" for api, count in made.most_common())
                rows.append([name, f"{run.seconds:.1f}", f"{made.total():,}", kinds])
                before += made
        finally:
            server.kill()
    print_table([f"{arguments.videos:,} videos", "Seconds", "Requests", "Of which"], rows)
    if run.seconds >= MOST_IDLE_SECONDS:
        sys.exit(f"FAILS: the run with nothing to do must take under {MOST_IDLE_SECONDS} s")


if __name__ == "__main__":
    main()
