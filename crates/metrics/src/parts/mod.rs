//! Scored frames in parts of whole videos. No metric reaches across videos, so each part is worked on alone, here or on
//! an executor. Memory then follows the largest video and the count of videos, and not the count of frames.

mod accounting;
mod collection;
mod coverage;
mod hash;
mod overview;
mod part;
mod workspace;

pub use self::accounting::Account;
pub use self::collection::{Asking, Change, Changing, Edits, Excluded, NewPart, Parts, Question};
pub use self::hash::{HashVideos, content_hash};
pub use self::overview::Overview;
pub use self::part::{Contents, Part};
pub use self::workspace::{Engine, Task, WorkOrder, Workspace, side_by_side};
