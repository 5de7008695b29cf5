"""The memory of `ingest` on five million frames, and the time of `audit` on frames that all look alike."""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import print_table, timed

HERE = Path(__file__).parent
VIDEOS, FRAMES_A_VIDEO = 125, 40_000
FEW_FRAMES = 2_000


def write_collection(folder: Path) -> None:
    """Tiny synthetic videos with labelled intervals, and a table that lists each of their frames."""
    (folder / "videos").mkdir()
    source = f"testsrc=size=16x16:rate=100:duration={FRAMES_A_VIDEO // 100}"
    timed("ffmpeg", "-f", "lavfi", "-i", source, "-preset", "ultrafast", folder / "video.mp4")
    with open(folder / "intervals.csv", "w") as intervals, open(folder / "frames.csv", "w") as frames:
        intervals.write("video_id,start_frame,end_frame,label\n")
        frames.write("filename,video_id,frame_number,finding_class\n")
        for index in range(VIDEOS):
            video = f"{index * 0x9E3779B97F4A7C15 % 2**64:016x}"
            shutil.copy(folder / "video.mp4", folder / "videos" / f"{video}.mp4")
            for start in range(0, FRAMES_A_VIDEO, 1000):
                intervals.write(f"{video},{start},{start + 59},Polyp\n")
            for frame in range(FRAMES_A_VIDEO):
                label = "Polyp" if frame % 1000 < 60 else "Normal"
                frames.write(f"{video}_{frame}.jpg,{video},{frame},{label}\n")


def measure_ingest(program: Path, folder: Path) -> dict[str, bool]:
    write_collection(folder)
    sources = {
        "Video files and intervals": [folder / "videos", folder / "intervals.csv", "--unlabelled", "normal"],
        "A CSV file with a row a frame": [folder / "frames.csv"],
    }
    rows, checks = [], {}
    for name, source in sources.items():
        run = timed(program, "ingest", *source, "--name", "d", "--lake", folder / name, "--format", "json")
        rows.append([name, f"{run.json()['frames']:,}", f"{run.seconds:.1f}", f"{run.peak_mib:.0f}"])
        checks[f"{name}: frames are missing"] = run.json()["frames"] == VIDEOS * FRAMES_A_VIDEO
        checks[f"{name}: ingest takes 1 GiB or more"] = run.peak_mib < 1024
    print_table(["ingest", "Frames", "Seconds", "Peak MiB"], rows)
    return checks


def measure_audit(program: Path, folder: Path, rounds: int) -> dict[str, bool]:
    seconds: dict[int, list[float]] = {FEW_FRAMES: [], 10 * FEW_FRAMES: []}
    checks = {}
    for frames in seconds:
        timed(sys.executable, HERE / "stalled_capsule.py", folder / str(frames), str(frames))
    for _ in range(rounds):
        for frames, times in seconds.items():
            splits = [f"{split}={folder / str(frames) / split}" for split in ("train", "test")]
            run = timed(program, "audit", *splits, "--stills", "--format", "json", status=1)
            times.append(run.seconds)
            checks[f"audit misses look-alikes among {frames}"] = run.json()["near_duplicates"] == {
                "test": frames // 2
            }
    few, many = (statistics.median(times) for times in seconds.values())
    rows = [
        [f"{FEW_FRAMES:,}", f"{few:.2f}", "1"],
        [f"{10 * FEW_FRAMES:,}", f"{many:.2f}", f"{many / few:.1f}"],
    ]
    print_table(["audit of look-alike frames", "Seconds", "Times as long"], rows)
    return checks | {"ten times the frames take over 15 times as long to audit": many <= 15 * few}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checks = measure_ingest(arguments.program, Path(folder))
        checks |= measure_audit(arguments.program, Path(folder), arguments.rounds)
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
