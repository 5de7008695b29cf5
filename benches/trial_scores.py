"""Writes synthetic sigmoids for 17 labels, and the labels as intervals.

Usage: python benches/trial_scores.py SCORES LABELS EXAMINATIONS MODEL
The labels do not depend on MODEL, a number that seeds the scores.
"""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from findings import LESIONS

FRAMES = 50_000
ORGANS = ["esophagus", "stomach", "small intestine", "colon"]
LANDMARKS = ["mouth", "z-line", "pylorus", "ileocecal valve"]


def intervals(random: np.random.Generator) -> list[tuple[str, int, int]]:
    """Each is a label, its first frame and the one after its last. The organs cover the video."""
    edges = [0, *sorted(random.choice(range(100, FRAMES - 100), 3, replace=False)), FRAMES]
    organs = list(zip(ORGANS, edges, edges[1:], strict=False))
    landmarks = [(label, start, start + 30) for label, start in zip(LANDMARKS, edges, strict=False)]
    starts = random.integers(0, FRAMES - 100, random.poisson(30))
    lesions = [
        (random.choice(LESIONS), start, min(start + random.geometric(1 / 60), FRAMES)) for start in starts
    ]
    return organs + landmarks + lesions


def scored(random: np.random.Generator, name: str, labelled: list[tuple[str, int, int]]) -> pa.Table:
    """Each label is scored with noise that drifts from frame to frame."""
    logits = {label: np.full(FRAMES, -5.5) for label in ORGANS + LANDMARKS + LESIONS}
    for label, start, end in labelled:
        logits[label][start:end] = 2.5
    columns = {"video_id": pa.repeat(name, FRAMES), "frame_number": np.arange(FRAMES)}
    for label, logit in logits.items():
        drift = np.convolve(random.normal(size=FRAMES + 8), np.ones(9) / 3, mode="valid")
        logit += random.normal(0, 0.5) + 1.2 * drift + random.normal(size=FRAMES)
        columns[label] = (1 / (1 + np.exp(-logit))).astype(np.float32)
    return pa.table(columns)


def main() -> None:
    scores, labels, examinations, model = sys.argv[1:]
    of_labels, of_scores = np.random.default_rng(0), np.random.default_rng([1, int(model)])
    videos = {f"exam{index}": intervals(of_labels) for index in range(int(examinations))}
    with open(labels, "w") as out:
        out.write("video_id,start_frame,end_frame,label\n")
        for video, labelled in videos.items():
            out.writelines(f"{video},{start},{end - 1},{label}\n" for label, start, end in labelled)
    schema = scored(np.random.default_rng(0), "", []).schema
    with pq.ParquetWriter(scores, schema, use_dictionary=["video_id"]) as writer:
        for video, labelled in videos.items():
            writer.write_table(scored(of_scores, video, labelled))


if __name__ == "__main__":
    main()
