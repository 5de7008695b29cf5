//! JSON Lines, a JSON array of rows, and the documents of [`events`], [`coco`] and [`label_studio`].
//!
//! serde_json reads them, since polars respells nested values and orders their keys at random, which would change a dataset's id.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::{Deserializer, Value};

use super::label_studio::{self, Export};
use super::rows::Rows;
use super::{Table, Wanted, check_line, coco, events};
use crate::settings::OnBadRow;

const SHAPE: &str = "JSON must hold one object a row, in an array or on lines of their own";

pub fn is_json(text: &str) -> bool {
    let mut letters = text.chars().filter(|letter| !letter.is_whitespace());
    matches!(
        (letters.next(), letters.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub fn read(text: &str, wanted: Wanted) -> Result<Table> {
    if !text.trim_start().starts_with('[') {
        return read_objects(text, wanted);
    }
    let (mut array, mut json) = (RowArray::default(), Deserializer::from_str(text));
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
        } else if coco::is_document(&object) {
            coco::flatten(object, &mut rows)?;
        } else {
            check_line(lines.map(str::len).max().unwrap_or(0))?;
            rows.push(object)?;
        }
    }
    let Some(first) = skipped.first() else { return Ok(rows.finish(Vec::new())) };
    let numbers = (1..).filter(|number| skipped.binary_search(number).is_err()).take(rows.count).collect();
    let mut table = rows.finish(numbers);
    table.note_skipped(&skipped, &format!("row {first} is no JSON object"))?;
    Ok(table)
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    // serde_json keeps the kind of a syntax error private.
    if error.to_string().starts_with("recursion limit") {
        return anyhow!("line {} nests deeper than 128 levels, which is the limit", error.line());
    }
    anyhow!(error).context(SHAPE)
}

#[derive(Default)]
struct RowArray {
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
            let Value::Object(row) = row else { return Err(de::Error::custom("a row is not an object")) };
            let pushed = match label_studio::is_task(&row) {
                true => self.label_studio.flatten(row, &mut self.rows),
                false => self.rows.push(row),
            };
            pushed.map_err(|error| de::Error::custom(format!("{error:#}")))?;
        }
        Ok(())
    }
}
