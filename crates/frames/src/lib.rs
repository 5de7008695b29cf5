//! What stages hand to each other: frames, their classes and scores, and the kinds of artifact that hold them.

pub mod classes;
mod dictionary;
mod frame;
pub mod kind;
mod roles;
mod scored;
mod truths;
mod unscored;

pub use self::dictionary::{ABSENT, Dictionary, DictionaryBuilder, DictionaryValue};
pub use self::frame::{Frame, TEST, TRAIN, Unit, VALIDATION, most_common_step, video_frame_key};
pub use self::roles::{ClassRole, ClassRoles, NO_LESIONS};
pub use self::scored::{ClassScores, LESION_ID, RawScores, Scored};
pub use self::truths::Truths;
pub use self::unscored::{LabelRun, Unscored};
