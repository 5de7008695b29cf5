"""The columns that training code holds, as NumPy or Arrow arrays with the same values."""

import json
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Column: TypeAlias = Any
"""A list, an array, a tensor or a Series."""

BATCHES_OR_ROWS = "it is in pieces, which may be batches or rows; join them first, as with `torch.cat`"


def is_from(value: object, package: str, kind: str) -> bool:
    """Tells a type without importing its package."""
    names = ((base.__module__.split(".")[0], base.__name__) for base in type(value).__mro__)
    return (package, kind) in names


def is_single(value: Column) -> bool:
    return isinstance(value, str) or getattr(value, "ndim", 1) == 0 or not hasattr(value, "__len__")


def check_aligned(columns: Mapping[str, Column]) -> None:
    """Columns are joined by position, where pandas would join them by index."""
    indexes = [column.index for column in columns.values() if is_from(column, "pandas", "Series")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise TypeError("its Series have different indexes; align them with `pandas.DataFrame`")


def array(values: Column) -> NDArray[Any]:
    """Of type `object` where another would lose something: a missing value, or a list of labels."""
    if is_from(values, "torch", "Tensor"):
        values = values.detach().cpu()
        # NumPy has no bfloat16.
        return np.asarray(values.float() if values.is_floating_point() and values.itemsize < 4 else values)
    if isinstance(values, pa.Array | pa.ChunkedArray):
        values = (
            values.to_numpy(zero_copy_only=False) if pa.types.is_floating(values.type) else values.tolist()
        )
    elif isinstance(values, np.ma.MaskedArray):
        values = values.tolist()

    if not isinstance(values, list | tuple):
        whole = np.asarray(values)
        if not whole.dtype.hasobject or whole.ndim == 0:
            return whole
        values = whole.tolist()
    elif values and getattr(values[0], "ndim", 0) > 0:
        raise TypeError(BATCHES_OR_ROWS)
    if values and is_from(values[0], "torch", "Tensor"):
        values = [array(item)[()] for item in values]
    kinds = set(map(type, values))
    if kinds <= {str, np.str_} or all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
        return np.asarray(values)
    return np.fromiter(values, dtype=object, count=len(values))


def arrow_array(values: Column) -> pa.Array:
    """A matrix becomes a list for each row."""
    cells = array(values)
    if cells.ndim > 2:
        raise TypeError(f"a column has one value or one vector a row, and not the shape {cells.shape}")
    if cells.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(cells.ravel()), cells.shape[1])
    return pa.array(cells, from_pandas=True)


def plain_array(values: Column) -> NDArray[Any]:
    """An array that can be saved with no pickle. What it cannot hold is spelled as in a CSV file."""
    cells = array(values)
    if not cells.dtype.hasobject:
        return _narrowed(cells)
    if cells.ndim == 0:
        raise TypeError(f"a {type(values).__name__} is neither a column nor a value")
    typed = arrow_array(cells)
    if not pa.types.is_nested(typed.type):
        return np.asarray(typed.cast(pa.string()).fill_null("").tolist())
    lengths = typed.value_lengths()
    if pa.types.is_floating(typed.type.value_type) and not typed.null_count and len(lengths.unique()) == 1:
        return np.asarray(typed.flatten()).reshape(len(typed), -1)
    return np.asarray(["" if row is None else json.dumps(row, ensure_ascii=False) for row in typed.tolist()])


def _narrowed(cells: NDArray[Any]) -> NDArray[Any]:
    """NumPy spends four bytes on a letter. A million video names are handed over far sooner in one."""
    if cells.dtype.kind != "U" or cells.ndim != 1 or not cells.size:
        return cells
    letters = np.ascontiguousarray(cells).view(np.uint32)
    return letters.astype(np.uint8).view(f"S{cells.itemsize // 4}") if letters.max() < 128 else cells
