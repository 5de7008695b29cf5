//! The parameters that a method declares, and their values.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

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
    pub default: Value,
    pub grid: Vec<Value>,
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
