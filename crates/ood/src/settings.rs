//! Detector settings by name, with their defaults and tuning grids.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::Kind;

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

/// One value for each setting of a detector.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Values(pub BTreeMap<String, Value>);

impl Values {
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }

    pub fn optional(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_f64()
    }

    pub fn number(&self, name: &str) -> Result<f64> {
        self.optional(name).with_context(|| format!("the setting `{name}` is missing"))
    }

    pub fn count(&self, name: &str) -> Result<usize> {
        Ok(self.number(name)? as usize)
    }

    pub fn is(&self, name: &str, word: &str) -> bool {
        self.0.get(name).is_some_and(|value| value == word)
    }
}

/// What defaults and grids may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub width: usize,
    pub classes: usize,
}

impl Shape {
    /// For listing the settings, whose names and domains are the same for every shape.
    pub const TYPICAL: Self = Self { width: 512, classes: 10 };
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub domain: Domain,
    default: Value,
    grid: Vec<Value>,
}

impl Parameter {
    pub fn new(name: &'static str, domain: Domain, default: impl Into<Value>) -> Self {
        Self { name, domain, default: default.into(), grid: Vec::new() }
    }

    /// A setting that the detector works out from the data unless it is fixed.
    pub fn derived(name: &'static str, domain: Domain) -> Self {
        Self::new(name, domain, Value::Null)
    }

    pub fn grid<T: Into<Value>>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        self.grid = values.into_iter().map(Into::into).collect();
        self
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Domain {
    Count,
    Positive,
    NonNegative,
    Percentile,
    Number,
    Word(&'static [&'static str]),
}

impl Domain {
    pub fn parse(self, text: &str) -> Option<Value> {
        let number = |accept: fn(f64) -> bool| {
            let value: f64 = text.parse().ok()?;
            (value.is_finite() && accept(value)).then(|| value.into())
        };
        match self {
            Self::Count => text.parse::<u32>().ok().filter(|&n| n > 0).map(Into::into),
            Self::Positive => number(|value| value > 0.0),
            Self::NonNegative => number(|value| value >= 0.0),
            Self::Percentile => number(|value| (0.0..=100.0).contains(&value)),
            Self::Number => number(|_| true),
            Self::Word(words) => {
                (words.iter()).find(|word| word.eq_ignore_ascii_case(text)).map(|&word| word.into())
            }
        }
    }

    pub fn describe(self) -> String {
        match self {
            Self::Count => "a whole number of 1 or more".into(),
            Self::Positive => "a number above 0".into(),
            Self::NonNegative => "a number of 0 or more".into(),
            Self::Percentile => "a percentile from 0 to 100".into(),
            Self::Number => "a number".into(),
            Self::Word(words) => format!("one of {}", words.join(", ")),
        }
    }
}
