//! Expands `grid` tables into one entry a point.
//!
//! `[models.m.grid]` with `train.seed = [1, 2]` stands for the models `m,seed=1` and `m,seed=2`. Whatever
//! refers to `m` is expanded with it. Points share stages through the lake, like any equal recipes.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use toml::{Table, Value};

use super::document::{insert, key_path};

const MOST_POINTS: usize = 1000;
/// The keys that refer to an entry, and the section of that entry.
const REFERENCES: [(&str, &str); 4] =
    [("dataset", "datasets"), ("model", "models"), ("weights", "models"), ("baseline", "evaluations")];

/// One value on one axis.
#[derive(Clone, PartialEq)]
struct Choice {
    axis: String,
    label: String,
}

#[derive(Clone)]
struct Point {
    choices: Vec<Choice>,
    table: Table,
}

/// Sections are expanded in an order in which what is referred to comes first.
#[derive(Default)]
pub struct Grids {
    points: HashMap<(String, String), Vec<Vec<Choice>>>,
}

impl Grids {
    pub fn expand(&mut self, section: &str, entries: Table) -> Result<Vec<(String, Table)>> {
        let mut expanded = Vec::new();
        for (name, entry) in entries {
            let place = format!("{section}.{name}");
            let Value::Table(table) = entry else {
                bail!("`{place}` must be a table: start it with a line such as [{section}.NAME]");
            };
            let points = self.points_of(&place, table).with_context(|| format!("`{place}.grid`"))?;
            let choices = points.iter().map(|point| point.choices.clone()).collect();
            expanded.extend(points.into_iter().map(|point| (point_name(&name, &point.choices), point.table)));
            self.points.insert((section.to_owned(), name), choices);
        }
        Ok(expanded)
    }

    fn points_of(&self, place: &str, mut table: Table) -> Result<Vec<Point>> {
        let mut axes = Vec::new();
        if let Some(grid) = table.remove("grid") {
            collect_axes(Vec::new(), grid, &mut axes)?;
        }
        let mut points = vec![Point { choices: Vec::new(), table }];
        for (path, values) in axes {
            ensure!(points.len() * values.len() <= MOST_POINTS, "a grid has at most {MOST_POINTS} points");
            let pairs =
                points.iter().flat_map(|point| values.iter().map(move |value| (point.clone(), value)));
            let chosen = pairs.map(|(mut point, value)| {
                insert(&mut point.table, &path, value.clone())?;
                let label = format!("{}={}", path[path.len() - 1], label(value));
                point.choices.push(Choice { axis: format!("{place}.{}", path.join(".")), label });
                Ok(point)
            });
            points = chosen.collect::<Result<_>>()?;
        }
        for (key, section) in REFERENCES {
            points = points.into_iter().flat_map(|point| self.follow(point, key, section)).collect();
            ensure!(points.len() <= MOST_POINTS, "a grid has at most {MOST_POINTS} points");
        }
        Ok(points)
    }

    /// One point for each point of the entry that `key` refers to, where their shared axes agree.
    fn follow(&self, point: Point, key: &str, section: &str) -> Vec<Point> {
        let name = point.table.get(key).and_then(Value::as_str).unwrap_or_default();
        let Some(targets) = self.points.get(&(section.to_owned(), name.to_owned())) else {
            return vec![point];
        };
        let agrees =
            |theirs: &Choice| point.choices.iter().all(|ours| ours.axis != theirs.axis || ours == theirs);
        let joined = targets.iter().filter(|target| target.iter().all(agrees)).map(|target| {
            let mut joined = point.clone();
            joined.table.insert(key.to_owned(), point_name(name, target).into());
            joined.choices.extend(target.iter().filter(|choice| !point.choices.contains(choice)).cloned());
            joined
        });
        joined.collect()
    }
}

fn collect_axes(path: Vec<String>, value: Value, axes: &mut Vec<(Vec<String>, Vec<Value>)>) -> Result<()> {
    match value {
        Value::Table(table) => {
            for (key, inner) in table {
                let parts = key_path(&key).unwrap_or_else(|| vec![key]);
                collect_axes([path.clone(), parts].concat(), inner, axes)?;
            }
        }
        Value::Array(values) if !values.is_empty() && !path.is_empty() => axes.push((path, values)),
        _ => bail!("each key of a grid holds a list of values, as in train.seed = [1, 2, 3]"),
    }
    Ok(())
}

fn label(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(['/', '\\', '@'], "-"),
        Value::Array(values) => values.iter().map(label).collect::<Vec<_>>().join("+"),
        Value::Table(table) => table.values().map(label).collect::<Vec<_>>().join("+"),
        other => other.to_string(),
    }
}

fn point_name(name: &str, choices: &[Choice]) -> String {
    choices.iter().fold(name.to_owned(), |name, choice| format!("{name},{}", choice.label))
}
