//! Alert rules other than the evaluation's own: what they would do, and which to choose.

mod abstention;
mod fit;
mod goals;
mod lesion_goals;
mod sweep;
mod trials;

pub use self::abstention::{Abstention, try_abstaining};
pub use self::fit::{fit_finding_thresholds, fit_rule, fit_threshold};
pub use self::goals::{RuleGoal, ThresholdGoal};
pub use self::sweep::try_sweep;
pub use self::trials::Trials;
#[cfg(test)]
pub use self::trials::try_rules;
