"""A dataset's pixels, for a model that runs in Python."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._columns import Column, arrow_array
from ._data import Location
from ._program import Job


@dataclass(frozen=True)
class Batch:
    """Frames of one size, in their order in a video."""

    pixels: NDArray[np.uint8]
    """RGB, in the shape (frames, height, width, 3)."""
    keys: pa.Table
    """A row a frame: its video and number or its path, and its labels, patient, split and attributes."""

    def __len__(self) -> int:
        return len(self.pixels)

    def scored(self, scores: Column) -> pa.Table:
        """The keys, with a score or a vector of scores for each frame. `evaluate` takes a list of these."""
        if len(scores) != len(self):
            raise ValueError(f"the batch has {len(self)} frames, and there are {len(scores)} scores")
        has_one_output = getattr(scores, "shape", None) == (len(self), 1)
        return self.keys.append_column("score", arrow_array(scores[:, 0] if has_one_output else scores))


def frames(
    dataset: str,
    *,
    split: str | None = None,
    size: int | str | None = None,
    batch_size: int | None = None,
    stress: str | None = None,
    seed: int | None = None,
    quality: bool = False,
    lake: Location | None = None,
) -> Iterator[Batch]:
    """Yields the frames of a dataset in the lake, in order, at most `batch_size` (64) at a time.

    `size`, as 224 or "320x240", resizes them as for endolake's own networks. Without it, each has its own.
    `stress`, such as "defocus:2", corrupts them as `endolake.stress` does with the same `seed`.
    `quality` adds each picture's `brightness`, `sharpness` and `glare` to its keys.
    """
    if not isinstance(size, int | str | None):
        raise TypeError('`size` is a side such as 224, or a width and a height such as "320x240"')
    settings = dict(split=split, size=size, batch_size=batch_size, stress=stress, seed=seed, quality=quality)
    with Job("frames") as job:
        for rows in job.batches([dataset], dict(lake=lake, **settings)):
            shape = (len(rows), rows["height"][0].as_py(), rows["width"][0].as_py(), 3)
            _, _, values = rows["pixels"].buffers()
            # Copies: torch wants pixels that it may write to, and keys that are kept must not keep them.
            pixels = np.frombuffer(values, np.uint8, int(np.prod(shape))).reshape(shape).copy()
            yield Batch(pixels, pa.Table.from_struct_array(rows["keys"].take(np.arange(len(rows)))))
