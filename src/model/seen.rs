//! Which frames a model was trained, chosen or fitted on, known by their pixels under any name and in any dataset.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use endolake_frames::Frame;
use endolake_ingest::video_of;
use endolake_io::hash::sha256;
use endolake_lake::{Artifact, Draft, Lake};

/// What frames were used for. Each use has a file with a short hash of each frame's content, video and patient, one a line.
#[derive(Clone, Copy)]
pub enum Use {
    Learning,
    /// Of the epoch to keep.
    Choice,
}

impl Use {
    fn file(self) -> &'static str {
        match self {
            Self::Learning => "seen.txt",
            Self::Choice => "chosen_on.txt",
        }
    }
}

fn mark(frame: &Frame) -> Option<String> {
    frame.content_hash.as_ref().map(|hash| sha256(hash)[..16].to_owned())
}

/// Of the frame's video and patient, by name.
fn marks_of_source(frame: &Frame) -> impl Iterator<Item = String> {
    let names = [("video", video_of(frame)), ("patient", frame.patient_id.as_deref())];
    names.into_iter().filter_map(|(noun, name)| Some(sha256(format!("{noun} {}", name?))[..16].to_owned()))
}

pub struct Seen(HashSet<String>);

impl Seen {
    pub fn write(draft: &mut Draft, used_for: Use, frames: &[Frame]) -> Result<()> {
        let lines: BTreeSet<String> = frames
            .iter()
            .flat_map(|frame| mark(frame).into_iter().chain(marks_of_source(frame)))
            .map(|mark| mark + "\n")
            .collect();
        draft.write_blob(used_for.file(), String::from_iter(lines).as_bytes())
    }

    pub fn read(lake: &Lake, artifacts: &[Artifact], used_for: Use) -> Result<Self> {
        let mut seen = HashSet::new();
        for artifact in
            artifacts.iter().filter(|artifact| artifact.files_of(used_for.file()).next().is_some())
        {
            seen.extend(
                str::from_utf8(&lake.read_blob(artifact, used_for.file())?)?.lines().map(str::to_owned),
            );
        }
        Ok(Self(seen))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, frames: &[Frame]) {
        self.0.extend(frames.iter().filter_map(mark));
    }

    /// Whether some frame of the same video or patient was used.
    pub fn contains_source_of(&self, frame: &Frame) -> bool {
        !self.0.is_empty() && marks_of_source(frame).any(|mark| self.0.contains(&mark))
    }

    pub fn contains(&self, frame: &Frame) -> bool {
        !self.0.is_empty() && mark(frame).is_some_and(|mark| self.0.contains(&mark))
    }
}

/// A model, and those that it started from or is a copy of.
pub fn with_ancestors(lake: &Lake, model: &Artifact) -> Result<Vec<Artifact>> {
    let mut line = vec![model.clone()];
    while let Some(parent) =
        ["start", "model"].iter().find_map(|role| line[line.len() - 1].recipe.inputs.get(*role))
    {
        line.push(lake.artifact(parent)?);
    }
    Ok(line)
}
