//! Detector settings by name, with their defaults and tuning grids.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::Kind;
use crate::parameters::{Parameter, Shape, Values};

/// Values fixed by the user, as `vim.d`. A fixed setting is not tuned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings(BTreeMap<Kind, Values>);

impl Settings {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let Some((detector, name)) = key.trim().rsplit_once('.') else {
            bail!("`{key}` is not DETECTOR.SETTING; {}", all_keys());
        };
        let kind: Kind = detector.parse()?;
        let parameters = kind.method().parameters(Shape::TYPICAL);
        let Some(parameter) = parameters.iter().find(|p| p.name == name) else {
            match keys(kind).join(", ").as_str() {
                "" => bail!("unknown setting `{key}`: {kind} has none; {}", all_keys()),
                valid => bail!("unknown setting `{key}`; {kind} has {valid}"),
            }
        };
        let domain = parameter.domain;
        let value = (domain.parse(value.trim()))
            .with_context(|| format!("`{key}` must be {}, not `{value}`", domain.describe()))?;
        self.0.entry(kind).or_default().set(name, value);
        Ok(())
    }

    /// The detectors that have a fixed setting.
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.keys().copied()
    }

    /// What is fixed for one detector, by setting.
    pub fn of(&self, kind: Kind) -> BTreeMap<String, Value> {
        self.0.get(&kind).cloned().unwrap_or_default().0
    }

    /// The points to try, the first setting varying slowest, and the names of those that vary.
    pub(crate) fn grid(&self, kind: Kind, shape: Shape, tune: bool) -> (Vec<Values>, Vec<String>) {
        let fixed = self.of(kind);
        let (mut points, mut tuned) = (vec![Values::default()], Vec::new());
        for parameter in kind.method().parameters(shape) {
            let choices = match fixed.get(parameter.name) {
                Some(value) => vec![value.clone()],
                None if tune && !parameter.grid.is_empty() => {
                    tuned.push(parameter.name.to_owned());
                    parameter.grid
                }
                None if parameter.default.is_null() => continue,
                None => vec![parameter.default],
            };
            for point in std::mem::take(&mut points) {
                for choice in &choices {
                    let mut point = point.clone();
                    point.set(parameter.name, choice.clone());
                    points.push(point);
                }
            }
        }
        (points, tuned)
    }
}

fn keys(kind: Kind) -> Vec<String> {
    let parameters = kind.method().parameters(Shape::TYPICAL);
    let key = |parameter: &Parameter| format!("{}.{}", kind.name(), parameter.name);
    parameters.iter().map(key).collect()
}

fn all_keys() -> String {
    let keys: Vec<_> = Kind::ALL.iter().flat_map(|&kind| keys(kind)).collect();
    format!("the settings are {}", keys.join(", "))
}
