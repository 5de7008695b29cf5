"""`endolake eval --by finding` with intervals, on all of Galar's labels, against DuckDB's point values."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from common import Timed, print_table, timed
from evaluation import check_agreement, peak_mib, seconds

HERE = Path(__file__).parent
LESIONS = [
    *("active bleeding", "angiectasia", "blood", "erosion", "erythema"),
    *("hematin", "lymphangioectasis", "polyp", "ulcer"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    truth = Path(os.environ["ENDOLAKE_TEST_DATA"], "galar", "truth.json.gz")
    with tempfile.TemporaryDirectory() as folder:
        scores, joined = Path(folder, "scores.parquet"), Path(folder, "joined.parquet")
        timed(sys.executable, HERE / "galar_scores.py", truth, scores, joined)
        evaluate = [arguments.program, "eval", scores, "--labels", truth, "--multi-label", "--by", "finding"]
        commands = {
            "endolake, with intervals": [
                *evaluate,
                *(f"--lesion={name}" for name in LESIONS),
                "--format=json",
            ],
            "DuckDB, point values": [sys.executable, HERE / "peers" / "findings_with_duckdb.py", joined],
        }
        runs: dict[str, list[Timed]] = {name: [] for name in commands}
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                runs[name].append(timed(*command))

    ours, duckdb = runs.values()
    result, peer = ours[0].json(), duckdb[0].json()
    findings = {group["group_value"]: group["metrics"] for group in result["groups"]}
    for name, metrics in peer.items():
        check_agreement(findings[name], metrics)
    print(f"{len(findings)} labels on {result['metrics']['frames']:,} frames, with synthetic scores")
    rows = [
        [name, f"{seconds(times):.1f}", f"{seconds(times) / seconds(ours):.2f}", f"{peak_mib(times):.0f}"]
        for name, times in runs.items()
    ]
    print_table(["", "Seconds", "Times as long", "Peak MiB"], rows)
    checks = {
        "DuckDB takes less than 4 times as long": seconds(duckdb) >= 4 * seconds(ours),
        "it takes 2 GiB or more": peak_mib(ours) < 2048,
    }
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
