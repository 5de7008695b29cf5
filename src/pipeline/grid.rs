//! Expands `grid` tables and `releases` into one entry a point.
//!
//! `[models.m.grid]` with `train.seed = [1, 2]` stands for the models `m,seed=1` and `m,seed=2`. Whatever
//! refers to `m` is expanded with it. Points share stages through the lake, like any equal recipes.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use endolake_io::Location;
use toml::{Table, Value};

use super::document::{insert, key_path};
use super::releases;

const MOST_POINTS: usize = 1000;
/// The keys that refer to an entry, and the section of that entry.
const REFERENCES: [(&str, &str); 4] =
    [("dataset", "datasets"), ("model", "models"), ("weights", "models"), ("baseline", "evaluations")];

/// One value on one axis.
#[derive(Clone, PartialEq)]
struct Choice {
    axis: String,
    label: String,
    is_release: bool,
}

#[derive(Clone)]
struct Point {
    choices: Vec<Choice>,
    table: Table,
}

/// Sections are expanded in an order in which what is referred to comes first.
pub struct Grids {
    pub folder: Location,
    points: HashMap<(String, String), Vec<Vec<Choice>>>,
    /// For each evaluation of a release, its name without the releases.
    pub series: HashMap<String, String>,
}

impl Grids {
    pub fn new(folder: Location) -> Self {
        Self { folder, points: HashMap::new(), series: HashMap::new() }
    }

    pub fn expand(&mut self, section: &str, entries: Table) -> Result<Vec<(String, Table)>> {
        let mut expanded = Vec::new();
        for (name, entry) in entries {
            let place = format!("{section}.{name}");
            let Value::Table(table) = entry else {
                bail!("`{place}` must be a table: start it with a line such as [{section}.NAME]");
            };
            let points = self.releases_of(section, &place, table).with_context(|| format!("`{place}`"))?;
            let points =
                points.into_iter().map(|point| self.points_of(&place, point)).collect::<Result<Vec<_>>>();
            let points = points.with_context(|| format!("`{place}.grid`"))?.concat();
            for Point { choices, .. } in points.iter().filter(|_| section == "evaluations") {
                let others: Vec<_> = choices.iter().filter(|choice| !choice.is_release).cloned().collect();
                if others.len() < choices.len() {
                    self.series.insert(point_name(&name, choices), point_name(&name, &others));
                }
            }
            let choices = points.iter().map(|point| point.choices.clone()).collect();
            expanded.extend(points.into_iter().map(|point| (point_name(&name, &point.choices), point.table)));
            self.points.insert((section.to_owned(), name), choices);
        }
        Ok(expanded)
    }

    fn releases_of(&self, section: &str, place: &str, mut table: Table) -> Result<Vec<Point>> {
        let has_releases = releases::SECTIONS.contains(&section);
        let Some(releases) =
            has_releases.then(|| releases::take(section, &mut table, &self.folder)).transpose()?.flatten()
        else {
            return Ok(vec![Point { choices: Vec::new(), table }]);
        };
        let point = |release: releases::Release| {
            let mut table = table.clone();
            release.fill(section, &mut table)?;
            let choice =
                Choice { axis: place.to_owned(), label: label(&release.name.into()), is_release: true };
            Ok(Point { choices: vec![choice], table })
        };
        releases.into_iter().map(point).collect()
    }

    fn points_of(&self, place: &str, mut start: Point) -> Result<Vec<Point>> {
        let mut axes = Vec::new();
        if let Some(grid) = start.table.remove("grid") {
            collect_axes(Vec::new(), grid, &mut axes)?;
        }
        let mut points = vec![start];
        for (path, values) in axes {
            ensure!(points.len() * values.len() <= MOST_POINTS, "a grid has at most {MOST_POINTS} points");
            let pairs =
                points.iter().flat_map(|point| values.iter().map(move |value| (point.clone(), value)));
            let chosen = pairs.map(|(mut point, value)| {
                insert(&mut point.table, &path, value.clone())?;
                let label = format!("{}={}", path[path.len() - 1], label(value));
                point.choices.push(Choice {
                    axis: format!("{place}.{}", path.join(".")),
                    label,
                    is_release: false,
                });
                Ok(point)
            });
            points = chosen.collect::<Result<_>>()?;
        }
        for (key, section) in REFERENCES {
            points = points.into_iter().flat_map(|point| self.follow(point, key, section)).collect();
            ensure!(
                points.len() <= MOST_POINTS,
                "a grid has at most {MOST_POINTS} points; `keep_latest` limits releases"
            );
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
