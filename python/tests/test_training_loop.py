"""The accumulator, flat figures and tags."""

import endolake
import numpy as np
import pandas as pd
import pytest
import torch

SCORES = [0.1, 0.2, 0.6, 0.9, 0.8, 0.1]
LABELS = [0, 0, 0, 1, 1, 0]


def counts(result):
    return [result.metrics[name] for name in ("tp", "fp", "fn", "tn")]


def test_batches_give_the_evaluation_of_the_whole():
    accumulator = endolake.Accumulator(threshold=0.85, min_segment=1)
    buffer, frames = torch.zeros(3), np.zeros(3, int)
    for video in "ab":
        for start in (0, 3):
            # A loop that fills the same memory again.
            buffer[:], frames[:] = torch.tensor(SCORES[start : start + 3]), range(start, start + 3)
            scores = buffer.detach().requires_grad_()
            accumulator.update(scores, LABELS[start : start + 3], video_id=video, frame_number=frames)
    whole = {
        "score": np.float32(SCORES * 2),
        "label": LABELS * 2,
        "video_id": ["a"] * 6 + ["b"] * 6,
        "frame_number": [*range(6)] * 2,
    }
    assert accumulator.compute().json == endolake.evaluate(whole, threshold=0.85, min_segment=1).json
    assert counts(accumulator.compute()) == [2, 0, 2, 8]
    assert counts(accumulator.compute(threshold=0.5)) == [4, 2, 0, 6]
    videos = pd.DataFrame({"video_id": ["a", "b"], "site": ["north", "south"]})
    flat = accumulator.compute(videos, by="site").flat()
    assert (flat["site/north/frames"], flat["site/south/frames"]) == (6, 6)

    accumulator.reset()
    with pytest.raises(ValueError, match="no batch"):
        accumulator.compute()
    accumulator.update(torch.tensor([[0.9], [0.8]], dtype=torch.bfloat16), torch.tensor([1, 0]))
    assert counts(accumulator.compute()) == [1, 0, 0, 1]


def test_vectors_and_lists_of_labels_are_copied():
    accumulator = endolake.Accumulator(classes=["Polyp", "Ulcer"], multi_label=True)
    labels = [["Polyp"], []]
    accumulator.update(torch.tensor([[0.9, 0.1], [0.1, 0.2]]), labels)
    labels[1].append("Ulcer")
    accumulator.update([], [])
    accumulator.update(np.array([[0.2, 0.1]]), [["Polyp", "Ulcer"]])
    assert counts(accumulator.compute()) == [1, 0, 1, 1]


def test_a_batch_that_does_not_fit_is_refused_and_not_kept():
    accumulator = endolake.Accumulator()
    accumulator.update([0.9, 0.1], [1, 0])
    with pytest.raises(ValueError, match="2 scores, and `label` has 1"):
        accumulator.update([0.9, 0.1], [1])
    with pytest.raises(ValueError, match="has `label`, `score`, `site`, and the first had `label`, `score`"):
        accumulator.update([0.9], [1], site="north")
    with pytest.raises(ValueError, match=r"`score` \(2 a row\)"):
        accumulator.update(np.array([[0.1, 0.9]]), [1])
    with pytest.raises(TypeError, match="as `scores` or `labels`"):
        accumulator.update([0.9], label=[1])
    assert counts(accumulator.compute()) == [1, 0, 0, 1]


def test_flat_has_only_floats():
    rows = pd.DataFrame(
        {"video_id": video, "frame_number": frame, "site": site}
        | {"Normal": 1 - score, "Polyp": score / 2, "Ulcer": score / 2}
        | {"label": ["Normal", "Polyp" if video < "e" else "Ulcer"][label]}
        for video, site in zip("abcdef", ["north"] * 4 + ["south", None], strict=True)
        for frame, (score, label) in enumerate(zip(SCORES, LABELS, strict=True))
    )
    result = endolake.evaluate(rows, by=["site", "finding"])
    flat = result.flat(prefix="val/")
    assert {type(value) for value in flat.values()} == {float}
    expected = {"fp": 6, "site/north/fp": 4, "no_site/fp": 1, "finding/Ulcer/lesions": 2, "auroc": 1}
    assert {name: flat["val/" + name] for name in expected} == expected
    assert (flat["val/auroc.low"], flat["val/auroc.high"]) == result.intervals["auroc"]
    undefined = {name for name, value in result.metrics.items() if value is None}
    assert undefined and not undefined & result.flat().keys()


def test_tags_come_back_as_text_and_are_stored():
    tags = {"epoch": torch.tensor(3), "commit": "007"}
    result = endolake.evaluate(SCORES, LABELS, name="run", tags=tags)
    assert result.tags == {"commit": "007", "epoch": "3"}
    assert endolake.sql("SELECT number FROM tags WHERE tag = 'epoch'").to_pylist() == [{"number": 3}]
    assert endolake.evaluate(SCORES, LABELS).tags == {}
