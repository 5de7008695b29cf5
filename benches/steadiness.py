"""Plain against reliability-aware training on synthetic videos, each alone and with its best alert rule.

Each row's threshold is set so that it finds the same share of the judged lesion frames.
"""

import argparse
import csv
import statistics
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import videos
from common import print_table, timed

RECALL = 0.9
TRAINING = ["--size", "32", "--epochs", "6", "--batch-size", "64", "--learning-rate", "0.01"]
METRICS = ["tji_mean", "vrbi_mean", "fdl_mean", "fp_per_1000_mean", "recall"]


@dataclass(frozen=True)
class Shape:
    window: int = 1
    min_run: int = 1
    off_share: float = 1.0


# Those of the sweep.
SHAPES = [Shape(1, run, share) for run in (1, 2) for share in (1.0, 0.5)] + [
    Shape(1, 4),
    Shape(3),
    Shape(5),
    Shape(9),
]


def threshold_for_recall(rows: list[dict[str, Any]], shape: Shape) -> float:
    """The highest that reaches RECALL, by bisection. endolake then checks what it gives."""
    smoothed = []
    for _, video in groupby(rows, lambda row: row["video_id"]):
        p, truth = np.array([(row["p_lesion"], row["label"]) for row in video]).T
        means = np.convolve(p, np.ones(shape.window))[: len(p)] / np.minimum(
            np.arange(len(p)) + 1, shape.window
        )
        smoothed += [(0.0, 0.0), *zip(means.tolist(), truth.tolist(), strict=True)]
    low, high = 0.0, 1.0
    for _ in range(40):
        threshold, frames_on, found = (low + high) / 2, 0, 0.0
        for p, truth in smoothed:
            frames_on = frames_on + 1 if p >= threshold * (shape.off_share if frames_on else 1) else 0
            found += truth * (frames_on >= shape.min_run)
        low, high = (
            (threshold, high) if found >= RECALL * sum(row["label"] for row in rows) else (low, threshold)
        )
    return low


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        if not (folder / "frames").exists():
            videos.write(folder / "frames")
        self.endolake("ingest", folder / "frames", "--name", "synthetic")

    def endolake(self, *arguments: str | Path) -> dict | list:
        return timed(self.program, *arguments, "--lake", self.folder / "lake", "--format", "json").json()

    def predictions(self, options: list[str]) -> list[dict[str, Any]]:
        self.endolake("train", "--dataset", "synthetic", "--name", "net", *TRAINING, *options)
        self.endolake("infer", "--dataset", "synthetic", "--model", "net")
        return self.endolake(
            "sql",
            "SELECT split, f.video_id, f.frame_number, CAST(labels[1] <> 'Normal' AS INT) AS label, p_lesion "
            "FROM frames f JOIN predictions USING (dataset, frame_key) ORDER BY 2, 3",
        )

    def metrics(self, rows: list[dict[str, Any]], split: str, shape: Shape) -> dict[str, float]:
        rows, file = [row for row in rows if row["split"] == split], self.folder / "predictions.csv"
        with file.open("w", newline="") as out:
            csv.writer(out).writerows([rows[0].keys(), *(row.values() for row in rows)])
        threshold = threshold_for_recall(rows, shape) * (1 - 1e-12)
        rule = [f"--threshold={threshold}", f"--off-threshold={threshold * shape.off_share}"]
        rule += [f"--window={shape.window}", f"--min-run={shape.min_run}"]
        metrics = timed(self.program, "eval", file, *rule, "--bootstrap=0", "--format=json").json()["metrics"]
        assert RECALL <= metrics["recall"] < RECALL + 0.03, metrics["recall"]
        return metrics

    def best_shape(self, rows: list[dict[str, Any]]) -> Shape:
        """As `fit` chooses: the fewest false alarms on validation, among the rules that do not flood it."""

        def cost(shape: Shape) -> tuple[bool, float]:
            metrics = self.metrics(rows, "validation", shape)
            return metrics["specificity"] < 0.75, metrics["false_alarms"]

        return min(SHAPES, key=cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--folder", type=Path, help="keep the work here, so that a second run resumes it")
    parser.add_argument("--judge", default="test", help="`validation`, to tune the loss")
    parser.add_argument("--steady", nargs="+", default=[""], help="more flags for each steady model")
    parser.add_argument("--seeds", nargs="+", default=["1", "2", "3"])
    arguments = parser.parse_args()
    methods = {"Plain": []} | {
        f"Steady {flags}".strip(): ["--steady", *flags.split()] for flags in arguments.steady
    }

    def spread(runs: list[dict[str, float]], metric: str) -> str:
        values = [run[metric] for run in runs]
        return f"{statistics.mean(values):.3g} ({', '.join(f'{value:.3g}' for value in values)})"

    table = []
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.program, arguments.folder or Path(scratch))
        for method, options in methods.items():
            seeds = [bench.predictions([*options, "--seed", seed]) for seed in arguments.seeds]
            best = [bench.best_shape(rows) for rows in seeds]
            print(method, *best, flush=True)
            for name, shapes in ((method, [Shape()] * len(seeds)), (f"{method}, best rule", best)):
                runs = [
                    bench.metrics(rows, arguments.judge, shape)
                    for rows, shape in zip(seeds, shapes, strict=True)
                ]
                table.append([name, *(spread(runs, metric) for metric in METRICS)])
    print_table(["Synthetic videos", *METRICS], table)


if __name__ == "__main__":
    main()
