//! Every metric of one problem and of its groups, with its bootstrap draws, from the states of all parts.

mod areas;
mod bootstrap;
mod bounds;
#[cfg(test)]
mod coverage;
mod curves;
mod event_curves;
mod froc;
mod group_totals;
mod interval;
mod problem;
mod risk_coverage;
mod sources;
mod walks;

pub use self::bootstrap::{ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
pub use self::bounds::Z;
pub use self::froc::FLOOD;
pub use self::interval::Estimate;
pub use self::problem::{Charts, Estimates, GroupEstimates};
pub use self::sources::Sources;
