"""`endolake eval` of a million boxes against faster-coco-eval's box AP, and the memory of ten million."""

import argparse
import sys
import tempfile
from pathlib import Path

from common import Timed, print_table, timed
from evaluation import peak_mib, seconds

HERE = Path(__file__).parent
MOST_MIB = 2048


def write_boxes(folder: Path, boxes: int, kind: str) -> None:
    timed(sys.executable, HERE / "random_boxes.py", folder, str(boxes), kind)


def evaluate(program: Path, found: Path, truth: Path, *more: str | Path) -> Timed:
    return timed(program, "eval", found, "--labels", truth, "--format=json", *more)


def race(program: Path, folder: Path, rounds: int) -> list[str]:
    found, truth, rows, failures = folder / "found.json", folder / "truth.json", [], []
    for kind in ("videos", "stills"):
        write_boxes(folder, 1_000_000, kind)
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(evaluate(program, found, truth))
            theirs.append(timed(sys.executable, HERE / "peers" / "with_faster_coco_eval.py", found, truth))
        for name, expected in theirs[0].json().items():
            if abs(ours[0].json()["metrics"][name] - expected) > 1e-6:
                failures.append(f"{name} of {kind} differs from the peer's {expected}")
        ratio = seconds(theirs) / seconds(ours)
        figures = [f"{seconds(runs):.1f} s, {peak_mib(runs):,.0f} MiB" for runs in (ours, theirs)]
        rows.append([kind, *figures, f"{ratio:.2f}"])
        failures += [f"faster-coco-eval is faster on {kind}"] * (ratio < 1)
    print_table(["A million synthetic boxes on", "endolake", "faster-coco-eval", "Times as fast"], rows)
    return failures


def memory(program: Path, folder: Path) -> list[str]:
    write_boxes(folder, 10_000_000, "videos")
    runs = {}
    for name, files in {
        "Parquet": ("found.parquet", "truth.csv"),
        "COCO": ("found.json", "truth.json"),
    }.items():
        found, truth = (folder / file for file in files)
        runs[name] = evaluate(program, found, truth)
        runs[f"{name}, stored"] = evaluate(program, found, truth, "--lake", folder / "lake")
    rows = [[name, f"{run.seconds:.1f}", f"{run.peak_mib:,.0f}"] for name, run in runs.items()]
    print_table(["Ten million synthetic boxes as", "Seconds", "Peak MiB"], rows)
    return [f"{name} takes {MOST_MIB} MiB or more" for name, run in runs.items() if run.peak_mib >= MOST_MIB]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        failures = race(arguments.program, Path(folder), arguments.rounds)
        failures += memory(arguments.program, Path(folder))
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
