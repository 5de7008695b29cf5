//! The lake's tables as DuckDB views over the same Parquet files.

use std::fmt::Write;

use anyhow::Result;
use endolake_io::text::sql_string;

use super::Lake;

impl Lake {
    /// A script with one view for each table that has rows.
    pub fn duckdb_views(&self) -> Result<String> {
        let mut script = String::new();
        for (table, files) in self.current_files()? {
            let selects: Vec<String> = files
                .chunk_by(|(a, _), (b, _)| (&a.name, &a.artifact) == (&b.name, &b.artifact))
                .map(|files| {
                    let pointer = &files[0].0;
                    let names = table
                        .named_by
                        .iter()
                        .map(|column| format!("{} AS \"{column}\", ", sql_string(pointer.column(column))));
                    let paths: Vec<_> =
                        files.iter().map(|(_, file)| sql_string(&self.address(file))).collect();
                    format!(
                        "  SELECT {}* FROM read_parquet([{}], hive_partitioning = false, union_by_name = true)",
                        names.collect::<String>(),
                        paths.join(", ")
                    )
                })
                .collect();
            if !selects.is_empty() {
                writeln!(
                    script,
                    "CREATE OR REPLACE VIEW \"{}\" AS\n{};",
                    table.name,
                    selects.join("\n  UNION ALL BY NAME\n")
                )?;
            }
        }
        Ok(script)
    }
}
