//! What stages hand to each other: frames, their classes and scores, and the kinds of artifact that hold them.

pub mod classes;
mod dictionary;
mod frame;
pub mod kind;
mod scored;

pub use self::dictionary::{ABSENT, Dictionary, DictionaryBuilder, DictionaryValue};
pub use self::frame::{Frame, TEST, TRAIN, Unit, VALIDATION, video_frame_key};
pub use self::scored::{ClassScores, Scored};
