"""Runs pipelines/crohn.toml on the real frames in ENDOLAKE_TEST_DATA, and prints its out-of-fold figures.

Fails unless it reaches the sensitivity and the specificity of CrohnIPI's paper, within six hours.
"""

import argparse
import os
import sys
from pathlib import Path

from common import print_table
from training import endolake, percent

PIPELINES = Path(__file__).parent.parent / "pipelines"
PUBLISHED = {"recall": 0.93, "specificity": 0.95}
MOST_HOURS = 6
METRICS = ["recall", "specificity", "auroc"]
FIGURES = f"""
SELECT coalesce(group_value, 'All') AS fold, metric, value, low, high FROM metrics
WHERE evaluation = 'crohnipi' AND (group_by IS NULL OR group_by = 'fold') AND metric IN {tuple(METRICS)}
ORDER BY fold
"""
# `runs` has only the last stretch of a training that was resumed, so training is counted by its epochs.
HOURS = """
SELECT ((SELECT sum(seconds) FROM training_epochs) + (SELECT sum(seconds) FROM runs WHERE stage <> 'train'))
    / 3600 AS hours
"""


def run(description: str, pipeline: str) -> tuple[argparse.Namespace, dict]:
    """Reads the command line, and runs a pipeline on CrohnIPI."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=Path, help="the endolake program")
    parser.add_argument("--lake", required=True, help="keeps the work, so that a second run resumes it")
    options, data = parser.parse_args(), Path(os.environ["ENDOLAKE_TEST_DATA"], "crohnipi").resolve()
    files = {"images": "imgs", "metadata": "CrohnIPI_description.csv"}
    changes = [f"--set=datasets.crohnipi.{key}={data / name}" for key, name in files.items()]
    return options, endolake(options.program, options.lake, "run", PIPELINES / pipeline, *changes)


def main() -> None:
    options, _ = run(__doc__, "crohn.toml")
    rows = {
        (row["fold"], row["metric"]): row for row in endolake(options.program, options.lake, "sql", FIGURES)
    }

    def cell(row: dict) -> str:
        return f"{percent(row['value'])} ({percent(row['low'])} to {percent(row['high'])})"

    folds = dict.fromkeys(fold for fold, _ in rows)
    print_table(
        ["Fold", *METRICS], [[fold, *(cell(rows[fold, metric]) for metric in METRICS)] for fold in folds]
    )
    hours = endolake(options.program, options.lake, "sql", HOURS)[0]["hours"]
    print(f"\n{hours:.1f} hours")
    failures = [
        f"{name} is under {least}" for name, least in PUBLISHED.items() if rows["All", name]["value"] < least
    ]
    failures += [f"it took over {MOST_HOURS} hours"] * (hours > MOST_HOURS)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
