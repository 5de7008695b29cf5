//! What a threshold, or a whole alert rule, is fitted for.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use endolake_frames::{Check, Code};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::settings::parse_value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdGoal {
    /// The most recall plus specificity.
    Youden,
    F1,
    /// At least this recall.
    Sensitivity(f64),
    /// The most recall with at least this specificity.
    Specificity(f64),
    /// The most lesions with at most this many false events a video.
    FalseEvents(f64),
    Found(RuleGoal),
    Fixed(f64),
}

impl FromStr for ThresholdGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        let rate = |text: &str| text.parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0);
        let goals = [
            (goal == "youden").then_some(Self::Youden),
            (goal == "f1").then_some(Self::F1),
            goal.strip_prefix("sensitivity>=").and_then(share).map(Self::Sensitivity),
            goal.strip_prefix("specificity>=").and_then(share).map(Self::Specificity),
            goal.strip_prefix("false_events_per_video<=").and_then(rate).map(Self::FalseEvents),
            goal.parse().ok().map(Self::Found),
            share(&goal).map(Self::Fixed),
        ];
        goals.into_iter().flatten().next().with_context(|| {
            format!(
                "a threshold is `youden`, `f1`, a probability, or a goal like `lesion_sensitivity.low>=0.9`, \
                 `patient_sensitivity.low>=0.9`, `false_events_per_video<=4`, `sensitivity>=0.95` or `specificity>=0.99`, not `{text}`"
            )
        })
    }
}

impl ThresholdGoal {
    /// What to know of a goal that the validation frames only just meet.
    pub fn caveat(self) -> Option<Check> {
        let is_bare = matches!(self, Self::Sensitivity(_) | Self::Found(RuleGoal { is_low_end: false, .. }));
        let seen = format!(
            "`{self}` holds on the validation frames, and on new patients only about half of the time"
        );
        is_bare.then(|| {
            Check::note(Code::Model, seen)
                .with_advice("a goal on `lesion_sensitivity.low` leaves room for them")
        })
    }
}

impl fmt::Display for ThresholdGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Youden => out.write_str("youden"),
            Self::F1 => out.write_str("f1"),
            Self::Sensitivity(recall) => write!(out, "sensitivity>={recall}"),
            Self::Specificity(share) => write!(out, "specificity>={share}"),
            Self::FalseEvents(rate) => write!(out, "false_events_per_video<={rate}"),
            Self::Found(goal) => goal.fmt(out),
            Self::Fixed(threshold) => threshold.fmt(out),
        }
    }
}

impl Serialize for ThresholdGoal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Fixed(threshold) => out.serialize_f64(*threshold),
            goal => out.collect_str(goal),
        }
    }
}

impl<'de> Deserialize<'de> for ThresholdGoal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

/// A share of the lesions, or of the patients who have one, that must be found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleGoal {
    pub(super) metric: &'static str,
    /// Whether the low end of its interval must reach the share.
    pub(super) is_low_end: bool,
    pub(super) least: f64,
}

impl FromStr for RuleGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        let read = || {
            let (subject, least) = goal.split_once(">=")?;
            let name = subject.strip_suffix(".low").unwrap_or(subject);
            let metric =
                ["lesion_sensitivity", "patient_sensitivity"].into_iter().find(|metric| *metric == name)?;
            Some(Self { metric, is_low_end: name != subject, least: share(least)? })
        };
        read().with_context(|| {
            format!("the goal of an alert rule is like `lesion_sensitivity.low>=0.9` or `patient_sensitivity.low>=0.9`, not `{text}`")
        })
    }
}

impl fmt::Display for RuleGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}>={}", self.metric, if self.is_low_end { ".low" } else { "" }, self.least)
    }
}

impl Serialize for RuleGoal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RuleGoal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

fn share(text: &str) -> Option<f64> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn goals_are_stored_as_they_are_written() {
        for written in [
            "\"youden\"",
            "\"f1\"",
            "\"sensitivity>=0.95\"",
            "0.4",
            "\"patient_sensitivity.low>=0.9\"",
            "\"false_events_per_video<=2\"",
        ] {
            let goal: ThresholdGoal = serde_json::from_str(written).unwrap();
            assert_eq!(serde_json::to_string(&goal).unwrap(), written);
        }
        assert!("sensitivity>=95".parse::<ThresholdGoal>().is_err());
        assert!("recall>=0.9".parse::<RuleGoal>().is_err());
    }
}
