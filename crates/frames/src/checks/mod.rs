//! What a stage saw that bears on whether its result can be trusted.
//!
//! A [`Check`] is stored with the artifact that raised it, and is passed on to every result that is built on that.

mod check;
mod upgrade;

use std::ops::Deref;

use anyhow::{Result, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::check::{Check, Code, Level, Scope};

/// Checks in the order in which they were raised, each once.
///
/// Flatten it into a struct: it is written as the fields `checks` and `warnings`, the second with their text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "Stored", from = "Stored")]
pub struct Checks(Vec<Check>);

#[derive(Serialize, Deserialize)]
struct Stored {
    checks: Option<Vec<Check>>,
    #[serde(default, alias = "caveats")]
    warnings: Vec<String>,
}

impl From<Checks> for Stored {
    fn from(checks: Checks) -> Self {
        Self { warnings: checks.texts(), checks: Some(checks.0) }
    }
}

impl From<Stored> for Checks {
    fn from(Stored { checks, warnings }: Stored) -> Self {
        checks
            .map_or_else(|| warnings.iter().filter_map(|warning| upgrade::check_of(warning)).collect(), Self)
    }
}

impl Checks {
    pub fn push(&mut self, check: Check) {
        if !self.0.contains(&check) {
            self.0.push(check);
        }
    }

    /// Adds a note on how files were read.
    pub fn note(&mut self, seen: impl Into<String>) {
        self.push(Check::note(Code::Input, seen));
    }

    pub fn append(&mut self, other: &mut Self) {
        self.extend(other.0.drain(..));
    }

    pub fn retain(&mut self, is_kept: impl FnMut(&Check) -> bool) {
        self.0.retain(is_kept);
    }

    pub fn prefixed(&self, place: &str) -> Self {
        self.iter().map(|check| check.clone().prefixed(place)).collect()
    }

    pub fn texts(&self) -> Vec<String> {
        self.iter().map(Check::text).collect()
    }

    /// What stands for them in a fingerprint, so that new wording makes nothing out of date.
    pub fn identity(&self) -> Vec<(Code, Level, Scope)> {
        self.iter().map(|check| (check.code, check.level, check.scope)).sorted().collect()
    }

    /// Fails with every check that refuses.
    pub fn refuse(&self) -> Result<()> {
        match self.iter().filter(|check| check.level == Level::Refuse).join("\n") {
            refusals if refusals.is_empty() => Ok(()),
            refusals => bail!(refusals),
        }
    }
}

impl Deref for Checks {
    type Target = [Check];

    fn deref(&self) -> &[Check] {
        &self.0
    }
}

impl Extend<Check> for Checks {
    fn extend<I: IntoIterator<Item = Check>>(&mut self, checks: I) {
        checks.into_iter().for_each(|check| self.push(check));
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<I: IntoIterator<Item = Check>>(checks: I) -> Self {
        let mut all = Self::default();
        all.extend(checks);
        all
    }
}

impl IntoIterator for Checks {
    type Item = Check;
    type IntoIter = std::vec::IntoIter<Check>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
