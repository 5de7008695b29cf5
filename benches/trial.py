"""A trial of 1,000 examinations: two stored evaluations and their comparison, then one on a cluster.

It needs Linux, which counts the bytes, and about 40 GB in the temporary folder.
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from common import Timed, print_table, timed
from findings import LESIONS

HERE = Path(__file__).parent
MOST_MIB = 2048
LOOPBACK_BYTES = Path("/sys/class/net/lo/statistics/rx_bytes")


def wait_for(log: Path, pattern: str) -> str:
    while not (found := re.search(pattern, log.read_text())):
        time.sleep(0.1)
    return found[0]


def on_a_cluster(program: Path, folder: Path, command: list[str | Path]) -> tuple[Timed, int]:
    """Kills one of two executors at work. Also returns the most bytes that can have reached the client."""
    os.environ["ENDOLAKE_CLUSTER_KEY"] = str(folder / "cluster.pem")
    with ExitStack() as running:

        def start(log: str, *arguments: str) -> subprocess.Popen[bytes]:
            messages = running.enter_context(open(folder / log, "w"))
            process = subprocess.Popen([program, "cluster", *arguments], stderr=messages)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        def kill_at_work() -> None:
            wait_for(folder / "doomed", "Measuring the videos")
            doomed.kill()

        start("scheduler", "scheduler", "--port", "0")
        url = wait_for(folder / "scheduler", r"https://[\d.:]+")
        doomed, _ = (start(log, "executor", "--scheduler", url) for log in ("doomed", "survivor"))
        threading.Thread(target=kill_at_work, daemon=True).start()
        before = int(LOOPBACK_BYTES.read_text())
        # A shell's count of bytes read includes those of the command that it has waited for.
        run = timed("sh", "-c", '"$@" && cat /proc/$$/io > "$0"', folder / "io", *command, "--cluster", url)
        if doomed.poll() is None:
            sys.exit("no executor was killed")
    from_files = int(wait_for(folder / "io", r"(?<=rchar: )\d+"))
    return run, from_files + int(LOOPBACK_BYTES.read_text()) - before


def agree(ours: object, theirs: object) -> bool:
    match ours, theirs:
        case dict(), dict():
            return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
        case list(), list():
            return len(ours) == len(theirs) and all(map(agree, ours, theirs))
        case float(), float():
            return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)
        case _:
            return ours == theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="a release build")
    parser.add_argument("--examinations", default="1000")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, runs = Path(name), {}
        scores, labels = folder / "scores.parquet", folder / "labels.csv"
        common = ["--lake", folder / "lake", "--format", "json"]
        evaluate = [arguments.program, "eval", scores, "--labels", labels, "--multi-label", *common]
        evaluate += [f"--lesion={lesion}" for lesion in LESIONS]
        for model in ("1", "2"):
            timed(sys.executable, HERE / "trial_scores.py", scores, labels, arguments.examinations, model)
            report = ["--report", folder / "report.html"] if model == "1" else []
            title = "`eval --name --report`" if report else "`eval --name`"
            runs[title] = local = timed(*evaluate, "--name", f"v{model}", *report)
        runs["`compare` of the two"] = timed(arguments.program, "compare", "v1", "v2", *common)
        shutil.rmtree(folder / "lake")
        remote, received = on_a_cluster(arguments.program, folder, [*evaluate, "--name", "v2"])
        runs["`eval --name --cluster`, the client"] = remote
        size = scores.stat().st_size + labels.stat().st_size

    print(
        f"{local.json()['metrics']['frames']:,} frames with 17 synthetic scores each, in {size / 1e9:.2f} GB"
    )
    print(f"At most {received / 1e6:.1f} MB reached the client, which is 1/{size / received:.0f} of that")
    rows = [[title, f"{run.seconds:.0f}", f"{run.peak_mib:.0f}"] for title, run in runs.items()]
    print_table(["", "Seconds", "Peak MiB"], rows)
    checks = {f"{title} takes over 2 GiB": run.peak_mib <= MOST_MIB for title, run in runs.items()}
    checks["the cluster gives other numbers"] = agree(local.json(), remote.json())
    checks["a twentieth of the input or more reached the client"] = 20 * received < size
    sys.exit("\n".join(failure for failure, passed in checks.items() if not passed) or None)


if __name__ == "__main__":
    main()
