//! Expands `grid` tables and `releases` into one entry a point.
//!
//! `[models.m.grid]` with `train.seed = [1, 2]` stands for the models `m,seed=1` and `m,seed=2`. Whatever
//! refers to `m` is expanded with it. Points share stages through the lake, like any equal recipes.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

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
    release: Option<Arrival>,
}

/// A release that an entry stands for, or depends on.
#[derive(Clone, PartialEq)]
pub struct Arrival {
    pub label: String,
    /// Where the label stands among the parts of the entry's name.
    pub position: usize,
    pub is_dataset: bool,
    /// Whether it is among those of `keep_latest`, or is named as a baseline.
    pub is_recent: bool,
    pub modified: SystemTime,
}

#[derive(Clone)]
struct Point {
    choices: Vec<Choice>,
    table: Table,
}

impl Point {
    fn older_releases(&self) -> usize {
        self.choices.iter().flat_map(|choice| &choice.release).filter(|release| !release.is_recent).count()
    }
}

/// Sections are expanded in an order in which what is referred to comes first.
pub struct Grids {
    pub folder: Location,
    points: HashMap<(String, String), Vec<Vec<Choice>>>,
    /// For each evaluation of a release, its name without the releases.
    pub series: HashMap<String, String>,
    /// For each evaluation of a point of a grid over `train.seed`, its name without the seed.
    pub means: HashMap<String, String>,
    /// By section and name, for the entries that have releases.
    pub releases: HashMap<(String, String), Vec<Arrival>>,
    /// What the evaluations name as their `baseline`.
    baselines: HashSet<String>,
}

impl Grids {
    pub fn new(folder: Location, evaluations: &Table) -> Self {
        let baselines = evaluations.values().filter_map(|entry| entry.get("baseline")?.as_str());
        let baselines = baselines.flat_map(|name| name.split(',')).map(str::to_owned).collect();
        Self {
            folder,
            points: HashMap::new(),
            series: HashMap::new(),
            means: HashMap::new(),
            releases: HashMap::new(),
            baselines,
        }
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
            for Point { choices, .. } in &points {
                let but_seeds: Vec<_> =
                    choices.iter().filter(|choice| !choice.axis.ends_with(".train.seed")).cloned().collect();
                if section == "evaluations" && but_seeds.len() < choices.len() {
                    self.means.insert(point_name(&name, choices), point_name(&name, &but_seeds));
                }
                let arrival = |(index, choice): (usize, &Choice)| {
                    Some(Arrival { position: index + 1, ..choice.release.clone()? })
                };
                let releases: Vec<_> = choices.iter().enumerate().filter_map(arrival).collect();
                if releases.is_empty() {
                    continue;
                }
                self.releases.insert((section.to_owned(), point_name(&name, choices)), releases);
                if section == "evaluations" {
                    let others: Vec<_> =
                        choices.iter().filter(|choice| choice.release.is_none()).cloned().collect();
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
            let label = label(&release.name.as_str().into());
            let arrival = Arrival {
                label: label.clone(),
                position: 0,
                is_dataset: section == "datasets",
                is_recent: release.is_recent || self.baselines.contains(&label),
                modified: release.modified(),
            };
            let choice = Choice { axis: place.to_owned(), label, release: Some(arrival) };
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
                    release: None,
                });
                Ok(point)
            });
            points = chosen.collect::<Result<_>>()?;
        }
        for (key, section) in REFERENCES {
            points = points.into_iter().flat_map(|point| self.follow(point, key, section)).collect();
            // An older release that has no verdict is judged with the recent ones of the other kind.
            points.retain(|point| point.older_releases() <= 1);
            ensure!(
                points.iter().filter(|point| point.older_releases() == 0).count() <= MOST_POINTS,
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
