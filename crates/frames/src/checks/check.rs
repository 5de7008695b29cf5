//! One check: its code, its level, and the gates that it blocks.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The name by which the manual explains a check, and by which `--accept` closes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Code {
    Columns,
    Roles,
    Scores,
    Clock,
    UnmatchedLabels,
    UnscoredVideos,
    UnscoredFrames,
    UnknownCoverage,
    SplitLesions,
    PartialVideos,
    UnboxedLesions,
    Readers,
    Leakage,
    UnverifiedModel,
    Unlike,
    NoBaseline,
    /// Notes on how files were read.
    Input,
    /// Notes on what a model or its fit can do.
    Model,
}

const NAMES: [(Code, &str); 18] = [
    (Code::Columns, "columns"),
    (Code::Roles, "roles"),
    (Code::Scores, "scores"),
    (Code::Clock, "clock"),
    (Code::UnmatchedLabels, "unmatched-labels"),
    (Code::UnscoredVideos, "unscored-videos"),
    (Code::UnscoredFrames, "unscored-frames"),
    (Code::UnknownCoverage, "unknown-coverage"),
    (Code::SplitLesions, "split-lesions"),
    (Code::PartialVideos, "partial-videos"),
    (Code::UnboxedLesions, "unboxed-lesions"),
    (Code::Readers, "readers"),
    (Code::Leakage, "leakage"),
    (Code::UnverifiedModel, "unverified-model"),
    (Code::Unlike, "unlike"),
    (Code::NoBaseline, "no-baseline"),
    (Code::Input, "input"),
    (Code::Model, "model"),
];

impl Code {
    pub fn all() -> [Self; NAMES.len()] {
        NAMES.map(|(code, _)| code)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(code, _)| *code == self).expect("every code has a name").1
    }
}

impl From<Code> for &str {
    fn from(code: Code) -> Self {
        code.name()
    }
}

impl FromStr for Code {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|(_, other)| *other == name.trim()).map(|(code, _)| *code);
        found.with_context(|| {
            format!("there is no check `{name}`. {}", text::suggest(name, Self::all().map(Self::name)))
        })
    }
}

impl TryFrom<String> for Code {
    type Error = anyhow::Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// Worth knowing.
    Note,
    /// The figures are right for what they cover, but cannot carry a pass.
    Block,
    /// The figures would probably be wrong.
    Refuse,
}

/// The gates that a check blocks. Under any other gates it is a note.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    All,
    /// Those on lesions and recall.
    Lesions,
    /// Those on false events, false alarms and FROC.
    FalseEvents,
    /// Those, and the ones on reading time.
    Burden,
    /// Those on false events, and the ones such as precision that are perfect where no alert can be false.
    Precision,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub code: Code,
    pub level: Level,
    /// What was seen, as a clause.
    pub seen: String,
    /// The flag or the change that settles it, as a clause.
    pub advice: Option<String>,
    pub scope: Scope,
}

impl Check {
    pub fn note(code: Code, seen: impl Into<String>) -> Self {
        Self { code, level: Level::Note, seen: seen.into(), advice: None, scope: Scope::All }
    }

    pub fn block(code: Code, seen: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { level: Level::Block, ..Self::note(code, seen).with_advice(advice) }
    }

    pub fn refusal(code: Code, seen: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { level: Level::Refuse, ..Self::block(code, seen, advice) }
    }

    pub fn with_advice(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    pub fn only_for(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn into_note(self) -> Self {
        Self { level: Level::Note, ..self }
    }

    /// Says where it was seen, as in `labels.csv: ` or `in the baseline, `.
    pub fn prefixed(self, place: &str) -> Self {
        Self { seen: format!("{place}{}", self.seen), ..self }
    }

    /// What was seen, and then the advice.
    pub fn text(&self) -> String {
        [&self.seen].into_iter().chain(&self.advice).join("; ")
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} [{}]", self.text(), self.code.name())
    }
}
