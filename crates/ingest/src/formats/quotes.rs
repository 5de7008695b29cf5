//! Mends the quotes that people type, so that polars gets standard CSV.

use std::borrow::Cow;

use anyhow::{Result, anyhow};

use super::cells::trim;
use super::lists;

pub struct Mended<'a> {
    pub text: Cow<'a, str>,
    /// For the first cell whose later lines all have the shape of rows: the count of lines before it, and of those.
    pub swallowed: Option<(usize, usize)>,
}

/// Takes whole records from `rest`, until they have `bytes`. Drops the spaces around quoted cells, and quotes a cell with
/// a stray quote, such as `5" disk`. `rest` follows `lines_before` lines, and its rows have `width` cells.
pub fn take_mended<'a>(
    rest: &mut &'a str,
    bytes: usize,
    separator: char,
    width: usize,
    lines_before: usize,
) -> Result<Mended<'a>> {
    let text = *rest;
    let line_end = |at: usize| {
        let at = text.ceil_char_boundary(at);
        text[at..].find('\n').map_or(text.len(), |length| at + length + 1)
    };
    let line_of = |at: usize| lines_before + text[..at].matches('\n').count();
    let (mut mended, mut swallowed, mut copied, mut at) = (String::new(), None, 0, 0);
    let mut end = line_end(bytes);
    while let Some(quote) = text[at..end].find('"') {
        let start = text[at..at + quote].rfind([separator, '\n']).map_or(at, |before| at + before + 1);
        let unclosed = || {
            anyhow!("row {}: a quote is not closed; write a quote inside a value twice", line_of(start) + 1)
        };
        let cell = text[start..].trim_start_matches(' ');
        let (quoted, after) = cell.split_at(quoted_length(cell).ok_or_else(unclosed)?);
        let bare = &after[..after.find([separator, '\n']).unwrap_or(after.len())];
        at = text.len() - after.len() + bare.len();
        end = if at < end { end } else { line_end(at) };
        if let Some((_, later)) = quoted.split_once('\n') {
            if !trim(bare).is_empty() {
                return Err(unclosed());
            }
            let lines = text[at - bare.len() - later.len()..line_end(at)].lines();
            let is_row = |line: &str| line.is_empty() || line.matches(separator).count() + 1 >= width;
            let is_list = lists::items(trim(quoted.trim_matches('"'))).is_some();
            if swallowed.is_none() && width > 1 && !is_list && lines.clone().all(is_row) {
                swallowed = Some((line_of(start), lines.count()));
            }
        }
        if quoted.len() < at - start {
            mended.push_str(&text[copied..start]);
            mended += &match trim(bare) {
                "" => quoted.to_owned(),
                _ => format!("\"{}\"", (quoted.replace("\"\"", "\"") + bare).replace('"', "\"\"")),
            };
            copied = at;
        }
    }
    *rest = &text[end..];
    let text = if copied == 0 { text[..end].into() } else { (mended + &text[copied..end]).into() };
    Ok(Mended { text, swallowed })
}

/// The bytes from an opening quote to its closing one, or 0 when `cell` does not start with a quote.
fn quoted_length(cell: &str) -> Option<usize> {
    let mut length = 0;
    while cell[length..].starts_with('"') {
        length += 2 + cell[length + 1..].find('"')?;
    }
    Some(length)
}
