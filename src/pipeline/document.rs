//! A pipeline file as TOML, with `--set` applied.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use endolake_io::Location;
use endolake_io::encoding::into_text;
use toml::{Table, Value};

const LARGEST_FILE: u64 = 1 << 20;

pub fn read(file: &Location) -> Result<Table> {
    let mut bytes = Vec::new();
    file.open()?.reader.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "it is larger than the limit of 1 MiB for a pipeline file");
    parse(&into_text(bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}

fn parse(text: &str) -> Result<Table> {
    let error: toml::de::Error = match text.parse() {
        Ok(table) => return Ok(table),
        Err(error) => error,
    };
    let before = text.get(..error.span().map_or(0, |span| span.start)).unwrap_or_default();
    let number = before.matches('\n').count() + 1;
    let line = text.lines().nth(number - 1).unwrap_or_default();
    let advice = if line.contains(['“', '”', '‘', '’']) {
        ". Use straight quotes"
    } else if line.contains('\\') {
        ". Write a path with forward slashes, or between single quotes"
    } else if line.contains('\u{a0}') {
        ". The line has a no-break space; type it again"
    } else {
        ""
    };
    bail!(
        "line {number}, `{}`: {}{advice}",
        line.trim().chars().take(100).collect::<String>(),
        error.message().trim()
    )
}

/// Applies `KEY=VALUE`, as if the file said so. A value that is not TOML is text.
pub fn set(document: &mut Table, assignment: &str) -> Result<()> {
    // The name of a grid's point has equals signs of its own, between quotes.
    let mut cuts = assignment.match_indices('=').map(|(at, _)| (&assignment[..at], &assignment[at + 1..]));
    let (path, value) = cuts
        .find_map(|(key, value)| Some((key_path(key)?, value)))
        .context("give KEY=VALUE, as in evaluations.test.threshold=0.7")?;
    insert(document, &path, value.trim().parse().unwrap_or_else(|_| Value::String(value.to_owned())))
}

/// The parts of a dotted key.
pub fn key_path(key: &str) -> Option<Vec<String>> {
    let mut value = Value::Table(format!("{key} = 0").parse().ok()?);
    let mut path = Vec::new();
    while let Value::Table(table) = value {
        let (part, inner) = table.into_iter().next()?;
        path.push(part);
        value = inner;
    }
    Some(path)
}

pub fn insert(mut table: &mut Table, path: &[String], value: Value) -> Result<()> {
    let (last, parents) = path.split_last().context("the key is empty")?;
    for part in parents {
        let inner = table.entry(part).or_insert_with(|| Table::new().into());
        table =
            inner.as_table_mut().with_context(|| format!("`{part}` has a plain value, so it has no keys"))?;
    }
    table.insert(last.clone(), value);
    Ok(())
}
