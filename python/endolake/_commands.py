"""A function for each command."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import TypeVar

import pyarrow as pa

from ._data import Data, Location, files, head_file, table_file
from ._flags import Setting, Unpack
from ._program import Job
from ._results import Comparison, Evaluation, Result, Rows, Run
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

Kind = TypeVar("Kind", bound=Result)


def evaluate(
    predictions: Data = None, labels: Data = None, **settings: Unpack[EvaluateSettings]
) -> Evaluation:
    """Measures a model's predictions, as `endolake eval` does.

    Each of `predictions` and `labels` is a path, a table of pandas, Polars or Arrow, a NumPy or torch
    array, or a dict of columns. `labels` is not needed when the predictions hold them. It may also be the
    name of a dataset in the `lake`, or a list that has a table with one row a video. Lesions and false
    events need the columns `video_id` and `frame_number`.

    Common settings: `threshold`, `classes`, `lesion`, `multi_label`, `by`, `gates`, `accept`, `fit`
    and `report`.
    With a `name`, the evaluation is stored in the `lake`, with its `tags`, for `compare` and `sql`.
    """
    return _on_predictions(Evaluation, "eval", predictions, labels, settings)


def inspect(predictions: Data = None, labels: Data = None, **settings: Unpack[InspectSettings]) -> Result:
    """Shows how `evaluate` would read the same data, and judges nothing."""
    return _on_predictions(Result, "inspect", predictions, labels, settings)


def fit(predictions: Data = None, labels: Data = None, **settings: Unpack[FitSettings]) -> Result:
    """Learns a threshold, an alert rule, a temperature or smoothing from validation videos.

    It takes data as `evaluate` does, and a `name` for `evaluate(..., fit=name)`. The goals are `threshold`,
    such as `"lesion_sensitivity.low>=0.9"`, or `rule`; and `smooth` and `temperature`. The result's `json`
    has what was chosen.
    """
    return _on_predictions(Result, "fit", predictions, labels, settings)


def compare(baseline: str, candidate: str, **settings: Unpack[CompareSettings]) -> Comparison:
    """Tells whether a candidate is worse than a baseline. Both are names of stored evaluations.

    Common settings: `gates`, `accept`, `labels_of`, `by`, `report` and `lake`.
    """
    if "rank_by" in settings:
        raise TypeError("`rank_by` is for `leaderboard`")
    with Job("compare") as job:
        return _result(Comparison, job, _names([baseline, candidate]), settings)


def leaderboard(*names: str, rank_by: str, **settings: Unpack[CompareSettings]) -> Rows:
    """Ranks stored evaluations by a metric, on the frames that all of them have."""
    with Job("compare") as job:
        return _result(Rows, job, _names(names), {"rank_by": rank_by, **settings})


def plan(pilot: str, **settings: Unpack[PlanSettings]) -> Result:
    """Tells how many patients a study needs to pass its `gates`, from a stored evaluation like it.

    The result's `json` has `patients_needed`, and the chance of passing at each of `sizes`.
    """
    with Job("plan") as job:
        return _result(Result, job, _names([pilot]), settings)


def stress(dataset: str, model: str, **settings: Unpack[StressSettings]) -> Evaluation:
    """Scores a dataset of the lake again under synthetic corruptions, with a model of the lake.

    Common settings: `corruptions`, `sample`, `gates` and `report`. The result's `stress` has the figures.
    """
    with Job("stress") as job:
        return _result(Evaluation, job, [], {"dataset": dataset, "model": model, **settings})


def ood(features: Data, head: Data = None, **settings: Unpack[OodSettings]) -> Rows:
    """Benchmarks out-of-distribution detectors on any model's features.

    `features` has a row an image, and the columns `split`, `ood_set`, `label`, `features` and `logits`.
    `head` is the last layer, which ViM needs: a `torch.nn.Linear`, `(weight, bias)`, or a safetensors file.
    The settings are `detectors` and `set`.
    """
    with Job("ood") as job:
        file = None if head is None else head_file(job, head)
        return _result(Rows, job, [table_file(job, "features", features)], {"head": file, **settings})


def run(pipeline: Location = "pipeline.toml", **settings: Unpack[RunSettings]) -> Run:
    """Runs the stages of a pipeline file that are out of date. `set={key: value}` changes its keys."""
    with Job("run") as job:
        return _result(Run, job, [os.fspath(pipeline)], settings)


def ingest(*sources: Data, name: str, **settings: Unpack[IngestSettings]) -> Result:
    """Stores a dataset from videos, images or archives, and from labels in a file or a table."""
    with Job("ingest") as job:
        paths = [table_file(job, f"sources[{index}]", source) for index, source in enumerate(sources)]
        return _result(Result, job, paths, {"name": name, **settings})


def sql(
    query: str,
    lake: Location | None = None,
    *,
    parameters: Mapping[str, Setting] | None = None,
    tables: Mapping[str, Data] | None = None,
    **settings: Unpack[SqlSettings],
) -> pa.Table:
    """Runs a read-only query. `parameters` gives each `$name` its text, and `tables` adds your own."""
    with Job("sql") as job:
        file = job.new_file("query", "query.sql")
        file.write_text(query, encoding="utf-8")
        own = {name: table_file(job, name, table) for name, table in (tables or {}).items()}
        return job.table(
            [], dict(file=file, arrow=True, lake=lake, parameters=parameters, tables=own, **settings)
        )


def _on_predictions(
    kind: type[Kind], command: str, predictions: Data, labels: Data, settings: Mapping[str, Setting]
) -> Kind:
    with Job(command) as job:
        settings = {**settings, "labels": files(job, "labels", labels, "label")}
        return _result(kind, job, files(job, "predictions", predictions, "score"), settings)


def _names(names: Iterable[str]) -> list[str]:
    if not all(isinstance(name, str) for name in names):
        raise TypeError("evaluations are compared by name: store each with `evaluate(..., name=...)`")
    return list(names)


def _result(kind: type[Kind], job: Job, arguments: list[str], settings: Mapping[str, Setting]) -> Kind:
    if "format" in settings:
        raise TypeError("there is no `format`: a result has `json`, and prints as the screen")
    printed = job.text(arguments, dict(format="json", also=["table", "markdown"], **settings))
    text, screen, markdown = printed.split("\f\n")
    found = json.loads(text)
    # `fit` prints its one row as a list.
    found = found[0] if isinstance(found, list) else found
    # The log adds each check's code to its text, and leaves out those that were accepted.
    warnings = [job.in_own_words(text) for text in found["warnings"]] if "gates" in found else job.warnings
    return kind(found, found.get("passed", True), warnings, job.in_own_words(screen.strip("\n")), markdown)
