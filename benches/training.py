"""Runs pipelines/bleeding-ood.toml on the real frames in ENDOLAKE_TEST_DATA, and prints its tables.

Fails unless EndoOOD reaches an accuracy of 0.96 on WCEBleedGen's `valid`, and its ViM an AUROC of 0.99
against CIFAR-10, on every seed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import print_table

PIPELINE = Path(__file__).parent.parent / "pipelines" / "bleeding-ood.toml"
LEAST_ACCURACY, LEAST_AUROC = 0.96, 0.99
METHODS = ["plain", "mixup", "endoood"]
METRICS = ["fpr95_ood", "fpr95_id", "auroc", "aupr_in", "aupr_out", "id_accuracy"]

WITHOUT_DUPLICATES = """
WITH duplicates AS (
    SELECT DISTINCT subject FROM audit_findings
    WHERE dataset = 'wcebleedgen' AND kind IN ('identical', 'near_duplicate')
),
judged AS (
    SELECT evaluation, subject IS NULL AS is_new, CAST(alert = is_lesion AS DOUBLE) AS is_right
    FROM evaluated_frames LEFT JOIN duplicates ON subject = frame_key
)
SELECT evaluation, count(*) AS frames, avg(is_right) AS accuracy,
    count(*) FILTER (WHERE is_new) AS new_frames, avg(is_right) FILTER (WHERE is_new) AS new_accuracy
FROM judged GROUP BY evaluation ORDER BY evaluation
"""


def endolake(program: Path, lake: str, *arguments: str | Path) -> dict | list:
    command = [program, *arguments, "--lake", lake, "--format", "json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def percent(share: float) -> str:
    return f"{100 * share:.2f}"


def report(program: Path, lake: str) -> list[str]:
    """Prints the tables, and returns what falls short."""
    data = Path(os.environ["ENDOLAKE_TEST_DATA"]).resolve()
    changes = [f"--set=datasets.{name}.images={data / name}" for name in ("wcebleedgen", "cifar10")]
    run = endolake(program, lake, "run", PIPELINE, *changes)
    results = {name: benchmark["results"] for name, benchmark in run["ood"].items()}

    detectors = results["confbranch"] + results["g-odin"] + results["detectors"]
    print_table(
        ["Detector", *METRICS], [[row["detector"], *(percent(row[m]) for m in METRICS)] for row in detectors]
    )

    def seeds(method: str, metric: str) -> list[float]:
        return [rows[0][metric] for name, rows in results.items() if name.split(",")[0] == method]

    def spread(values: list[float]) -> str:
        return f"{percent(statistics.mean(values))} ({', '.join(map(percent, values))})"

    compared = ["id_accuracy", "auroc", "fpr95_ood"]
    print_table(
        ["Training", "Accuracy", "ViM auroc", "ViM fpr95_ood"],
        [[method, *(spread(seeds(method, m)) for m in compared)] for method in METHODS],
    )

    print_table(
        ["Model", "Accuracy on `valid`", "Without near-duplicates"],
        [
            [
                row["evaluation"],
                f"{percent(row['accuracy'])} of {row['frames']}",
                f"{percent(row['new_accuracy'])} of {row['new_frames']}",
            ]
            for row in endolake(program, lake, "sql", WITHOUT_DUPLICATES)
        ],
    )
    checks = {
        f"{len(detectors)} detectors ran, not 20": len(detectors) == 20,
        f"EndoOOD's accuracy is under {LEAST_ACCURACY}": min(seeds("endoood", "id_accuracy"))
        >= LEAST_ACCURACY,
        f"ViM's AUROC is under {LEAST_AUROC}": min(seeds("endoood", "auroc")) >= LEAST_AUROC,
    }
    return [failure for failure, passed in checks.items() if not passed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the endolake program")
    parser.add_argument("--lake", help="keep the work here, so that a second run resumes it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        failures = report(arguments.program, arguments.lake or scratch)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
