"""Hands tables and arrays to the program as files, which it reads as it would the user's own."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import safetensors.numpy

from ._boxes import are_images, table_of_boxes
from ._columns import BATCHES_OR_ROWS, array, arrow_array, check_aligned, is_from, is_single, plain_array
from ._program import Job

Location: TypeAlias = str | os.PathLike[str]
"""A path, or an `s3://` or `https://` address."""

Data: TypeAlias = Any
"""A location; a table of pandas, Polars or Arrow; a NumPy or torch array; or a dict of columns."""

# A longer list holds labels, and is not worth a look at each.
MOST_BESIDE_A_DATASET = 100


def files(job: Job, argument: str, data: Data, column: str) -> list[str]:
    """The files that hold predictions or labels. `column` is what a lone column of values stands for."""
    if data is None:
        return []
    parts = [data]
    if isinstance(data, list | tuple) and data:
        if all(isinstance(item, pa.Table) and item.schema.equals(data[0].schema) for item in data):
            parts = [pa.concat_tables(data)]
        elif all(_is_table(item) or _names_file(item, column) for item in data) or _has_dataset(data):
            parts = list(data)
    # A table with frames and no video is named by its file, so predictions and labels have to share names.
    stems = ["data"] if len(parts) == 1 else [f"data{index}" for index in range(len(parts))]
    return [_file(job, argument, stem, part, column) for stem, part in zip(stems, parts, strict=True)]


def table_file(job: Job, argument: str, data: Data, stem: str = "data") -> str:
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    path = job.new_file(argument, f"{stem}.parquet")
    with _blaming(argument):
        table = _table(data)
        texts = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
        pyarrow.parquet.write_table(
            table, path, compression="none", write_statistics=False, use_dictionary=texts
        )
    return str(path)


def head_file(job: Job, head: Data) -> str:
    """A last layer, from a location, a `torch.nn.Linear`, or a weight and a bias."""
    if isinstance(head, str | os.PathLike):
        return os.fspath(head)
    weight, bias = head if isinstance(head, tuple) else (head.weight, head.bias)
    tensors = {"fc.weight": weight} | ({} if bias is None else {"fc.bias": bias})
    path = job.new_file("head", "head.safetensors")
    safetensors.numpy.save_file({name: np.ascontiguousarray(array(at)) for name, at in tensors.items()}, path)
    return str(path)


@contextmanager
def _blaming(argument: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise TypeError(f"`{argument}` cannot be read: {error}") from None


def _file(job: Job, argument: str, stem: str, data: Data, column: str) -> str:
    is_of_rows = isinstance(data, list | tuple) and data and isinstance(data[0], Mapping)
    if isinstance(data, str | os.PathLike) or _is_table(data) or is_of_rows:
        return table_file(job, argument, data, stem)
    if hasattr(data, "to_frame"):
        # A Series keeps its index, which may hold the keys, or show that its rows are shuffled.
        return table_file(job, argument, data.to_frame(column), stem)
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}

    path = job.new_file(argument, stem + (".npz" if isinstance(data, Mapping) else ".npy"))
    with _blaming(argument):
        if isinstance(data, Mapping):
            check_aligned(data)
            columns: dict[str, Any] = {name: plain_array(values) for name, values in data.items()}
            np.savez(path, **columns)
        elif is_single(data):
            raise TypeError(f"it must be a path, a table or an array, and not {type(data).__name__}")
        else:
            np.save(path, plain_array(data))
    return str(path)


def _is_table(data: Data) -> bool:
    is_arrow = hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")
    return is_arrow or isinstance(data, pa.RecordBatchReader) or is_from(data, "pandas", "DataFrame")


def _names_file(item: Data, column: str) -> bool:
    """Among labels, a text may also be a class."""
    if isinstance(item, str):
        return column != "label" or "://" in item or os.path.isfile(item)
    return isinstance(item, os.PathLike)


def _has_dataset(items: Sequence[Data]) -> bool:
    """Beside a table or its file, a text that names no file is a dataset, and not a class."""
    if len(items) > MOST_BESIDE_A_DATASET:
        return False
    others = [
        item for item in items if not isinstance(item, str) or ("." in item and _names_file(item, "label"))
    ]
    return 0 < len(others) == len(items) - 1 and all(
        _is_table(item) or _names_file(item, "label") for item in others
    )


def _table(data: Data) -> pa.Table:
    if is_from(data, "pandas", "DataFrame"):
        return pa.Table.from_pandas(data)
    if is_from(data, "polars", "DataFrame"):
        return data.to_arrow()
    if isinstance(data, list | tuple):
        return table_of_boxes(data) if are_images(data) else _table_of_rows(data)
    if not isinstance(data, Mapping):
        return pa.table(data)
    check_aligned(data)
    columns = {name: arrow_array(values) for name, values in data.items() if not is_single(values)}
    rows = max(map(len, columns.values()), default=1)
    singles = {name: pa.repeat(array(data[name]).item(), rows) for name in data if name not in columns}
    return pa.table(columns | singles)


def _table_of_rows(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    if not all(any(map(is_single, row.values())) for row in rows):
        raise TypeError(BATCHES_OR_ROWS)
    plain = [
        {name: array(cell)[()] if hasattr(cell, "detach") else cell for name, cell in row.items()}
        for row in rows
    ]
    return pa.Table.from_struct_array(pa.array(plain, from_pandas=True))
