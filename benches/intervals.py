"""Times `endolake eval` with and without intervals, and measures its report, on synthetic predictions.

Usage: python benches/intervals.py target/release/endolake
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CLASSES = ["Normal", "Angiectasia", "Blood", "Erosion", "Polyp", "Ulcer"]
MOST_SLOWDOWN = 2.0
MOST_REPORT_BYTES = 10_000_000


def synthetic_video(random: np.random.Generator, name: str, frames: int) -> pa.Table:
    """Long normal stretches and short lesions, scored with noise that drifts from frame to frame."""
    stretches = frames // 100 + 2
    is_lesion = np.arange(stretches) % 2 == 1
    lengths = random.geometric(np.where(is_lesion, 1 / 60, 1 / 900))
    lengths[-1] += frames
    classes = np.where(is_lesion, random.integers(1, len(CLASSES), stretches), 0)
    label = np.repeat(classes, lengths)[:frames].astype(np.int32)

    drift = np.convolve(random.normal(size=frames + 8), np.ones(9) / 3, mode="valid")
    logit = np.where(label > 0, 2.5, -4.0) + random.normal(0, 0.5) + 1.2 * drift
    logit += random.normal(size=frames)
    return pa.table(
        {
            "video_id": pa.repeat(name, frames),
            "frame_number": np.arange(frames),
            "label": pa.array(CLASSES).take(label),
            "p_lesion": 1 / (1 + np.exp(-logit)),
        }
    )


def run(command: list[str]) -> tuple[float, dict]:
    """The seconds that the whole process takes, and what it prints."""
    start = time.perf_counter()
    finished = subprocess.run([*command, "--format", "json"], capture_output=True, check=False)
    seconds = time.perf_counter() - start
    if finished.returncode != 0:
        sys.exit(finished.stderr.decode())
    return seconds, json.loads(finished.stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path, help="the endolake to time; a release build")
    parser.add_argument("--frames", type=int, default=4_741_504)
    parser.add_argument("--videos", type=int, default=117)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        predictions, report = (
            Path(folder, "predictions.parquet"),
            Path(folder, "report.html"),
        )
        random = np.random.default_rng(0)
        length = args.frames // args.videos
        videos = [synthetic_video(random, f"video{index:05}", length) for index in range(args.videos)]
        pq.write_table(pa.concat_tables(videos), predictions, compression="zstd")
        print(f"{length * args.videos:,} synthetic predictions in {args.videos:,} videos")

        command = [str(args.program.resolve()), "eval", str(predictions)]
        without, with_intervals = [], []
        # In turns, so that a busy moment slows both.
        for _ in range(args.repeats):
            seconds, plain = run([*command, "--bootstrap", "0"])
            without.append(seconds)
            seconds, full = run(command)
            with_intervals.append(seconds)
        if plain["metrics"] != full["metrics"] or "auroc" not in full["intervals"]:
            sys.exit("the two runs should differ in their intervals alone")
        slowdown = statistics.median(with_intervals) / statistics.median(without)
        print(f"without intervals  {statistics.median(without):6.2f} s (median of {args.repeats})")
        print(f"with intervals     {statistics.median(with_intervals):6.2f} s, {slowdown:.2f} times as long")

        seconds, _ = run([*command, "--lake", str(Path(folder, "lake"))])
        print(f"stored, with sweep {seconds:6.2f} s (one run)", flush=True)
        seconds, _ = run([*command, "--report", str(report)])
        size = report.stat().st_size
        print(f"with the report    {seconds:6.2f} s (one run), {size / 1e6:.1f} MB")

    if slowdown > MOST_SLOWDOWN or size >= MOST_REPORT_BYTES:
        sys.exit("intervals may at most double the time, and the report must stay under 10 MB")


if __name__ == "__main__":
    main()
