"""Tells whether a capsule-endoscopy model is fit to ship.

Each function runs the `endolake` command of its name, and takes that command's flags as keywords:

    result = endolake.evaluate(predictions, labels, threshold=0.8, by="site")
    result.metrics["lesion_sensitivity"], result.intervals["lesion_sensitivity"]

Progress and warnings go to the logger `endolake`.
"""

from importlib.metadata import version

from ._accumulator import Accumulator
from ._commands import compare, evaluate, fit, ingest, inspect, leaderboard, ood, plan, run, sql, stress
from ._frames import Batch, frames
from ._program import Error
from ._results import Check, Comparison, Difference, Evaluation, Gate, Result, Rows, Run
from ._settings import (
    CompareSettings,
    EvaluateSettings,
    FitSettings,
    IngestSettings,
    InspectSettings,
    OodSettings,
    PlanSettings,
    RunSettings,
    SqlSettings,
    StressSettings,
)

__version__ = version("endolake")
__all__ = [
    "Accumulator",
    "Batch",
    "Check",
    "CompareSettings",
    "Comparison",
    "Difference",
    "Error",
    "EvaluateSettings",
    "Evaluation",
    "FitSettings",
    "Gate",
    "IngestSettings",
    "InspectSettings",
    "OodSettings",
    "PlanSettings",
    "Result",
    "Rows",
    "Run",
    "RunSettings",
    "SqlSettings",
    "StressSettings",
    "compare",
    "evaluate",
    "fit",
    "frames",
    "ingest",
    "inspect",
    "leaderboard",
    "ood",
    "plan",
    "run",
    "sql",
    "stress",
]
