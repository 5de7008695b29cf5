"""Gathers the batches of a training loop for one evaluation."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._columns import Column, array, check_aligned, is_single
from ._commands import evaluate
from ._data import Data
from ._flags import Unpack
from ._results import Evaluation
from ._settings import EvaluateSettings


class Accumulator:
    """Keeps a copy of each batch's scores, labels and keys, and evaluates them together.

    Its settings are those of `evaluate`. Call `update` for each batch, and `compute` and `reset` after each
    epoch.
    """

    def __init__(self, **settings: Unpack[EvaluateSettings]) -> None:
        self._settings = settings
        self._batches: list[dict[str, NDArray[Any]]] = []

    def update(self, scores: Column, labels: Column = None, **columns: Column) -> None:
        """Adds a batch: a score or a vector of scores a frame, and columns such as `video_id`.

        Each is a tensor on any device, an array or a list. A single value stands for every frame.
        """
        if taken := {"score", "label"} & columns.keys():
            raise TypeError(f"give `{taken.pop()}` as `scores` or `labels`")
        given = {"score": scores, **({} if labels is None else {"label": labels}), **columns}
        check_aligned(given)
        rows = 1 if is_single(scores) else len(scores)
        batch = {name: _copied(name, values, rows) for name, values in given.items()}
        if not rows:
            return
        if self._batches and _layout(batch) != _layout(self._batches[0]):
            raise ValueError(
                f"this batch has {_layout(batch)}, and the first had {_layout(self._batches[0])}"
            )
        self._batches.append(batch)

    def compute(self, labels: Data = None, **settings: Unpack[EvaluateSettings]) -> Evaluation:
        """Evaluates the batches so far, and keeps them. These settings replace the accumulator's.

        `labels` are as for `evaluate`, such as a dataset's name or a table of videos.
        """
        if not self._batches:
            raise ValueError("there is no batch to evaluate; call `update` first")
        joined = {name: np.concatenate([batch[name] for batch in self._batches]) for name in self._batches[0]}
        return evaluate(joined, labels, **(self._settings | settings))

    def reset(self) -> None:
        """Forgets the batches, and keeps the settings."""
        self._batches.clear()


def _copied(name: str, values: Column, rows: int) -> NDArray[Any]:
    # An array shares a CPU tensor's memory, which the loop may write to again.
    cells = copy.deepcopy(array(values))
    if cells.ndim == 0:
        return np.repeat(cells, rows)
    if len(cells) != rows:
        raise ValueError(f"the batch has {rows} scores, and `{name}` has {len(cells)} values")
    return cells


def _layout(batch: dict[str, NDArray[Any]]) -> str:
    """As in "`label`, `score` (3 a row)"."""
    widths = {name: "".join(f" ({size} a row)" for size in cells.shape[1:]) for name, cells in batch.items()}
    return ", ".join(f"`{name}`{width}" for name, width in sorted(widths.items()))
