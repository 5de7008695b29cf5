"""What feeding a network from H.264 costs beside ffmpeg's bare decoding, and how busy it keeps the cores."""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import print_table, timed

from infer import FRAMES_A_VIDEO, infer_command, looped_video, real_frames, this_script

MOST_CPU_RATIO = 1.6
LEAST_BUSY = 0.9
CORES = len(os.sched_getaffinity(0))
# At 8×8 the network is too small to count.
TINY = "8"


def bare_cpu_seconds(videos: Path) -> float:
    """ffmpeg decodes and throws the frames away, on all the cores, since a busy neighbour slows a core."""
    files = sorted(videos.iterdir())
    threads = str(max(CORES // len(files), 1))

    def decode(file: Path) -> float:
        return timed(
            "ffmpeg", "-v", "error", "-nostdin", "-threads", threads, "-i", file, "-f", "null", "-"
        ).cpu_seconds

    with ThreadPoolExecutor(CORES) as pool:
        return sum(pool.map(decode, files))


def cpu_seconds_beside_the_network(command: list[str | Path]) -> float:
    """The CPU time of a run and its ffmpegs, less that of the network: the busiest thread on each core."""
    process, threads = subprocess.Popen(command, stdout=subprocess.DEVNULL), dict[str, float]()
    while True:
        ended, status, usage = os.wait4(process.pid, os.WNOHANG)
        if ended:
            assert status == 0, command
            return usage.ru_utime + usage.ru_stime - sum(sorted(threads.values())[-CORES:])
        for thread in Path(f"/proc/{process.pid}/task").glob("*"):
            try:
                threads[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e9
            except OSError:
                pass  # The thread has just ended.
        time.sleep(0.02)


def copies(folder: Path, count: int, frames: int) -> Path:
    videos, original = folder / f"videos-{count}-{frames}", looped_video(folder, real_frames(), frames)
    videos.mkdir()
    for index in range(count):
        shutil.copyfile(original, videos / f"v{index}.mp4")
    return videos


def measure(
    program: Path, folder: Path, count: int, frames: int, size: str, rounds: int
) -> tuple[list[str], bool]:
    videos, ours, bare, runs = copies(folder, count, frames), [], [], []
    for _ in range(rounds):
        command = infer_command(program, folder, videos, "--size", size)
        if size == TINY:
            runs.append(timed(*command))
        ours.append(runs[-1].cpu_seconds if runs else cpu_seconds_beside_the_network(command))
        bare.append(bare_cpu_seconds(videos))
    ratio = statistics.median(a / b for a, b in zip(ours, bare, strict=True))
    milliseconds = [f"{1000 * statistics.median(times) / (count * frames):.2f}" for times in (ours, bare)]
    row = [f"{count} of {frames:,} frames", size, *milliseconds, f"{ratio:.2f}"]
    if not runs:
        return [*row, "", "", ""], ratio <= MOST_CPU_RATIO
    busy = statistics.median(run.cpu_seconds / run.seconds / CORES for run in runs)
    rate = count * frames / statistics.median(run.seconds for run in runs)
    row += [f"{busy:.0%}", f"{rate:,.0f}", f"{max(run.peak_mib for run in runs):.0f}"]
    return row, ratio <= MOST_CPU_RATIO and busy >= LEAST_BUSY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cases = [
        (40 * CORES, FRAMES_A_VIDEO, TINY),
        (4, 2_500 * CORES, TINY),
        (1, 10_000 * CORES, TINY),
        (2, 1_000 * CORES, "224"),
    ]
    with tempfile.TemporaryDirectory() as name:
        this_script("--export", name)
        results = [measure(arguments.program, Path(name), *case, arguments.rounds) for case in cases]
    header = [
        "Videos",
        "Size",
        "CPU ms a frame",
        "ffmpeg alone",
        "Ratio",
        "Cores busy",
        "Frames/s",
        "Peak MiB",
    ]
    print_table([*header, ""], [[*row, "ok" if passed else "FAILED"] for row, passed in results])
    if not all(passed for _, passed in results):
        sys.exit(f"FAILED: the ratio must be at most {MOST_CPU_RATIO}, with the cores {LEAST_BUSY:.0%} busy")


if __name__ == "__main__":
    main()
