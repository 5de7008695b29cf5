"""Writes seeded random boxes into the current folder, and prints what pycocotools makes of each case."""

import contextlib
import json
import random
import sys
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

CLASSES = {1: "polyp", 4: "ulcer", 5: "blood", 9: "unseen"}
THRESHOLD, MIN_IOU = 0.5, 0.2
Rows = list[dict]


def any_box(draw: random.Random) -> list[float]:
    """Whole numbers give overlaps that tie, and that fall exactly on a level."""
    return [draw.randrange(0, 60, 2), draw.randrange(0, 40, 2), *(draw.randrange(4, 40, 4) for _ in range(2))]


def boxes_of(draw: random.Random, image: int, is_crowded: bool) -> tuple[Rows, Rows]:
    places = {(draw.choice([1, 4, 5]), *any_box(draw)) for _ in range(draw.choice([0, 0, 1, 2, 6]))}
    places |= {(1, *any_box(draw)) for _ in range(30 if is_crowded else 0)}
    truths = [
        {"image_id": image, "category_id": category, "bbox": box, "iscrowd": int(draw.random() < 0.1)}
        for category, *box in sorted(places)
    ]
    found = [
        (truth["category_id"], [side + draw.choice([0, 0, 0, 1, 2, -2]) for side in truth["bbox"]])
        for truth in truths
        for _ in range(draw.choice([0, 1, 1, 3]))
    ]
    found += [(draw.choice(list(CLASSES)), any_box(draw)) for _ in range(draw.randrange(3))]
    found += [(1, any_box(draw)) for _ in range(130 if is_crowded else 0)]
    draw.shuffle(found)
    return truths, [
        {"image_id": image, "category_id": category, "bbox": box, "score": draw.randrange(1, 20) / 20}
        for category, box in found
    ]


def judged(truth: COCO, results: COCO, **parameters: object) -> COCOeval:
    judge = COCOeval(truth, results, "bbox")
    vars(judge.params).update(areaRng=[[0, 1e10]], areaRngLbl=["all"], **parameters)
    judge.evaluate()
    judge.accumulate()
    return judge


def expected(truth: COCO, results: COCO, categories: list[int]) -> dict[str, float]:
    precision = judged(truth, results, catIds=categories, maxDets=[100]).eval["precision"]
    levels = {"box_ap": precision, "box_ap_50": precision[0], "box_ap_75": precision[5]}
    images = judged(truth, results, catIds=categories, maxDets=[10**6], iouThrs=np.array([MIN_IOU])).evalImgs
    right = alerting = true = 0
    for image in filter(None, images):
        alerts = (np.array(image["dtScores"]) >= THRESHOLD) & ~image["dtIgnore"][0].astype(bool)
        right += np.sum(alerts & (image["dtMatches"][0] > 0))
        alerting += np.sum(alerts)
        true += np.sum(image["gtIgnore"] == 0)
    return {name: values[values > -1].mean() for name, values in levels.items()} | {
        "box_recall": right / true,
        "box_precision": right / alerting,
        "false_boxes_per_frame": (alerting - right) / len(truth.imgs),
    }


def case(seed: int) -> dict:
    """The images of odd seeds are the frames of videos, and their ids follow neither names nor numbers."""
    draw = random.Random(seed)
    ids = draw.sample(range(1, 1000), 60)
    names = [
        f"clip{n // 10}_{n % 10}.jpg" if seed % 2 else f"{chr(97 + n // 10) * (1 + n % 10)}.jpg"
        for n in range(60)
    ]
    boxes = [boxes_of(draw, image, place < 2) for place, image in enumerate(ids)]
    truths, found = ([row for sides in boxes for row in sides[side]] for side in (0, 1))
    document = {
        "images": [{"id": image, "file_name": name} for image, name in zip(ids, names, strict=True)],
        "annotations": [
            row | {"id": n + 1, "area": row["bbox"][2] * row["bbox"][3]} for n, row in enumerate(truths)
        ],
        "categories": [{"id": number, "name": name} for number, name in CLASSES.items()],
    }
    draw.shuffle(found)
    Path(f"truth{seed}.json").write_text(json.dumps(document))
    Path(f"found{seed}.json").write_text(json.dumps(found))
    truth = COCO(f"truth{seed}.json")
    results = truth.loadRes(f"found{seed}.json")
    by_class = {CLASSES[number]: expected(truth, results, [number]) for number in (1, 4, 5)}
    return {"": expected(truth, results, list(CLASSES))} | by_class


with contextlib.redirect_stdout(sys.stderr):
    cases = [case(seed) for seed in range(8)]
print(json.dumps(cases))
