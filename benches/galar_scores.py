"""Writes synthetic scores for Galar's labels, alone and with the truth beside them.

Usage: python benches/galar_scores.py TRUTH SCORES JOINED
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def scored_video(random: np.random.Generator, video: dict, labels: list[str]) -> pa.Table:
    """Each label is scored with noise that drifts from frame to frame."""
    first, last = video["events"][0]["start"], video["events"][-1]["end"]
    frames = last - first + 1
    truths = {label: np.zeros(frames, bool) for label in labels}
    for event in video["events"]:
        for label in event["label"]:
            truths[label][event["start"] - first : event["end"] - first + 1] = True
    columns = {
        "video_id": pa.repeat(str(video["video_id"]), frames),
        "frame_number": np.arange(first, last + 1),
    }
    for label, truth in truths.items():
        drift = np.convolve(random.normal(size=frames + 8), np.ones(9) / 3, mode="valid")
        logit = np.where(truth, 2.5, -4.0) + random.normal(0, 0.5) + 1.2 * drift + random.normal(size=frames)
        columns |= {label: 1 / (1 + np.exp(-logit)), f"has {label}": truth}
    return pa.table(columns)


def main() -> None:
    truth, scores, joined = map(Path, sys.argv[1:])
    videos = json.loads(gzip.decompress(truth.read_bytes()))["videos"]
    labels = sorted({label for video in videos for event in video["events"] for label in event["label"]})
    random = np.random.default_rng(0)
    table = pa.concat_tables(scored_video(random, video, labels) for video in videos)
    pq.write_table(table, joined, compression="zstd")
    pq.write_table(table.select(["video_id", "frame_number", *labels]), scores, compression="zstd")


if __name__ == "__main__":
    main()
