"""What `endolake.evaluate` adds to the command on a million synthetic rows, where the wheel is installed.

The command reads the same rows from a Parquet file that is there already. Fails if any kind of input adds
0.3 s, or the wheel, whose path is the argument, has 60 MB.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import endolake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from common import print_table

VIDEOS, FRAMES, ROUNDS = 100, 10_000, 9
MOST_SECONDS, MOST_MEGABYTES = 0.3, 60


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(file: Path) -> bool:
    random = np.random.default_rng(0)
    frame = np.tile(np.arange(FRAMES), VIDEOS)
    label = (frame % 1000 < 60).astype(np.int64)
    columns = {
        "video_id": np.repeat([f"{random.integers(1 << 62):016x}" for _ in range(VIDEOS)], FRAMES),
        "frame_number": frame,
        "label": label,
        "score": (1 / (1 + np.exp(3 - 5 * label - random.normal(size=len(label))))).astype(np.float32),
    }
    table = pd.DataFrame(columns)
    table.to_parquet(file)
    inputs = {
        "path": file,
        "pandas": table,
        "Polars": pl.from_pandas(table),
        "Arrow": pa.table(table),
        "NumPy": columns,
        "torch": {
            name: values if name == "video_id" else torch.from_numpy(values)
            for name, values in columns.items()
        },
    }
    program = Path(sys.executable).with_name("endolake")
    command = partial(subprocess.check_output, [program, "eval", file, "--format=json", "--quiet"])
    expected = json.loads(command())["metrics"]
    rows = []
    for kind, data in inputs.items():
        assert endolake.evaluate(data).metrics == expected, kind
        pairs = [(seconds(command), seconds(partial(endolake.evaluate, data))) for _ in range(ROUNDS)]
        alone = statistics.median(alone for alone, _ in pairs)
        rows.append((kind, alone, statistics.median(called - alone for alone, called in pairs)))
    print_table(
        ["Input", "The command, s", "Python adds, s"],
        [[kind, f"{alone:.2f}", f"{added:.2f}"] for kind, alone, added in rows],
    )
    return all(added < MOST_SECONDS for *_, added in rows)


if __name__ == "__main__":
    megabytes = Path(sys.argv[1]).stat().st_size / 1e6
    print(f"The wheel has {megabytes:.1f} MB.")
    with tempfile.TemporaryDirectory() as folder:
        is_quick = main(Path(folder, "predictions.parquet"))
    sys.exit(0 if is_quick and megabytes < MOST_MEGABYTES else "a target is missed")
