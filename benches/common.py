"""What the benchmarks share. It imports little, since a child's peak memory starts from its parent's."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# ONNX Runtime otherwise looks up its maker's telemetry host. It reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@dataclass
class Timed:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    printed: bytes

    def json(self) -> dict | list:
        return json.loads(self.printed)


def timed(*command: str | Path, status: int = 0) -> Timed:
    """Runs a whole process, which must exit with `status`. Its CPU time includes that of its children."""
    with tempfile.TemporaryFile() as messages:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages)
        printed = process.stdout.read()
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if os.waitstatus_to_exitcode(ending) != status:
            messages.seek(0)
            sys.exit(f"{command} failed:\n{messages.read().decode()}")
    return Timed(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(row)} |", flush=True)
