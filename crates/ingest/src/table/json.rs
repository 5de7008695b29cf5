//! JSON Lines, a JSON array of rows, and [`events`]. Rows are taken one at a time.
//!
//! serde_json reads them, since polars respells nested values and orders their keys at random, which would change a dataset's id.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use arrow::array::{ArrayBuilder, ArrayRef, LargeStringBuilder};
use endolake_io::limits;
use indexmap::IndexMap;
use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::{Deserializer, Map, Value};

use super::cells::trim;
use super::{Table, check_line, events};
use crate::roles::Purpose;

const SHAPE: &str = "JSON must hold one object a row, in an array or on lines of their own";

pub fn is_json(text: &str) -> bool {
    let mut letters = text.chars().filter(|letter| !letter.is_whitespace());
    matches!(
        (letters.next(), letters.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub fn read(text: &str, purpose: Purpose) -> Result<Table> {
    let mut rows = JsonColumns::default();
    let mut json = Deserializer::from_str(text);
    if text.trim_start().starts_with('[') {
        json.deserialize_seq(&mut rows).and_then(|()| json.end()).map_err(explain)?;
    } else {
        let (mut objects, mut start) = (json.into_iter(), 0);
        while let Some(object) = objects.next().transpose().map_err(explain)? {
            let lines = text[start..objects.byte_offset()].lines();
            start = objects.byte_offset();
            match events::videos(&object) {
                Some(videos) => events::flatten(videos, purpose, |row| rows.push(row))?,
                None => {
                    check_line(lines.map(str::len).max().unwrap_or(0)).and_then(|()| rows.push(object))?
                }
            }
        }
    }
    let finish = |(header, mut column): (String, LargeStringBuilder)| {
        column.append_nulls(rows.count - column.len());
        (header, Arc::new(column.finish()) as ArrayRef)
    };
    let (headers, columns) = rows.columns.into_iter().map(finish).unzip();
    Ok(Table::new(headers, columns, Vec::new()))
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    // serde_json keeps the kind of a syntax error private.
    if error.to_string().starts_with("recursion limit") {
        return anyhow!("line {} nests deeper than 128 levels, which is the limit", error.line());
    }
    anyhow!(error).context(SHAPE)
}

#[derive(Default)]
struct JsonColumns {
    columns: IndexMap<String, LargeStringBuilder>,
    count: usize,
}

impl JsonColumns {
    fn push(&mut self, row: Map<String, Value>) -> Result<()> {
        for (key, value) in row {
            let column = self.columns.entry(key).or_insert_with(|| LargeStringBuilder::with_capacity(0, 0));
            column.append_nulls(self.count - column.len());
            match value {
                Value::Null => {}
                Value::String(text) => column.append_value(trim(&text)),
                other => column.append_value(other.to_string()),
            }
            limits::check_shape(self.count + 1, self.columns.len())
                .with_context(|| format!("row {}", self.count + 1))?;
        }
        self.count += 1;
        Ok(())
    }
}

impl<'de> Visitor<'de> for &mut JsonColumns {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array of rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        // Read as any value first, so that deep nesting is reported as that.
        while let Some(row) = rows.next_element()? {
            let Value::Object(row) = row else { return Err(de::Error::custom("a row is not an object")) };
            self.push(row).map_err(|error| de::Error::custom(format!("{error:#}")))?;
        }
        Ok(())
    }
}
