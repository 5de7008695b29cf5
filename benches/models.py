"""`endolake infer` on ONNX files against Pillow + ONNX Runtime + pyarrow; and its memory, with DINOv2 too."""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import Timed, print_table, timed

from infer import infer_command, real_frames, repeat_frames, this_script

# With the number of frames that takes each some seconds.
EXPORTS = {"timm/efficientnet_b0.ra_in1k": 1000, "timm/convnext_tiny.fb_in1k": 320}
MOST_MIB = 1536


def race(program: Path, folder: Path, model: str, frames: int, rounds: int) -> dict[str, list[Timed]]:
    this_script("--export", folder, model)
    images = repeat_frames(real_frames(), folder / "frames", frames)
    runs: dict[str, list[Timed]] = {"endolake": [], "peer, one session": [], "peer, a stream a core": []}
    for _ in range(rounds):
        runs["endolake"].append(timed(*infer_command(program, folder, images, model=folder / "net.onnx")))
        runs["peer, one session"].append(this_script("--peer", folder, images, "1"))
        cores = str(len(os.sched_getaffinity(0)))
        runs["peer, a stream a core"].append(this_script("--peer", folder, images, cores))
    this_script("--agree", folder)
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    # endolake finds the peers' own ONNX Runtime beside this Python.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    rows, ratios, peaks = [], [], []
    for model, frames in EXPORTS.items():
        with tempfile.TemporaryDirectory() as name:
            runs = race(options.program, Path(name), model, frames, options.rounds)
        rates = {side: frames / statistics.median(run.seconds for run in own) for side, own in runs.items()}
        for side, rate in rates.items():
            ratios.append(rates["endolake"] / rate)
            peak = max(run.peak_mib for run in runs[side])
            rows.append([model, side, f"{rate:.1f}", f"{ratios[-1]:.2f}", f"{peak:.0f}"])
        peaks += [run.peak_mib for run in runs["endolake"]]
    with tempfile.TemporaryDirectory() as name:
        images, model = repeat_frames(real_frames(), Path(name, "frames"), 500), "facebook/dinov2-small"
        # The first run may have to download it.
        _, run = (timed(*infer_command(options.program, Path(name), images, model=model)) for _ in range(2))
        rows.append([model, "endolake", f"{500 / run.seconds:.1f}", "", f"{run.peak_mib:.0f}"])
        peaks.append(run.peak_mib)
    print_table(["Model", "Side", "Frames a second", "endolake's ratio", "Peak MiB"], rows)
    if min(ratios) < 1 or max(peaks) > MOST_MIB:
        sys.exit(f"FAILS: endolake must be at least as fast as every peer, in at most {MOST_MIB} MiB")


if __name__ == "__main__":
    main()
