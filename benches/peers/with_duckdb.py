"""Prints the metrics of a Parquet file of predictions, from DuckDB."""

import json
import sys
from pathlib import Path

import duckdb

duckdb.read_parquet(sys.argv[1]).select("*, label <> 'Normal' AS y").create_view("predictions")
result = duckdb.sql(Path(__file__).with_name("metrics.sql").read_text())
print(json.dumps(dict(zip(result.columns, map(float, result.fetchall()[0]), strict=True))))
