"""Each kind of input gives what the command line gives for the same rows in a CSV file."""

from pathlib import Path

import endolake
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score

KEYS = ["video_id", "frame_number"]
FAST = {"bootstrap": 0}


@pytest.fixture
def rows():
    """Six synthetic videos. The scores are multiples of 1/128, which every type of float holds exactly."""
    random = np.random.default_rng(0)
    frame = np.tile(np.arange(80), 6)
    label = (frame >= 40).astype(int)
    score = (random.integers(0, 80, 480) + 48 * label) / 128
    rows = pd.DataFrame(
        {"video_id": np.repeat(list("abcdef"), 80), "frame_number": frame, "label": label, "score": score}
    )
    rows.to_csv("rows.csv", index=False)
    return rows


def of_scored(metrics):
    """Nothing is left out, which is known only where the labels come apart."""
    assert {value for name, value in metrics.items() if name.startswith("unscored_")} in ({0}, {None})
    return {name: value for name, value in metrics.items() if not name.startswith("unscored_")}


def tensors(rows, dtype):
    score = torch.tensor(rows.score.to_list(), dtype=dtype, requires_grad=True)
    return {
        "videos": list(rows.video_id),
        "frames": torch.tensor(rows.frame_number),
        "labels": rows.label,
        "probs": score,
    }


KINDS = {
    "path": lambda rows: [Path("rows.csv")],
    "pandas": lambda rows: [rows],
    "pandas, shuffled": lambda rows: [rows.sample(frac=1, random_state=0)],
    "pandas, categories": lambda rows: [
        rows.astype({"video_id": "category", "label": "category", "frame_number": "Int64"})
    ],
    "series": lambda rows: [rows.set_index(KEYS).score, rows.set_index(KEYS).label[::-1]],
    "polars": lambda rows: [pl.from_pandas(rows).with_columns(pl.col("video_id").cast(pl.Categorical))],
    "arrow": lambda rows: [pa.table(rows)],
    "arrow reader": lambda rows: [pa.table(rows).to_reader()],
    "arrow pieces": lambda rows: [[pa.table(rows)[:7], pa.table(rows)[7:]]],
    "a table a video": lambda rows: [[video for _, video in rows.groupby("video_id")]],
    "labels apart": lambda rows: [
        pl.from_pandas(rows.drop(columns="label")),
        rows.drop(columns="score")[::-1],
    ],
    "records": lambda rows: [rows.to_dict("records")],
    "lists": lambda rows: [rows.to_dict("list")],
    "numpy": lambda rows: [{name: column.to_numpy() for name, column in rows.items()}],
    "a missing attribute": lambda rows: [tensors(rows, torch.float32) | {"site": [None] + ["a"] * 479}],
    "records of tensors": lambda rows: [
        [row | {"score": torch.tensor(row["score"])} for row in rows.to_dict("records")]
    ],
    "record array": lambda rows: [rows.to_records()],
    "torch": lambda rows: [tensors(rows, torch.float32)],
    "bfloat16": lambda rows: [tensors(rows, torch.bfloat16)],
    "an array with keyed labels": lambda rows: [rows.score.to_numpy(), rows.drop(columns="score")],
}


@pytest.mark.parametrize("kind", KINDS)
def test_videos(kind, rows, command):
    expected = command("eval", "rows.csv", "--bootstrap=50")
    result = endolake.evaluate(*KINDS[kind](rows), bootstrap=50)
    assert of_scored(result.metrics) == of_scored(expected["metrics"])
    assert result.intervals == {name: tuple(ends) for name, ends in expected["intervals"].items()}
    assert (result.metrics["lesions"], len(result.intervals) > 10) == (6, True)
    assert result.metrics["auroc"] == pytest.approx(roc_auc_score(rows.label, rows.score), abs=1e-12)


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list, pd.Series, pl.Series, pa.array])
def test_bare_columns_are_stills(kind, rows, command):
    rows[["label", "score"]].to_csv("stills.csv", index=False)
    result = endolake.evaluate(kind(rows.score.to_list()), kind(rows.label.to_list()), **FAST)
    assert of_scored(result.metrics) == of_scored(command("eval", "stills.csv", "--bootstrap=0")["metrics"])


