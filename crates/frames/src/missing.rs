//! The labels that found no score, as each way to an evaluation hands them over.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Frame, SPLIT, Scored};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MissingLabels {
    pub labels: Vec<MissingLabel>,
    /// False where the labels came only with the scores, so that nobody knows what was left out.
    pub are_apart: bool,
    /// By video, the class of every frame that the labels do not mention. A gap in its scores then lacks such frames.
    pub class_of_the_rest: BTreeMap<String, String>,
    /// Every class of the labels, scored or not.
    pub classes: BTreeSet<String>,
}

/// A labelled still, frame or interval. Some frames of an interval may have a score.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MissingLabel {
    /// `0..=0` for a still.
    pub frames: RangeInclusive<i64>,
    /// Its video or key, classes, patient and attributes. The split is among the attributes.
    #[serde(serialize_with = "write_shared", deserialize_with = "read_shared")]
    pub about: Arc<Frame>,
}

impl MissingLabels {
    /// Adds a frame that stands for those up to `last`. Neighbours that say the same share their memory.
    pub fn push(&mut self, mut frame: Frame, last: Option<i64>) {
        frame.attributes.extend(frame.split.take().map(|split| (SPLIT.to_owned(), split)));
        let Frame { frame_key, video_id, frame_number, patient_id, labels, attributes, .. } = frame;
        let frame_key = if video_id.is_some() { String::new() } else { frame_key };
        let about = Frame { frame_key, video_id, patient_id, labels, attributes, ..Frame::default() };
        let first = frame_number.unwrap_or(0);
        let frames = first..=last.unwrap_or(first);
        match self.labels.last().is_some_and(|previous| *previous.about == about) {
            true => self.push_like_the_last(frames),
            false => self.labels.push(MissingLabel { frames, about: Arc::new(about) }),
        }
    }

    /// Adds frames of which the labels say what they said of those before.
    pub fn push_like_the_last(&mut self, frames: RangeInclusive<i64>) {
        let previous = self.labels.last_mut().expect("a label came before");
        if frames.start().checked_sub(*previous.frames.end()) == Some(1) {
            previous.frames = *previous.frames.start()..=*frames.end();
        } else {
            let about = previous.about.clone();
            self.labels.push(MissingLabel { frames, about });
        }
    }

    /// Adds the label of a row that is about to lose its score.
    pub fn push_row(&mut self, scored: &Scored, row: usize) {
        let Some(labels) = scored.labels.get(row) else { return };
        let attribute = |(name, column): &(String, crate::Dictionary<String>)| {
            Some((name.clone(), column.get(row)?.to_owned()))
        };
        let frame = Frame {
            frame_key: scored.frame_key(row),
            video_id: scored.video.get(row).map(str::to_owned),
            frame_number: Some(scored.frame_number[row]),
            patient_id: scored.patient.get(row).map(str::to_owned),
            labels: labels.into_iter().map(str::to_owned).collect(),
            attributes: scored.attributes.iter().filter_map(attribute).collect(),
            ..Frame::default()
        };
        self.push(frame, None);
    }
}

impl MissingLabel {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.about.attributes.get(name).map(String::as_str)
    }
}

fn write_shared<S: Serializer>(frame: &Arc<Frame>, out: S) -> Result<S::Ok, S::Error> {
    Frame::serialize(frame, out)
}

fn read_shared<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Frame>, D::Error> {
    Frame::deserialize(input).map(Arc::new)
}
