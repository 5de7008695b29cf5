//! What a threshold, or a whole alert rule, is fitted for.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::settings::parse_value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdGoal {
    /// The most recall plus specificity.
    Youden,
    F1,
    /// At least this recall.
    Sensitivity(f64),
    Fixed(f64),
}

impl FromStr for ThresholdGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        Ok(match (goal.as_str(), goal.strip_prefix("sensitivity>=").and_then(share), share(&goal)) {
            ("youden", ..) => Self::Youden,
            ("f1", ..) => Self::F1,
            (_, Some(recall), _) => Self::Sensitivity(recall),
            (.., Some(threshold)) => Self::Fixed(threshold),
            _ => bail!("a threshold is `youden`, `f1`, `sensitivity>=0.95` or a probability, not `{text}`"),
        })
    }
}

impl fmt::Display for ThresholdGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Youden => out.write_str("youden"),
            Self::F1 => out.write_str("f1"),
            Self::Sensitivity(recall) => write!(out, "sensitivity>={recall}"),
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

/// The fewest false alarms that still find this share of lesions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleGoal {
    pub lesion_sensitivity: f64,
}

impl FromStr for RuleGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        match goal.strip_prefix("lesion_sensitivity>=").and_then(share) {
            Some(lesion_sensitivity) => Ok(Self { lesion_sensitivity }),
            None => bail!("the goal of an alert rule is like `lesion_sensitivity>=0.95`, not `{text}`"),
        }
    }
}

impl fmt::Display for RuleGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "lesion_sensitivity>={}", self.lesion_sensitivity)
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
        for written in ["\"youden\"", "\"f1\"", "\"sensitivity>=0.95\"", "0.4"] {
            let goal: ThresholdGoal = serde_json::from_str(written).unwrap();
            assert_eq!(serde_json::to_string(&goal).unwrap(), written);
        }
        assert!("sensitivity>=95".parse::<ThresholdGoal>().is_err());
        assert!("recall>=0.9".parse::<RuleGoal>().is_err());
    }
}
