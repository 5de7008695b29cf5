"""What steadies alerts on synthetic videos: reliability-aware training, live alert rules, and smoothing.

Each row's threshold is set so that it finds the same share of the judged lesion frames. Fails unless the
smoothing that validation chooses halves the jitter of plain training, at a cost of at most one frame of
latency.
"""

import argparse
import csv
import statistics
import sys
import tempfile
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import videos
from common import print_table, timed
from scipy.ndimage import median_filter

RECALL = 0.9
TRAINING = ["--size", "32", "--epochs", "6", "--batch-size", "64", "--learning-rate", "0.01"]
METRICS = ["tji_mean", "vrbi_mean", "fdl_mean", "fp_per_1000_mean", "recall"]
MOST_JITTER_SHARE, MOST_ADDED_LATENCY = 0.5, 1.0

Rows = list[dict[str, Any]]
Metrics = dict[str, float]


@dataclass(frozen=True)
class Shape:
    window: int = 1
    min_run: int = 1
    off_share: float = 1.0
    median: int = 1
    close_gaps: int = 0
    min_event: int = 1
    smooth: bool = False


# Those of the sweep.
LIVE = [Shape(1, run, share) for run in (1, 2) for share in (1.0, 0.5)]
LIVE += [Shape(1, 4), Shape(3), Shape(5), Shape(9)]
SMOOTHING = {
    "hidden Markov model": Shape(smooth=True),
    "median of 3": Shape(median=3),
    "median of 9": Shape(median=9),
    "gaps of 4 closed": Shape(close_gaps=4),
    "gaps of 4 closed, events from 4": Shape(close_gaps=4, min_event=4),
}


def events(scores: list[float], threshold: float, shape: Shape) -> list[list[int]]:
    """The first and last frame of each."""
    found: list[list[int]] = []
    frames_on = 0
    for frame, p in enumerate(scores):
        frames_on = frames_on + 1 if p >= threshold * (shape.off_share if frames_on else 1) else 0
        if frames_on >= shape.min_run:
            if not found or frame - found[-1][1] - 1 > shape.close_gaps:
                found.append([frame, frame])
            found[-1][1] = frame
    return [[first, last] for first, last in found if last - first + 1 >= shape.min_event]


def threshold_for_recall(rows: Rows, shape: Shape) -> float:
    """The highest that reaches RECALL, by bisection. endolake then checks what it gives."""
    by_video = []
    for _, video in groupby(rows, lambda row: row["video_id"]):
        p, truth = np.array([(row["p_lesion"], row["label"]) for row in video]).T
        sums = np.convolve(median_filter(p, shape.median, mode="nearest"), np.ones(shape.window))[: len(p)]
        by_video.append(((sums / np.minimum(np.arange(len(p)) + 1, shape.window)).tolist(), truth))
    low, high, wanted = 0.0, 1.0, RECALL * sum(row["label"] for row in rows)
    for _ in range(45):
        threshold = (low + high) / 2
        found = sum(
            truth[first : last + 1].sum()
            for scores, truth in by_video
            for first, last in events(scores, threshold, shape)
        )
        low, high = (threshold, high) if found >= wanted else (low, threshold)
    return low


def mean(runs: list[Metrics], metric: str) -> float:
    return statistics.mean(run[metric] for run in runs)


