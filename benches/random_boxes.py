"""Writes a synthetic detector's boxes and their truth. Usage: random_boxes.py FOLDER BOXES videos|stills"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

CLASSES = ["angiectasia", "polyp", "ulcer"]
BOXES_A_FRAME, FRAMES_A_VIDEO, SIDE = 10, 2000, 576
LESION_FRAMES, LESION_SHARE = 20, 0.2
SIDES = ["x", "y", "w", "h"]


def any_boxes(random: np.random.Generator, count: int) -> np.ndarray:
    return np.hstack([random.uniform(0, SIDE - 200, (count, 2)), random.uniform(30, 200, (count, 2))])


def table(images: np.ndarray, classes: np.ndarray, boxes: np.ndarray, **more: np.ndarray) -> pl.DataFrame:
    sides = dict(zip(SIDES, boxes.round(2).T, strict=True))
    return pl.DataFrame({"image_id": images + 1, "category_id": classes + 1} | sides | more)


def draw(frames: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each lesion frame has one true box, and three of its detections lie near that."""
    random = np.random.default_rng(0)
    stretches = frames // LESION_FRAMES
    is_lesion = np.repeat(random.random(stretches) < LESION_SHARE, LESION_FRAMES)
    classes = np.repeat(random.integers(len(CLASSES), size=stretches), LESION_FRAMES)
    true_boxes = any_boxes(random, frames)

    frame = np.repeat(np.arange(frames), BOXES_A_FRAME)
    is_near = is_lesion[frame] & (np.arange(len(frame)) % BOXES_A_FRAME < 3)
    near = np.maximum(true_boxes[frame] + random.normal(0, 8, (len(frame), 4)), 1)
    found = table(
        frame,
        np.where(is_near, classes[frame], random.integers(len(CLASSES), size=len(frame))),
        np.where(is_near[:, None], near, any_boxes(random, len(frame))),
        score=random.beta(np.where(is_near, 3, 1), np.where(is_near, 3, 12)).round(5),
    )
    return table(np.arange(frames), classes, true_boxes).filter(is_lesion), found


def as_coco(boxes: pl.DataFrame) -> pl.DataFrame:
    return boxes.with_columns(bbox=pl.concat_list(SIDES)).drop(SIDES)


def by_video(boxes: pl.DataFrame) -> pl.DataFrame:
    place = pl.col("image_id") - 1
    return boxes.with_columns(
        video_id=pl.format("video{}", place // FRAMES_A_VIDEO),
        frame_number=place % FRAMES_A_VIDEO,
        category=pl.col("category_id").replace_strict(dict(enumerate(CLASSES, 1)), default="normal"),
    ).drop("image_id", "category_id")


def main(folder: Path, frames: int, kind: str) -> None:
    truth, found = draw(frames)
    pattern = {"videos": "video{}_{}.jpg", "stills": "still-{}-{}-.jpg"}[kind]
    names = (pattern.format(*divmod(place, FRAMES_A_VIDEO)) for place in range(frames))
    annotations = as_coco(truth.with_columns(area=pl.col("w") * pl.col("h"), iscrowd=0)).with_row_index(
        "id", 1
    )
    document = {
        "images": [
            {"id": n, "file_name": name, "width": SIDE, "height": SIDE} for n, name in enumerate(names, 1)
        ],
        "annotations": annotations.to_dicts(),
        "categories": [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)],
    }
    (folder / "truth.json").write_text(json.dumps(document))
    as_coco(found).write_json(folder / "found.json")
    if kind == "videos":
        every_frame = pl.DataFrame({"image_id": np.arange(frames) + 1})
        by_video(every_frame.join(truth, "image_id", "left")).write_csv(folder / "truth.csv")
        by_video(found).write_parquet(folder / "found.parquet")


main(Path(sys.argv[1]), int(sys.argv[2]) // BOXES_A_FRAME, sys.argv[3])
