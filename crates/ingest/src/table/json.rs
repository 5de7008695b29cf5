//! JSON Lines, and a JSON array of rows. polars reads the cells, once each row is on a line of its own.

use anyhow::{Context, Result, ensure};
use endolake_io::limits;
use indexmap::{IndexMap, IndexSet};
use polars::io::ndjson::core::parse_ndjson;
use serde::de::IgnoredAny;

use super::Table;
use super::builder::{CHUNK_BYTES, TableBuilder, text_schema};

const SHAPE: &str = "JSON must hold one object a row, in an array or on lines of their own";
/// polars recurses without a limit of its own.
const DEEPEST_NESTING: usize = 128;

pub fn is_json(text: &str) -> bool {
    let mut letters = text.chars().filter(|letter| !letter.is_whitespace());
    matches!(
        (letters.next(), letters.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub fn read(text: String) -> Result<Table> {
    let lines = one_row_a_line(&text)?;
    drop(text);
    let headers = headers(&lines)?;
    let schema = text_schema(&headers);
    let mut table = TableBuilder::of_texts(headers);
    let mut rest = &lines[..];
    while !rest.is_empty() {
        let line_end = rest.iter().skip(CHUNK_BYTES).position(|byte| *byte == b'\n');
        let (chunk, later) = rest.split_at(line_end.map_or(rest.len(), |end| CHUNK_BYTES + end + 1));
        table.append_frame(&parse_ndjson(chunk, None, &schema, false).context(SHAPE)?)?;
        rest = later;
    }
    Ok(table.finish(Vec::new()))
}

/// The keys in the order in which they first come, which polars's own inference does not keep.
fn headers(lines: &[u8]) -> Result<Vec<String>> {
    let mut headers = IndexSet::new();
    let rows = serde_json::Deserializer::from_slice(lines).into_iter::<IndexMap<String, IgnoredAny>>();
    for (row, number) in rows.zip(1..) {
        headers.extend(row.context(SHAPE)?.into_keys());
        limits::check_shape(number, headers.len()).with_context(|| format!("row {number}"))?;
    }
    Ok(Vec::from_iter(headers))
}

/// Also puts quotes around a row's numbers, so that they keep their spelling and all their digits.
fn one_row_a_line(text: &str) -> Result<Vec<u8>> {
    let outside_rows = usize::from(text.trim_start().starts_with('['));
    let mut lines = Vec::with_capacity(text.len());
    let (mut depth, mut rest) = (0, text.as_bytes());
    while let [first, ..] = *rest {
        let (token, after) = rest.split_at(token_length(rest));
        let (was_at, is_closing) = (depth, matches!(first, b'}' | b']'));
        depth = (depth + usize::from(matches!(first, b'{' | b'[')))
            .checked_sub(usize::from(is_closing))
            .context(SHAPE)?;
        ensure!(
            depth <= DEEPEST_NESTING,
            "it nests deeper than {DEEPEST_NESTING} levels, which is the limit"
        );
        match first {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'[' | b']' | b',' if outside_rows == 1 && depth.max(was_at) == 1 => {}
            b'-' | b'0'..=b'9' if depth == outside_rows + 1 => {
                lines.extend([&b"\""[..], token, b"\""].into_iter().flatten())
            }
            _ => lines.extend_from_slice(token),
        }
        if is_closing && depth == outside_rows {
            lines.push(b'\n');
        }
        rest = after;
    }
    ensure!(depth == 0, "{SHAPE}, and this is cut short");
    Ok(lines)
}

/// A string and a number are one token each, and so is any other byte.
fn token_length(bytes: &[u8]) -> usize {
    let mut is_escaped = false;
    let length = match bytes[0] {
        b'"' => bytes[1..]
            .iter()
            .position(|byte| {
                let is_end = *byte == b'"' && !is_escaped;
                is_escaped = *byte == b'\\' && !is_escaped;
                is_end
            })
            .map(|end| end + 2),
        b'-' | b'0'..=b'9' => bytes.iter().position(|byte| !b"0123456789+-.eE".contains(byte)),
        _ => Some(1),
    };
    length.unwrap_or(bytes.len())
}
