//! Every metric of one problem and of its groups, with its bootstrap draws, from the states of all parts.

mod areas;
mod bootstrap;

mod box_precision;
mod curves;
mod event_curves;
mod exact;
mod froc;
mod group_totals;
mod interval;
mod problem;
mod risk_coverage;
mod samples;
mod sources;
mod spread;
mod walks;

pub use self::bootstrap::{Draws, ENOUGH_CLUSTERS, FEWEST_CLUSTERS};
pub use self::exact::{clopper_pearson, normal_reach};
pub use self::froc::{FLOOD, add_steps, best_point};
pub use self::interval::Estimate;
pub use self::problem::{Charts, Estimates, GroupEstimates};
pub use self::samples::Samples;
pub use self::sources::Sources;
pub use self::spread::student_reach;
