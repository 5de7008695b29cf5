"""What each alert rule and the hidden Markov model do to two real models' scores on Kvasir-Capsule.

The videos are dealt into two halves. Each is judged with what was fitted on the other, and the counts are
summed. The models were trained on 70% of these frames, and no lesion frame lies next to a normal one.
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path

import pandas as pd
from common import print_table, timed

MODELS = ["eai", "capsulenet"]
THRESHOLD = ["--threshold", "sensitivity>=0.95"]
RULE = ["--rule", "lesion_sensitivity>=0.95"]
COUNTS = ["lesions", "lesions_found", "tp", "fn", "fp", "false_events"]
# The flags of `fit`, and then those of `eval`. {half} is half of the fitted threshold.
ROWS = {
    "The threshold alone": (THRESHOLD, ""),
    "`off_threshold` at half of it": (THRESHOLD, "--off-threshold {half}"),
    "`min_run` 2": (THRESHOLD, "--min-run 2"),
    "`min_run` 4": (THRESHOLD, "--min-run 4"),
    "`window` 3": (THRESHOLD, "--window 3"),
    "`window` 9": (THRESHOLD, "--window 9"),
    "`median` 3": (THRESHOLD, "--median 3"),
    "`median` 9": (THRESHOLD, "--median 9"),
    "`close_gaps` 4": (THRESHOLD, "--close-gaps 4"),
    "`close_gaps` 4, `min_event` 4": (THRESHOLD, "--close-gaps 4 --min-event 4"),
    "The hidden Markov model": ([*THRESHOLD, "--smooth"], ""),
    "The live rule that `fit` chooses": (RULE, ""),
    "The same with `look_ahead`": ([*RULE, "--look-ahead"], ""),
}


def write_halves(model: str, folder: Path) -> list[Path]:
    data = Path(os.environ["ENDOLAKE_TEST_DATA"], "kvasir-capsule-probabilities")
    frames = pd.read_csv(data / f"{model}.csv.gz").drop(columns="source_split")
    videos, files = sorted(set(frames["video_id"])), [folder / f"{model}-{half}.csv" for half in (0, 1)]
    for half, file in enumerate(files):
        frames[frames["video_id"].isin(videos[half::2])].to_csv(file, index=False)
    return files


def judge(program: Path, halves: list[Path], fitting: list[str], rule: str) -> list[str]:
    def endolake(*arguments: str | Path) -> dict | list:
        return timed(program, *arguments, "--lake", halves[0].parent / "lake", "--format", "json").json()

    totals: Counter[str] = Counter()
    for fitted, judged in (halves, halves[::-1]):
        endolake("fit", fitted, "--name", "fitted", *fitting)
        [fit] = endolake("sql", "SELECT threshold FROM fits")
        flags = rule.format(half=fit["threshold"] / 2).split()
        metrics = endolake("eval", judged, "--fit", "fitted", "--bootstrap", "0", *flags)["metrics"]
        totals.update({name: metrics[name] for name in COUNTS})
    assert (totals["lesions"], totals["tp"] + totals["fn"]) == (427, 4254), totals
    recall = totals["tp"] / (totals["tp"] + totals["fn"])
    return [
        f"{totals['lesions_found']:.0f}",
        f"{recall:.1%}",
        f"{totals['false_events']:,.0f}",
        f"{totals['fp']:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the endolake program")
    program = parser.parse_args().program
    for model in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            halves = write_halves(model, Path(folder))
            rows = [[name, *judge(program, halves, *flags)] for name, flags in ROWS.items()]
        print_table([model, "Lesions found of 427", "Recall", "False events", "False frames"], rows)


if __name__ == "__main__":
    main()
