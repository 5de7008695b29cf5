"""A stress run and the quality columns against plain inference, and the search for weak slices."""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import Timed, print_table, timed

HERE = Path(__file__).parent
STRESSES = 21
MOST_STRESS_RATIO = 1.15
MOST_QUALITY_SHARE = 0.05
MOST_SEARCH_SECONDS = 30


def stress_and_quality(program: Path, folder: Path, sample: int, rounds: int) -> dict[str, bool]:
    data, start, lake = Path(os.environ["ENDOLAKE_TEST_DATA"], "crohnipi"), folder / "start", folder / "lake"
    ingest = [program, "ingest", "--lake", start, "--name"]
    labels = [data / "CrohnIPI_description.csv", "--column", "path=Frame name", "--normal", "N"]
    timed(*ingest, "d", data / "imgs", *labels, "--split-folds", "Fold", "--split-fold", "1")
    pair = ["--dataset", "d", "--lake", start]
    timed(program, "train", *pair, "--name", "m", "--weights", "timm/resnet18.a1_in1k", "--layers", "head")
    timed(program, "fit", *pair, "--model", "m", "--threshold", "youden")
    timed(program, "infer", *pair, "--model", "m")
    real, pictures = sorted((data / "imgs").iterdir()), sample * STRESSES
    (folder / "copies" / "N").mkdir(parents=True)
    for index in range(pictures):
        shutil.copyfile(real[index % len(real)], folder / "copies" / "N" / f"copy{index}.jpg")
    timed(*ingest, "copies", folder / "copies", "--stills", "--normal", "N", "--split-all", "test")

    scoring = ["--model", "m", "--lake", lake, "--format", "json"]
    decoding = [
        "sh",
        "-c",
        '"$0" "$@" >/dev/null',
        program,
        "frames",
        "copies",
        "--size",
        "224",
        "--lake",
        lake,
    ]
    commands = {
        "infer": [program, "infer", "--dataset", "copies", *scoring],
        "stress": [program, "stress", "--dataset", "d", "--sample", str(sample), *scoring],
        "frames": decoding,
        "frames --quality": [*decoding, "--quality"],
    }
    runs: dict[str, list[Timed]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            shutil.rmtree(lake, ignore_errors=True)
            shutil.copytree(start, lake)
            runs[name].append(timed(*command))
    assert runs["infer"][0].json()[0]["inferred_frames"] == pictures
    # Topping up the rare classes may add a few frames, which count against the stress run.
    assert sum(test["frames"] for test in runs["stress"][0].json()["stress"]) >= pictures

    seconds = {name: statistics.median(run.seconds for run in own) for name, own in runs.items()}
    cpu = {name: statistics.median(run.cpu_seconds for run in own) for name, own in runs.items()}
    rows = [
        [name, f"{seconds[name]:.1f}", f"{cpu[name]:.1f}", f"{runs[name][0].peak_mib:.0f}"] for name in runs
    ]
    print_table([f"{pictures:,} pictures", "Seconds", "CPU seconds", "Peak MiB"], rows)
    ratio, share = (
        seconds["stress"] / seconds["infer"],
        (cpu["frames --quality"] - cpu["frames"]) / cpu["infer"],
    )
    print(f"stress takes {ratio:.3f} times as long, and quality is {share:.2%} of the CPU time of infer")
    return {
        f"a stress run costs over {MOST_STRESS_RATIO} times plain inference": ratio <= MOST_STRESS_RATIO,
        f"quality adds {MOST_QUALITY_SHARE:.0%} or more to infer": share < MOST_QUALITY_SHARE,
    }


def slice_search(program: Path, folder: Path, rounds: int) -> dict[str, bool]:
    """Times the whole stored evaluation, of which the search is a part."""
    file = folder / "described.parquet"
    timed(sys.executable, HERE / "described_frames.py", file)
    command = [program, "eval", file, "--lesion", "ulcer", "--name", "e", "--format", "json", "--lake"]
    runs = [timed(*command, folder / f"lake{index}") for index in range(rounds)]
    result, seconds = runs[0].json(), statistics.median(run.seconds for run in runs)
    slices = [own["slice"] for own in result["weak_slices"]]
    print(f"\n{result['counts']['frames']:,} synthetic frames, judged, searched and stored:", end=" ")
    print(f"{seconds:.1f} s, {runs[0].peak_mib:.0f} MiB; found {slices}")
    is_planted = bool(slices) and slices[0].startswith("context is colon and brightness is below 0.3")
    return {
        "the planted slice is not the first": is_planted,
        f"the search takes {MOST_SEARCH_SECONDS} s or more": seconds < MOST_SEARCH_SECONDS,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("--sample", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        checks = slice_search(arguments.program, Path(name), arguments.rounds)
        checks |= stress_and_quality(arguments.program, Path(name), arguments.sample, arguments.rounds)
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
