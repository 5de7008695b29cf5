"""Boxes as torchvision, torchmetrics and transformers hold them: a dict for each image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ._columns import Column, array, is_single

Image = Mapping[str, Any]
CORNERS = ["x1", "y1", "x2", "y2"]


def are_images(rows: Sequence[Image]) -> bool:
    return all("boxes" in row for row in rows)


def table_of_boxes(images: Sequence[Image]) -> pa.Table:
    """A row for each box. An image with no box keeps one row, which says that it was seen."""
    corners = [_of_each_box(image["boxes"]).astype(np.float64) for image in images]
    if any(own.size and (own.ndim != 2 or own.shape[1] != 4) for own in corners):
        raise TypeError("`boxes` has the left, top, right and bottom of each box, in the shape (boxes, 4)")
    counts = np.array([len(own) for own in corners])
    rows = np.maximum(counts, 1)
    has_box = np.repeat(counts > 0, rows)
    places = pa.array(np.cumsum(has_box) - 1, mask=~has_box)

    def of_boxes(key: str) -> pa.Array:
        cells = [_of_each_box(image[key]) if key in image else np.empty(0) for image in images]
        if [len(own) for own in cells] != counts.tolist():
            raise TypeError(f"`{key}` needs one value for each of an image's `boxes`")
        return pa.array(np.concatenate([own for own in cells if own.size] or [np.empty(0)])).take(places)

    sides = np.concatenate([own.reshape(-1, 4) for own in corners]).T
    columns = {name: pa.array(side).take(places) for name, side in zip(CORNERS, sides, strict=True)}
    keys = dict.fromkeys(key for image in images for key in image)
    of_images = pa.array(np.repeat(np.arange(len(images)), rows))
    for key in keys:
        if key == "labels":
            columns["class"] = of_boxes(key).cast(pa.string()).fill_null("normal")
        elif key in ("scores", "iscrowd"):
            columns[key] = of_boxes(key)
        elif key == "image_id" or all(is_single(image.get(key)) for image in images):
            # torchvision's datasets wrap an image's id in a tensor of one value.
            columns[key] = pa.array([array(image.get(key)).item() for image in images]).take(of_images)
    return pa.table(columns)


def _of_each_box(values: Column) -> np.ndarray[Any, Any]:
    return np.asarray(values) if isinstance(values, list | tuple) else array(values)
