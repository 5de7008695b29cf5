"""Checks that DuckDB and Polars find in a lake's files the rows that `endolake sql` printed."""

import json
from datetime import datetime
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa


def canonical(value: object, kind: pa.DataType) -> object:
    if value is None:
        return None
    if pa.types.is_map(kind):
        return sorted(dict(value).items())
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return [canonical(item, kind.value_type) for item in value]
    if pa.types.is_float32(kind):
        return float(np.float32(value))
    if pa.types.is_timestamp(kind):
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).timestamp()
    return value


def in_order(rows: list[dict], schema: pa.Schema) -> list[str]:
    return sorted(repr([canonical(row[field.name], field.type) for field in schema]) for row in rows)


database = duckdb.connect()
database.execute(Path("views.sql").read_text())
files = json.loads(Path("files.json").read_text())
for path in Path("rows").iterdir():
    ours = json.loads(path.read_text())
    theirs = pa.table(database.sql(f"SELECT * FROM {path.stem}"))
    assert ours and list(ours[0]) == theirs.column_names, path.stem
    assert in_order(ours, theirs.schema) == in_order(theirs.to_pylist(), theirs.schema), path.stem
    frame = pl.read_parquet([file["path"] for file in files if file["table"] == path.stem])
    stored = pa.schema(
        [theirs.schema.field(name) for name in frame.columns if "map" not in str(theirs[name].type)]
    )
    assert in_order(ours, stored) == in_order(frame.to_dicts(), stored), path.stem
    print(path.stem, len(ours))
