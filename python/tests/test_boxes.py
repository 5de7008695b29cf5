"""A detector's output as it lies in memory. The boxes are synthetic."""

import endolake
import pandas as pd
import polars as pl
import pytest
import torch

LESION, ELSEWHERE = [10.0, 10.0, 50.0, 50.0], [100.0, 0.0, 140.0, 40.0]


def image(frame, boxes, **more):
    labels = torch.ones(len(boxes), dtype=torch.int64)
    return {
        "video_id": "v",
        "frame": frame,
        "boxes": torch.tensor(boxes).reshape(-1, 4),
        "labels": labels,
    } | more


TARGETS = [image(0, []), image(1, [LESION], area=torch.ones(1)), image(2, [LESION]), image(3, [])]
OUTPUTS = [
    image(0, [], scores=torch.empty(0)),
    image(1, [ELSEWHERE, LESION], scores=torch.tensor([0.9, 0.8])),
    image(2, [ELSEWHERE], scores=torch.tensor([0.7])),
    image(3, [ELSEWHERE], scores=torch.tensor([0.6])),
]
ROWS = {
    "video_id": ["v"] * 4,
    "frame": [1, 1, 2, 3],
    "xyxy": [ELSEWHERE, LESION, ELSEWHERE, ELSEWHERE],
    "confidence": [0.9, 0.8, 0.7, 0.6],
}


@pytest.mark.parametrize("predictions", [OUTPUTS, ROWS, pd.DataFrame(ROWS), pl.DataFrame(ROWS)])
def test_each_kind_gives_the_result_worked_out_by_hand(predictions):
    metrics = endolake.evaluate(predictions, TARGETS, min_iou=0.5).metrics
    assert [metrics[name] for name in ("tp", "fn", "fp", "tn", "misplaced_frames")] == [1, 1, 1, 1, 1]
    # The precision is 1/2 at the 51 recalls up to a half.
    assert metrics["box_ap"] == pytest.approx(25.5 / 101)


def test_boxes_and_scores_that_do_not_line_up_are_refused():
    with pytest.raises(TypeError, match="`scores` needs one value for each"):
        endolake.evaluate([image(1, [LESION], scores=torch.tensor([0.9, 0.8]))], TARGETS)
    with pytest.raises(TypeError, match=r"\(boxes, 4\)"):
        endolake.evaluate([{"path": "a.png", "boxes": torch.ones(2, 6), "scores": [0.1, 0.2]}], TARGETS)
