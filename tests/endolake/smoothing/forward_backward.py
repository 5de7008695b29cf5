"""Fits on validation.csv and prints the smoothed p_lesion of test.csv, in logarithms as textbooks give it."""

import json
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import softmax

CLASSES = ["Normal", "Polyp", "Ulcer"]
POWERS = [0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5, 0.7, 0.9]
KIND = sys.argv[1]

# From rows to each state's scores and the true states; and those with their video.
Problem = Callable[[pd.DataFrame], tuple[np.ndarray, np.ndarray]]
Stretch = tuple[str, np.ndarray, np.ndarray]


def stretches(file: str, problem: Problem) -> list[Stretch]:
    table = pd.read_csv(file)
    parts = table.groupby(["video", (table.frame.diff() != 1).cumsum()])
    return [(video, *problem(rows)) for (video, _), rows in parts]


def log_shares(counts: np.ndarray) -> np.ndarray:
    return np.log((counts + 1) / (counts + 1).sum(-1, keepdims=True))


def posterior(training: list[Stretch], scores: np.ndarray, power: float) -> np.ndarray:
    one_hot = np.eye(scores.shape[1])
    truth = np.concatenate([one_hot[states] for _, _, states in training])
    seen = np.concatenate([scores for _, scores, _ in training])
    steps = log_shares(sum(one_hot[states[:-1]].T @ one_hot[states[1:]] for _, _, states in training))
    if KIND == "Hard":
        evidence = power * scores @ log_shares(truth.T @ seen).T
    else:
        evidence = power * (np.log(scores) - log_shares(seen.sum(0)))
    forward, backward = [log_shares(truth.sum(0)) + evidence[0]], [np.zeros(len(steps))]
    for now, mirrored in zip(evidence[1:], evidence[:0:-1], strict=True):
        forward.append(np.logaddexp.reduce(forward[-1][:, None] + steps, 0) + now)
        backward.append(np.logaddexp.reduce(steps + mirrored + backward[-1], 1))
    return softmax(np.array(forward) + backward[::-1], 1)


def smoothed(problem: Problem) -> np.ndarray:
    training = stretches("validation.csv", problem)

    def brier(power: float) -> float:
        error = 0.0
        for video, scores, states in training:
            others = [other for other in training if other[0] != video]
            error += ((posterior(others, scores, power) - np.eye(scores.shape[1])[states]) ** 2).sum()
        return error

    power = min(POWERS, key=brier)
    return np.concatenate(
        [posterior(training, scores, power) for _, scores, _ in stretches("test.csv", problem)]
    )


def off_and_on(scores: pd.Series, truth: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    return np.c_[1 - scores, scores], truth.to_numpy(int)


def indices(names: pd.Series) -> np.ndarray:
    return np.array([CLASSES.index(name) for name in names])


def classes(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    scores = np.eye(3)[indices(rows.prediction)] if KIND == "Hard" else rows[CLASSES].to_numpy()
    return scores, indices(rows.label)


if KIND == "One":
    lesion = smoothed(lambda rows: off_and_on(rows.score, rows.label != "Normal"))[:, 1]
elif KIND == "Sigmoids":
    each = [
        smoothed(lambda rows, name=name: off_and_on(rows[name], rows.label == name)) for name in CLASSES[1:]
    ]
    lesion = np.maximum(*each)[:, 1]
else:
    lesion = smoothed(classes)[:, 1:].sum(1)
print(json.dumps(lesion.tolist()))
