//! JSON Lines, a JSON array of rows, a whole table as pandas writes it, and the documents of [`events`], [`coco`] and [`label_studio`].
//!
//! serde_json reads them, since polars respells nested values and orders their keys at random, which would change a dataset's id.

use std::fmt;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use regex::Regex;
use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::{Deserializer, Value};

use super::bad_rows::OnBadRow;
use super::label_studio::{self, Export};
use super::rows::Rows;
use super::table::{Table, check_line};
use super::wanted::Wanted;
use super::{coco, coco_results, events, pandas};

const SHAPE: &str = "JSON must hold one object a row, in an array or on lines of their own";

pub fn is_json(text: &str) -> bool {
    let mut letters = text.chars().filter(|letter| !letter.is_whitespace());
    matches!(
        (letters.next(), letters.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub fn read(text: &str, wanted: Wanted) -> Result<Table> {
    // Python writes `NaN` and `Infinity`, which JSON does not have. Outside a string they become one.
    static NOT_FINITE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).expect("the pattern is valid"));
    let as_json = |found: &regex::Captures| {
        found.get(1).map_or_else(|| format!("\"{}\"", &found[0]), |text| text.as_str().into())
    };
    let mended =
        (text.contains("NaN") || text.contains("Infinity")).then(|| NOT_FINITE.replace_all(text, as_json));
    let text = mended.as_deref().unwrap_or(text);
    if coco::is_document(text) {
        return coco::read(text);
    }
    if !text.trim_start().starts_with('[') {
        return read_objects(text, wanted);
    }
    if coco_results::is_results(text) {
        return coco_results::read(text);
    }
    let (mut array, mut json) =
        (RowArray { header: wanted.header.to_vec(), ..RowArray::default() }, Deserializer::from_str(text));
    json.deserialize_seq(&mut array).and_then(|()| json.end()).map_err(explain)?;
    Ok(array.label_studio.finish(array.rows))
}

fn read_objects(mut text: &str, wanted: Wanted) -> Result<Table> {
    let (mut rows, mut skipped) = (Rows::default(), Vec::new());
    let (mut objects, mut start) = (Deserializer::from_str(text).into_iter(), 0);
    while let Some(object) = objects.next() {
        let object = match object {
            Ok(object) => object,
            Err(_) if wanted.on_bad_row == OnBadRow::Skip && skipped.len() <= rows.count => {
                skipped.push((rows.count + skipped.len() + 1) as u32);
                text = text[start..].trim_start().split_once('\n').map_or("", |(_, rest)| rest);
                (objects, start) = (Deserializer::from_str(text).into_iter(), 0);
                continue;
            }
            Err(error) => return Err(explain(error)),
        };
        let lines = text[start..objects.byte_offset()].lines();
        start = objects.byte_offset();
        if let Some(videos) = events::videos(&object) {
            events::flatten(videos, wanted.purpose, |row| rows.push(row))?;
        } else if rows.count == 0 && text[start..].trim().is_empty() && pandas::is_table(&object) {
            pandas::flatten(object, wanted, &mut rows)?;
        } else {
            check_line(lines.map(str::len).max().unwrap_or(0))?;
            rows.push(object)?;
        }
    }
    let numbers = (1..).filter(|number| skipped.binary_search(number).is_err()).take(rows.count).collect();
    let mut table = rows.finish(numbers);
    if let Some(first) = skipped.first() {
        table.note_skipped(&skipped, &format!("row {first} is no JSON object"))?;
    }
    Ok(table)
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    // serde_json keeps the kind of a syntax error private.
    if error.to_string().starts_with("recursion limit") {
        return anyhow!("line {} nests deeper than 128 levels, which is the limit", error.line());
    }
    if error.to_string().contains("Label Studio") { anyhow!(error) } else { anyhow!(error).context(SHAPE) }
}

#[derive(Default)]
struct RowArray {
    /// The user's names for the cells of rows that are lists.
    header: Vec<String>,
    rows: Rows,
    label_studio: Export,
}

impl<'de> Visitor<'de> for &mut RowArray {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        // Read as any value first, so that deep nesting is reported as that.
        while let Some(row) = rows.next_element()? {
            let row = match row {
                Value::Object(row) => row,
                Value::Array(cells) if cells.len() == self.header.len() => {
                    self.header.iter().cloned().zip(cells).collect()
                }
                _ => {
                    return Err(de::Error::custom(
                        "a row is not an object; --header or --labels-header names the cells of a list",
                    ));
                }
            };
            let pushed = match label_studio::is_task(&row) {
                true => self.label_studio.flatten(row, &mut self.rows),
                false => self.rows.push(row),
            };
            pushed.map_err(|error| de::Error::custom(format!("{error:#}")))?;
        }
        Ok(())
    }
}
