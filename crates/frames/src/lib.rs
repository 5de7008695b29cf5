//! What stages hand to each other: frames, their classes and scores, and the kinds of artifact that hold them.

mod agreement;
mod boxes;
mod checks;
pub mod classes;
mod columns;
mod descriptors;
mod dictionary;
mod finding_row;
mod frame;
pub mod kind;
mod missing;
mod ranges;
mod reading;
mod rectangle;
mod roles;
mod scored;
mod silence;
mod stills;
mod truths;
mod unscored;

pub use self::agreement::{Agreement, Readers};
pub use self::boxes::{BoxFacts, BoxKind, Boxes, BoxesBuilder, FrameBox};
pub use self::checks::{Check, Checks, Code, Level, Scope};
pub use self::columns::{Metadata, ScoreColumn, is_class_column, named_columns};
pub use self::descriptors::{Descriptor, Descriptors, DescriptorsBuilder, descriptor_array};
pub use self::dictionary::{ABSENT, Dictionary, DictionaryBuilder, DictionaryValue};
pub use self::finding_row::FindingRow;
pub use self::frame::{
    Frame, TEST, TRAIN, Unit, VALIDATION, is_dense, most_common_step, part_frames, split_name, usual_split,
    video_frame_key,
};
pub use self::missing::{MissingLabel, MissingLabels};
pub use self::ranges::coalesce_ranges;
pub use self::reading::{ColumnReading, Reading, TableReading};
pub use self::rectangle::{LARGEST_SHARE, Rectangle, SHARES, covered_share, picture_size};
pub use self::roles::{ClassRole, ClassRoles, NO_LESIONS};
pub use self::scored::{CAPTURE_RATE, ClassScores, LESION_ID, SOURCE_VIDEO, SPLIT, ScoreSet, Scored};
pub use self::truths::{Signs, Truths};
pub use self::unscored::{Accounting, LabelRun, Omissions, Silence, Unscored, merged};
