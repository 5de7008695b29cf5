//! A dataset in the lake, as the stages after ingest read it.

use std::collections::HashMap;
use std::iter;

use anyhow::{Context, Result, bail};
use arrow::array::{Array, AsArray};
use arrow::compute::filter_record_batch;
use endolake_frames::classes::{is_among, is_normal};
use endolake_frames::{FindingRow, Frame, NO_LESIONS, TEST, kind};
use endolake_ingest::{DatasetSummary, pixels};
use endolake_io::hash::sha256_of_written;
use endolake_io::text;
use endolake_lake::{Artifact, Lake, split_reference, to_rows};
use endolake_metrics::Selection;
use itertools::Itertools;
use sha2::Digest;

use crate::model::{Model, Usage};

#[derive(Clone, Debug)]
pub struct Dataset {
    pub name: String,
    pub artifact: Artifact,
    pub summary: DatasetSummary,
}

impl Dataset {
    pub fn open(name: &str, artifact: Artifact) -> Result<Self> {
        Ok(Self { name: name.to_owned(), summary: artifact.details()?, artifact })
    }

    /// Finds `NAME` or `NAME@ID`.
    pub fn resolve(lake: &Lake, reference: &str) -> Result<Self> {
        Self::open(split_reference(reference).0, lake.resolve(kind::DATASET, reference)?)
    }

    /// `None` for all its frames.
    pub fn judged_split(&self, selection: &Selection) -> Result<Option<String>> {
        let splits = self.summary.splits.keys().map(String::as_str).collect();
        selection.split_among(&splits, TEST).with_context(|| format!("in the dataset `{}`", self.name))
    }

    /// The normal classes of these labels: the dataset's own list, or else those that it shares with the model.
    pub fn normal_for(&self, model: &Model) -> Vec<String> {
        if !self.summary.normal.is_empty() {
            return self.summary.normal.clone();
        }
        let Usage { classes, normal, .. } = &model.card.usage;
        let is_normal = |label: &&String| {
            if is_among(label, classes) { is_among(label, normal) } else { is_normal(label, &[]) }
        };
        self.summary.classes.keys().filter(is_normal).cloned().collect()
    }

    /// The lesion classes of these labels: the dataset's own list, or else all that are not normal and not context to
    /// the model. Empty when that is every class that is not normal.
    pub fn lesions_for(&self, model: &Model) -> Vec<String> {
        let (context, normal) = (&model.card.usage.context, self.normal_for(model));
        let classes = || self.summary.classes.keys();
        if !self.summary.lesion.is_empty() || !classes().any(|class| is_among(class, context)) {
            return self.summary.lesion.clone();
        }
        let lesions = classes().filter(|class| !is_among(class, context) && !is_normal(class, &normal));
        let lesions: Vec<String> = lesions.cloned().collect();
        if lesions.is_empty() { vec![NO_LESIONS.to_owned()] } else { lesions }
    }

    /// The frames that have pixels, in the order in which their features and predictions are stored.
    pub fn frames_with_pixels<'a>(&'a self, lake: &'a Lake) -> impl Iterator<Item = Result<Frame>> + 'a {
        let frames = lake.rows::<Frame>(&self.artifact, "frames");
        frames.filter_ok(Frame::has_pixels)
    }

    /// Whether the pixels of any frame come from a video file.
    pub fn has_video_files(&self, lake: &Lake) -> Result<bool> {
        for batch in lake.read_batches(&self.artifact, "frames", &["content_hash"]) {
            if batch?["content_hash"].as_string::<i32>().iter().flatten().any(pixels::hash_is_of_video_frame)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The frames that have pixels, one unit of work at a time.
    pub fn units<'a>(&'a self, lake: &'a Lake) -> impl Iterator<Item = Result<Vec<Frame>>> + 'a {
        let mut frames = self.frames_with_pixels(lake).peekable();
        iter::from_fn(move || {
            let first = frames.next()?;
            let unit = first.as_ref().ok().map(Frame::unit);
            let rest = iter::from_fn(|| frames.next_if(|next| next.as_ref().ok().map(Frame::unit) == unit));
            Some(iter::once(first).chain(rest).collect())
        })
    }

    /// Some of the frames that have pixels.
    pub fn frames_where(&self, lake: &Lake, wanted: impl Fn(&Frame) -> bool) -> Result<Vec<Frame>> {
        self.frames_with_pixels(lake).filter_ok(wanted).collect()
    }

    /// The labelled frames of a split that have pixels.
    pub fn labelled_in(&self, lake: &Lake, split: &str) -> Result<Vec<Frame>> {
        self.frames_where(lake, |frame| frame.split.as_deref() == Some(split) && !frame.labels.is_empty())
    }

    /// The same, where having none is an error.
    pub fn labelled(&self, lake: &Lake, split: &str) -> Result<Vec<Frame>> {
        let frames = self.labelled_in(lake, split)?;
        if frames.is_empty() {
            bail!(
                "the dataset `{}` has no labelled frame with pixels in the split `{split}`; its splits are {}",
                self.name,
                text::list(self.summary.splits.keys())
            );
        }
        Ok(frames)
    }
}

/// By frame key, the rows of a dataset's `findings` that have a box.
pub fn true_boxes(
    lake: &Lake,
    dataset: &Artifact,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<HashMap<String, Vec<FindingRow>>> {
    let mut rows = Vec::<FindingRow>::new();
    for batch in lake.read_batches(dataset, "findings", &[]) {
        let batch = batch?;
        let keys = batch["frame_key"].as_string::<i32>().iter().enumerate();
        let has_box = keys.map(|(row, key)| Some(batch["x_min"].is_valid(row) && is_wanted(key?))).collect();
        rows.extend(to_rows(&filter_record_batch(&batch, &has_box)?)?);
    }
    Ok(rows.into_iter().into_group_map_by(|row| row.frame_key.clone()))
}

/// A hash of the frames' identity and pixels.
pub fn hash_pixels(frames: &[Frame]) -> Result<String> {
    hash_each(frames, |frame| (&frame.frame_key, &frame.video_id, frame.frame_number, &frame.content_hash))
}

/// A hash of the frames' pixels and labels: all that training on them, or fitting to them, depends on.
pub fn hash_examples(frames: &[Frame]) -> Result<String> {
    hash_each(frames, |frame| (&frame.frame_key, &frame.content_hash, &frame.labels))
}

fn hash_each<'a, T: serde::Serialize>(frames: &'a [Frame], part: impl Fn(&'a Frame) -> T) -> Result<String> {
    sha256_of_written(|hasher| {
        for frame in frames {
            hasher.update(serde_json::to_vec(&part(frame))?);
        }
        if frames.iter().any(pixels::is_in_video_file) {
            hasher.update(pixels::VIDEO_LOGIC);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use endolake_io::hash::sha256;

    use super::*;

    #[test]
    fn images_keep_the_hashes_of_format_one_and_a_video_file_does_not() -> Result<()> {
        for (content_hash, is_kept) in [("ab", true), ("ab#7", false)] {
            let frames = [Frame {
                frame_key: "k".into(),
                content_hash: Some(content_hash.into()),
                ..Frame::default()
            }];
            assert_eq!(
                hash_pixels(&frames)? == sha256(format!(r#"["k",null,null,"{content_hash}"]"#)),
                is_kept
            );
            assert_eq!(hash_examples(&frames)? == sha256(format!(r#"["k","{content_hash}",[]]"#)), is_kept);
        }
        Ok(())
    }
}
