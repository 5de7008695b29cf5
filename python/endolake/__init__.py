"""Tells whether a capsule-endoscopy model is fit to ship.

Each function runs the `endolake` command of its name, and takes that command's flags as keywords:

    result = endolake.evaluate(predictions, labels, threshold=0.8, by="site")
    result.metrics["lesion_sensitivity"], result.intervals["lesion_sensitivity"]

Progress and warnings go to the logger `endolake`.
"""

from importlib.metadata import version

from ._commands import compare, evaluate, fit, ingest, inspect, leaderboard, ood, run, sql
from ._frames import Batch, frames
from ._program import Error
from ._results import Check, Comparison, Difference, Evaluation, Gate, Result, Rows, Run

__version__ = version("endolake")
__all__ = [
    "Batch",
    "Check",
    "Comparison",
    "Difference",
    "Error",
    "Evaluation",
    "Gate",
    "Result",
    "Rows",
    "Run",
    "compare",
    "evaluate",
    "fit",
    "frames",
    "ingest",
    "inspect",
    "leaderboard",
    "ood",
    "run",
    "sql",
]
