//! What is kept of a part once it has been measured. A state holds no frame, and those of all parts merge.

mod bins;
mod confusion;
mod group_state;
mod groups;
mod label_doubt;
mod labels_hash;
mod patients;
mod problem_state;
mod quality_bins;
mod review;
mod tally;
mod trace;

pub use self::confusion::ClassMetrics;
pub use self::group_state::GroupState;
pub use self::label_doubt::SIMILAR_FRAMES;
pub use self::problem_state::{CellFacts, ProblemState};
pub use self::review::{MOST_SUSPECTS, SUSPECT_LABEL};
pub use self::tally::{Tally, WorstSegments};
pub use self::trace::{Trace, VideoTrace};
