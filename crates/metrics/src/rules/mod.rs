//! Alert rules other than the evaluation's own: what they would do, and which to choose.

mod abstention;
mod fit;
mod sweep;
mod trials;

pub use self::abstention::{Abstention, abstention};
pub use self::fit::{RuleGoal, ThresholdGoal, fit_finding_thresholds, fit_rule, fit_threshold};
pub use self::sweep::sweep;
#[cfg(test)]
pub use self::trials::try_rules;
