"""Synthetic patients, on the real counts and lengths of the lesions in Galar's 80 videos."""

import gzip
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

FINDINGS = {
    *("active bleeding", "angiectasia", "blood", "erosion", "erythema"),
    *("hematin", "lymphangioectasis", "polyp", "ulcer"),
}
# Normal frames only dilute, so there are fewer of them. Each false event has room for a reader's context.
NORMAL_SHARE, SLOT, FALSE_FRAMES = 1 / 40, 14, 3


@dataclass(frozen=True)
class Patient:
    lengths: np.ndarray
    slots: int
    """Stretches of normal frames that could hold a false event."""
    found: np.ndarray
    false_events: int = 0
    blinking: float = 0.0
    """The share of a found lesion's frames that do not alert."""
    contrast: float = 0.0
    """How far the scores of its lesions stand above the others, whether or not they alert."""


def galar(truth: Path) -> list[Patient]:
    patients = []
    for video in json.loads(gzip.decompress(truth.read_bytes()))["videos"]:
        is_lesion = np.array([bool(FINDINGS & set(event["label"])) for event in video["events"]])
        frames = np.array([event["end"] - event["start"] + 1 for event in video["events"]])
        lesion = np.cumsum(is_lesion & ~np.r_[False, is_lesion[:-1]]) - 1
        lengths = np.bincount(lesion[is_lesion], frames[is_lesion]).astype(int)
        slots = int(frames[~is_lesion].sum() * NORMAL_SHARE / SLOT)
        patients.append(Patient(lengths, slots, np.ones(len(lengths), bool)))
    return patients


def rate(random: np.random.Generator, mean: float, correlation: float) -> float:
    """One patient's own share. `correlation` is that of two outcomes in one patient."""
    return random.beta(mean * (1 / correlation - 1), (1 - mean) * (1 / correlation - 1))


def burden(random: np.random.Generator, mean: float, variation: float) -> int:
    return random.poisson(random.gamma(1 / variation**2, mean * variation**2))


def shortened(patient: Patient) -> Patient:
    """For metrics that count lesions and events, whatever their length."""
    return replace(patient, lengths=np.minimum(patient.lengths, 2), slots=0)


def frames(random: np.random.Generator, patient: Patient, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's truth and score, with room for so many false events. A score alerts from a half."""
    slots = np.zeros((max(patient.slots, patient.false_events, room, 1), SLOT), bool)
    slots[: patient.false_events, SLOT - FALSE_FRAMES - 5 : SLOT - 5] = True
    truths, alerts = [np.zeros(slots.size, bool)], [slots.ravel()]
    gap = np.zeros(10 if patient.slots else 1, bool)
    for length, is_found in zip(patient.lengths, patient.found, strict=True):
        alert = is_found & (random.random(length) >= patient.blinking)
        alert[0] = is_found
        truths += [np.ones(length, bool), gap]
        alerts += [alert, gap]
    truth, alert = np.concatenate(truths), np.concatenate(alerts)
    within_half = 1 / (1 + np.exp(-random.normal(patient.contrast * truth)))
    return truth, ((alert + within_half.clip(0.001, 0.999)) / 2).astype(np.float32)


def table(videos: Sequence[tuple[np.ndarray, np.ndarray]]) -> pa.Table:
    lengths = [len(truth) for truth, _ in videos]
    names = pa.array([f"v{number:04}" for number in range(len(videos))])
    return pa.table(
        {
            "video_id": pa.DictionaryArray.from_arrays(
                np.repeat(np.arange(len(videos), dtype=np.int32), lengths), names
            ),
            "frame_number": np.concatenate([np.arange(length) for length in lengths]),
            "is_lesion": np.concatenate([truth for truth, _ in videos]),
            "p_lesion": np.concatenate([scores for _, scores in videos]),
        }
    )
