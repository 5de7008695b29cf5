//! Which frames a model was trained or fitted on, known by their pixels under any name and in any dataset.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use endolake_frames::Frame;
use endolake_io::hash::sha256;
use endolake_lake::{Artifact, Draft, Lake};

/// A short hash of each frame's content, one a line.
const FILE: &str = "seen.txt";

fn mark(frame: &Frame) -> Option<String> {
    frame.content_hash.as_ref().map(|hash| sha256(hash)[..16].to_owned())
}

pub struct Seen(HashSet<String>);

impl Seen {
    pub fn write(draft: &mut Draft, frames: &[Frame]) -> Result<()> {
        let lines: BTreeSet<String> = frames.iter().filter_map(mark).map(|mark| mark + "\n").collect();
        draft.write_blob(FILE, String::from_iter(lines).as_bytes())
    }

    /// What the artifact saw, and with `ancestors` also the models that it started from or is a copy of.
    pub fn read(lake: &Lake, artifact: &Artifact, ancestors: bool) -> Result<Self> {
        let parent = ["start", "model"].iter().find_map(|role| artifact.recipe.inputs.get(*role));
        let mut seen = match parent.filter(|_| ancestors) {
            Some(parent) => Self::read(lake, &lake.artifact(parent)?, true)?,
            None => Self(HashSet::new()),
        };
        if artifact.files_of(FILE).next().is_some() {
            seen.0.extend(str::from_utf8(&lake.read_blob(artifact, FILE)?)?.lines().map(str::to_owned));
        }
        Ok(seen)
    }

    pub fn contains(&self, frame: &Frame) -> bool {
        !self.0.is_empty() && mark(frame).is_some_and(|mark| self.0.contains(&mark))
    }
}