class Bench:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program, folder
        if not (folder / "frames").exists():
            videos.write(folder / "frames")
        self.endolake("ingest", folder / "frames", "--name", "synthetic")

    def endolake(self, *arguments: str | Path) -> dict | list:
        return timed(self.program, *arguments, "--lake", self.folder / "lake", "--format", "json").json()

    def predictions(self, options: list[str]) -> Rows:
        self.endolake("train", "--dataset", "synthetic", "--name", "net", *TRAINING, *options)
        self.endolake("infer", "--dataset", "synthetic", "--model", "net")
        return self.endolake(
            "sql",
            "SELECT split, f.video_id, f.frame_number, CAST(labels[1] <> 'Normal' AS INT) AS label, p_lesion "
            "FROM frames f JOIN predictions USING (dataset, frame_key) ORDER BY 2, 3",
        )

    def write(self, rows: Rows) -> Path:
        file = self.folder / "predictions.csv"
        with file.open("w", newline="") as out:
            csv.writer(out).writerows([rows[0].keys(), *(row.values() for row in rows)])
        return file

    def smoothed(self, fitted_on: Rows, rows: Rows) -> Rows:
        # Under other names, since choosing a method means judging it on validation too.
        renamed = [row | {"video_id": f"fitted-{row['video_id']}"} for row in fitted_on]
        self.endolake("fit", self.write(renamed), "--smooth", "--name", "smoothing")
        self.endolake("eval", self.write(rows), "--fit", "smoothing", "--bootstrap=0")
        return self.endolake(
            "sql",
            "SELECT video_id, frame_number, CAST(is_lesion AS INT) AS label, p_lesion "
            "FROM evaluated_frames ORDER BY 1, 2",
        )

    def metrics(self, every_split: Rows, split: str, shape: Shape) -> Metrics:
        validation, rows = (
            [row for row in every_split if row["split"] == name] for name in ("validation", split)
        )
        rows = self.smoothed(validation, rows) if shape.smooth else rows
        file = self.write(rows)
        threshold = threshold_for_recall(rows, shape) * (1 - 1e-12)
        rule = [f"--threshold={threshold}", f"--off-threshold={threshold * shape.off_share}"]
        rule += [f"--window={shape.window}", f"--min-run={shape.min_run}", f"--median={shape.median}"]
        rule += [f"--close-gaps={shape.close_gaps}", f"--min-event={shape.min_event}"]
        metrics = timed(self.program, "eval", file, *rule, "--bootstrap=0", "--format=json").json()["metrics"]
        assert RECALL <= metrics["recall"] < RECALL + 0.03, metrics["recall"]
        return metrics

    def best_live_shape(self, rows: Rows) -> Shape:
        """As `fit` chooses: the fewest false alarms on validation, among the rules that do not flood it."""

        def cost(shape: Shape) -> tuple[bool, float]:
            metrics = self.metrics(rows, "validation", shape)
            return metrics["specificity"] < 0.75, metrics["false_alarms"]

        return min(LIVE, key=cost)

    def best_smoothing(self, seeds: list[Rows]) -> str:
        """The least jitter on validation, among those within the latency allowed."""

        def runs(shape: Shape) -> list[Metrics]:
            return [self.metrics(rows, "validation", shape) for rows in seeds]

        latest = mean(runs(Shape()), "fdl_mean") + MOST_ADDED_LATENCY
        tried = {name: runs(shape) for name, shape in SMOOTHING.items()}
        return min(
            tried, key=lambda name: (mean(tried[name], "fdl_mean") > latest, mean(tried[name], "tji_mean"))
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--folder", type=Path, help="keep the work here, so that a second run resumes it")
    parser.add_argument("--judge", default="test", help="`validation`, to tune a method")
    parser.add_argument("--steady", nargs="*", default=[""], help="more flags for each steady model")
    parser.add_argument("--seeds", nargs="+", default=["1", "2", "3"])
    arguments = parser.parse_args()
    methods = {"Plain": []} | {
        f"Steady {flags}".strip(): ["--steady", *flags.split()] for flags in arguments.steady
    }

    def spread(runs: list[Metrics], metric: str) -> str:
        return f"{mean(runs, metric):.3g} ({', '.join(f'{run[metric]:.3g}' for run in runs)})"

    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.program, arguments.folder or Path(scratch))
        for method, options in methods.items():
            seeds = [bench.predictions([*options, "--seed", seed]) for seed in arguments.seeds]
            best = [bench.best_live_shape(rows) for rows in seeds]
            print(method, *best, flush=True)
            shapes = {method: [Shape()] * len(seeds), f"{method}, best live rule": best}
            if method == "Plain":
                chosen = f"Plain, {bench.best_smoothing(seeds)}"
                shapes |= {f"Plain, {name}": [shape] * len(seeds) for name, shape in SMOOTHING.items()}
            for name, by_seed in shapes.items():
                pairs = zip(seeds, by_seed, strict=True)
                results[name] = [bench.metrics(rows, arguments.judge, shape) for rows, shape in pairs]
    rows = [[name, *(spread(runs, metric) for metric in METRICS)] for name, runs in results.items()]
    print_table(["Synthetic videos", *METRICS], rows)

    share = mean(results[chosen], "tji_mean") / mean(results["Plain"], "tji_mean")
    latency = mean(results[chosen], "fdl_mean") - mean(results["Plain"], "fdl_mean")
    print(f"\nValidation chose: {chosen}. It leaves {share:.0%} of the jitter, and adds {latency:.2f} frames")
    if share > MOST_JITTER_SHARE or latency > MOST_ADDED_LATENCY:
        sys.exit(f"FAILS: at most {MOST_JITTER_SHARE:.0%} and {MOST_ADDED_LATENCY} frame are allowed")


if __name__ == "__main__":
    main()
