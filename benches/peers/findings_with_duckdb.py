"""Prints the point values of each finding, from DuckDB. The file has a score and a truth for each."""

import json
import sys
from pathlib import Path

import duckdb

frames = duckdb.read_parquet(sys.argv[1])
queries = [Path(__file__).with_name(name).read_text() for name in ("metrics.sql", "events.sql")]
findings: dict[str, dict[str, float]] = {}
for name in (column.removeprefix("has ") for column in frames.columns if column.startswith("has ")):
    frames.select(f'video_id, frame_number, "{name}" AS p_lesion, "has {name}" AS y').create_view(
        "predictions"
    )
    findings[name] = {}
    for result in map(duckdb.sql, queries):
        row = zip(result.columns, result.fetchall()[0], strict=True)
        findings[name] |= {metric: float(value) for metric, value in row if value is not None}
print(json.dumps(findings))
