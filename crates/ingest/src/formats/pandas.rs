//! A whole table in one JSON object: a list for each column, or what `to_json` writes under any `orient`.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::rows::Rows;
use super::wanted::Wanted;

type Object = Map<String, Value>;

/// A single row has a key or a score that is a plain value.
pub fn is_table(object: &Object) -> bool {
    object.values().all(|value| value.is_array() || value.is_object()) && !object.is_empty()
}

/// The index becomes a column with no name, as it is in pandas' CSV.
pub fn flatten(object: Object, wanted: Wanted, rows: &mut Rows) -> Result<()> {
    let list = |key: &str| object.get(key).and_then(Value::as_array);
    if let Some(data) = list("data") {
        let name = |name: &Value| name.as_str().map_or_else(|| name.to_string(), str::to_owned);
        let names = list("columns").into_iter().flatten().map(name).collect_vec();
        return data.iter().enumerate().try_for_each(|(row, cells)| {
            let listed = cells.as_array().filter(|cells| cells.len() == names.len());
            let listed = listed.map(|cells| names.iter().cloned().zip(cells.clone()).collect());
            let cells = listed.or(cells.as_object().cloned()).context("a row of `data` lacks names")?;
            let index = list("index").and_then(|index| Some((String::new(), index.get(row)?.clone())));
            rows.push(index.into_iter().chain(cells))
        });
    }
    let known = |object: &Object| wanted.names.count_known(&object.keys().map(String::as_str).collect_vec());
    let is_by_row =
        object.values().next().and_then(Value::as_object).is_some_and(|inner| known(inner) > known(&object));
    let lengths = object.iter().filter_map(|(name, cells)| Some((name, cells.as_array()?.len())));
    ensure!(
        lengths.clone().map(|(_, length)| length).all_equal(),
        "its lists differ in length: {}",
        lengths.map(|(name, length)| format!("`{name}` has {length}")).join(", ")
    );
    let mut table = IndexMap::<String, Object>::new();
    for (outer, cells) in object {
        let cells: Object = match cells {
            Value::Array(cells) => {
                cells.into_iter().enumerate().map(|(row, cell)| (row.to_string(), cell)).collect()
            }
            cells => serde_json::from_value(cells)?,
        };
        for (inner, cell) in cells {
            let (index, name) = if is_by_row { (outer.clone(), inner) } else { (inner, outer.clone()) };
            table.entry(index).or_default().insert(name, cell);
        }
    }
    table.into_iter().try_for_each(|(index, row)| {
        rows.push([(String::new(), index.into())].into_iter().chain(row).collect::<Object>())
    })
}
