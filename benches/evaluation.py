"""`endolake eval` against DuckDB and Polars; then with intervals, stored, and ten times as large."""

import argparse
import math
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from common import Timed, print_table, timed

HERE = Path(__file__).parent
VIDEOS = 117
FEWEST_SHARED_METRICS = 30


def seconds(runs: list[Timed]) -> float:
    return statistics.median(run.seconds for run in runs)


def peak_mib(runs: list[Timed]) -> float:
    return max(run.peak_mib for run in runs)


def check_agreement(ours: dict[str, float], peer: dict[str, float]) -> None:
    """Every metric that a peer gives must equal ours. No peer matches events or draws the FROC curve."""
    for name, value in ours.items():
        if (
            value is not None
            and name in peer
            and not math.isclose(value, peer[name], rel_tol=1e-8, abs_tol=1e-10)
        ):
            sys.exit(f"{name} is {value} here and {peer[name]} in the peer")
    if len(ours.keys() & peer.keys()) < FEWEST_SHARED_METRICS:
        sys.exit(f"the peer gives only {sorted(ours.keys() & peer.keys())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("earlier", type=Path, help="a release build of 0422d08, which storing is held to")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        small, large, lake, report = (
            Path(folder, name) for name in ("small.parquet", "large.parquet", "lake", "report.html")
        )
        for file, videos in ((small, VIDEOS), (large, 10 * VIDEOS)):
            timed(sys.executable, HERE / "predictions.py", file, str(videos))
        evaluate = [arguments.program, "eval", "--format", "json"]
        storing = ["--name", "v1", "--lake", lake, "--report", report]
        commands = {
            "endolake": [*evaluate, small, "--bootstrap", "0"],
            "DuckDB": [sys.executable, HERE / "peers" / "with_duckdb.py", small],
            "Polars and NumPy": [sys.executable, HERE / "peers" / "with_polars.py", small],
            "endolake with intervals": [*evaluate, small],
            "endolake, ten times the frames": [*evaluate, large, "--bootstrap", "0"],
            "endolake, ten times the frames, stored": [*evaluate, large, *storing],
            "0422d08, stored, with the report": [arguments.earlier, *evaluate[1:], small, *storing],
            "endolake, stored, with the report": [*evaluate, small, *storing],
        }
        runs: dict[str, list[Timed]] = {name: [] for name in commands}
        # In turns, so that a busy moment slows all.
        for _ in range(arguments.rounds):
            for name, command in commands.items():
                runs[name].append(timed(*command))
                shutil.rmtree(lake, ignore_errors=True)
        report_mb = report.stat().st_size / 1e6

    ours, duckdb, polars, intervals, tenfold, tenfold_stored, earlier, stored = runs.values()
    metrics = ours[0].json()["metrics"]
    for peer in (duckdb[0].json(), polars[0].json(), intervals[0].json()["metrics"]):
        check_agreement(metrics, peer)
    print(f"{metrics['frames']:,} synthetic predictions; the report has {report_mb:.1f} MB")
    rows = [
        [name, f"{seconds(times):.2f}", f"{seconds(times) / seconds(ours):.2f}", f"{peak_mib(times):.0f}"]
        for name, times in runs.items()
    ]
    print_table(["", "Seconds", "Times as long", "Peak MiB"], rows)
    checks = {
        "DuckDB takes less than 1.25 times as long": seconds(duckdb) >= 1.25 * seconds(ours),
        "Polars takes less than twice as long": seconds(polars) >= 2 * seconds(ours),
        "intervals more than double the time": seconds(intervals) <= 2 * seconds(ours),
        "ten times the frames take over 12 times as long": seconds(tenfold) <= 12 * seconds(ours),
        "ten times the frames take over 600 MiB": peak_mib(tenfold + tenfold_stored) <= 600,
        "storing and reporting take longer than in 0422d08": seconds(stored) <= seconds(earlier),
        "the report has 10 MB or more": report_mb < 10,
    }
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