@pytest.mark.parametrize("kind", [np.array, torch.tensor, list])
def test_a_matrix_has_a_score_for_each_class(kind):
    scores = [[0.75, 0.125, 0.125], [0.25, 0.5, 0.25], [0.25, 0.5, 0.25], [0.0, 0.25, 0.75]]
    labels = ["Normal", "Polyp", "Ulcer", "Ulcer"]
    result = endolake.evaluate(kind(scores), labels, classes=np.array(["Normal", "Polyp", "Ulcer"]), **FAST)
    assert result.metrics["multiclass_accuracy"] == 0.75


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_several_labels_a_frame(kind):
    columns = {
        "video_id": "a",
        "frame_number": range(4),
        "labels": [[], ["polyp", "ulcer"], ["ulcer"], None],
        "probs": torch.tensor([[0.1, 0.1], [0.9, 0.4], [0.1, 0.2], [0.9, 0.9]]),
    }
    result = endolake.evaluate(
        columns, classes=["polyp", "ulcer"], multi_label=True, thresholds=kind({"ulcer": 0.3}), **FAST
    )
    recalls = result.groups.select(["group_value", "recall"]).to_pydict()
    assert recalls == {"group_value": ["polyp", "ulcer"], "recall": [1.0, 0.5]}


@pytest.mark.parametrize(
    "labels",
    [
        ["Normal", None, "Polyp"],
        ["Normal", float("nan"), "Polyp"],
        [0, np.nan, 1],
        np.ma.masked_equal([0, 7, 1], 7),
    ],
)
def test_a_missing_label_is_no_class(labels):
    metrics = endolake.evaluate({"score": [0.1, 0.2, 0.9], "label": labels}, **FAST).metrics
    assert (metrics["frames"], metrics["recall"]) == (2, 1.0)


def test_tables_with_frames_and_no_video_are_one_video():
    scores, labels = (
        pd.DataFrame({"frame": [1, 2], "score": [0.1, 0.9]}),
        pd.DataFrame({"frame": [2, 1], "label": [1, 0]}),
    )
    metrics = endolake.evaluate(scores, labels, **FAST).metrics
    assert (metrics["videos"], metrics["auroc"]) == (1, 1.0)


def test_what_could_be_misread_is_refused(rows):
    with pytest.raises(endolake.Error, match="index does not count"):
        endolake.evaluate(rows.score[::-1], rows.label)
    named = rows.rename_axis("id")
    with pytest.raises(endolake.Error, match="`id` shows that they are in different orders"):
        endolake.evaluate(named.score.sort_values(), named.label)
    with pytest.raises(TypeError, match="different indexes"):
        endolake.evaluate({"score": rows.score.sort_values(), "label": rows.label})
    with pytest.raises(endolake.Error, match="changed places"):
        endolake.evaluate(rows.label, rows.score)
    halves = [torch.tensor([0.1, 0.9]), torch.tensor([0.2, 0.8])]
    for batches in (
        halves,
        {"score": halves},
        [{"score": half.tolist(), "label": [0, 1]} for half in halves],
    ):
        with pytest.raises(TypeError, match="batches or rows"):
            endolake.evaluate(batches, [0, 1])
    with pytest.raises(TypeError, match="not float"):
        endolake.evaluate(0.5)
    with pytest.raises(TypeError, match="`predictions` cannot be read"):
        endolake.evaluate({"score": [0.1, 0.2], "label": ["Normal", 1]})


@pytest.mark.parametrize(
    "classes", [["Normal", "Polyp, flat"], {"Normal": 1, "Polyp": 0}, {"Normal", "Polyp"}]
)
def test_classes_with_no_certain_order_are_refused(classes, rows):
    with pytest.raises(TypeError, match="`classes` cannot be used"):
        endolake.evaluate(rows, classes=classes)
