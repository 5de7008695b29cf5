//! JSON Lines, and a JSON array of rows. Rows are taken one at a time.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, anyhow};
use serde::Deserializer as _;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::{Deserializer, Map, Value};

use super::{Column, Table, Texts};
use crate::ingest::limits;

const SHAPE: &str = "JSON must hold one object a row, in an array or on lines of their own";

pub fn is_json(text: &str) -> bool {
    let mut letters = text.chars().filter(|letter| !letter.is_whitespace());
    matches!(
        (letters.next(), letters.next()),
        (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | '[' | ']'))
    )
}

pub fn read(text: &str) -> Result<Table> {
    let mut rows = Rows::default();
    let mut json = Deserializer::from_str(text);
    if text.trim_start().starts_with('[') {
        json.deserialize_seq(&mut rows).and_then(|()| json.end()).map_err(explain)?;
    } else {
        for row in json.into_iter() {
            rows.push(row.map_err(explain)?)?;
        }
    }
    let columns = rows.columns.into_iter().map(|mut texts| {
        texts.pad(rows.count);
        Column::Text(texts)
    });
    Ok(Table::new(rows.headers, columns.collect(), Vec::new()))
}

fn explain(error: serde_json::Error) -> anyhow::Error {
    if error.to_string().starts_with("recursion limit") {
        return anyhow!("line {} nests deeper than 128 levels, which is the limit", error.line());
    }
    anyhow!(error).context(SHAPE)
}

#[derive(Default)]
struct Rows {
    headers: Vec<String>,
    positions: HashMap<String, usize>,
    columns: Vec<Texts>,
    count: usize,
}

impl Rows {
    fn push(&mut self, row: Map<String, Value>) -> Result<()> {
        for (key, value) in row {
            let position = *self.positions.entry(key).or_insert_with_key(|key| {
                self.headers.push(key.clone());
                self.columns.push(Texts::default());
                self.columns.len() - 1
            });
            limits::check_shape(self.count + 1, self.columns.len())
                .with_context(|| format!("row {}", self.count + 1))?;
            let column = &mut self.columns[position];
            column.pad(self.count);
            match value {
                Value::Null => {}
                Value::String(text) => column.push(&text),
                other => column.push(&other.to_string()),
            }
        }
        self.count += 1;
        Ok(())
    }
}

impl<'de> Visitor<'de> for &mut Rows {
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
