//! Which ffmpeg decoded a video for its features. Versions differ a little in how they scale and convert colours.

use std::collections::BTreeSet;

use endolake_frames::{Check, Code};
use endolake_io::text;
use endolake_lake::Artifact;
use serde::{Deserialize, Serialize};

/// The details of the features of a video file.
#[derive(Serialize, Deserialize)]
pub struct Decoding {
    pub ffmpeg: String,
}

/// Those that are on record.
pub fn ffmpeg_versions(units: &[Artifact]) -> BTreeSet<String> {
    units.iter().filter_map(|unit| Some(unit.details::<Decoding>().ok()?.ffmpeg)).collect()
}

pub fn note_on_mixed(versions: &BTreeSet<String>) -> Option<Check> {
    (versions.len() > 1).then(|| {
        let seen = format!(
            "the dataset's features come from more than one version of ffmpeg ({}), whose pixels may differ",
            text::list(versions)
        );
        Check::note(Code::Input, seen).with_advice("for features of one version, infer into a new lake")
    })
}
