//! The pixels behind an evaluation's frames, for people to look at.

mod attach;
mod overlay;
mod seeker;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_null};
use endolake_frames::Frame;
use endolake_image::Rgb;
use endolake_lake::{Artifact, Lake, to_rows};

pub use self::attach::PictureFiles;
pub use self::overlay::{Drawing, Overlay};
pub use self::seeker::FrameSeeker;

/// Among an evaluation's inputs: the dataset that gives a predictions file its pixels.
pub const ROLE: &str = "pictures";
/// In that dataset: the attribute with a still's key, where the image's own path starts from another folder.
const STILL_KEY: &str = "key_in_predictions";
const COLUMNS: [&str; 6] =
    ["frame_key", "video_id", "frame_number", "source", "source_member", "content_hash"];

pub struct Pictures<'a> {
    lake: &'a Lake,
    dataset: Artifact,
}

impl<'a> Pictures<'a> {
    pub fn exist(evaluation: &Artifact) -> bool {
        dataset_of(evaluation).is_some()
    }

    pub fn of(lake: &'a Lake, evaluation: &Artifact) -> Result<Self> {
        let dataset = dataset_of(evaluation)
            .context("the evaluation has no pictures; give `eval` its --images or --videos")?;
        Ok(Self::of_dataset(lake, lake.artifact(dataset)?))
    }

    pub fn of_dataset(lake: &'a Lake, dataset: Artifact) -> Self {
        Self { lake, dataset }
    }

    /// Visits those of the videos that have pixels, in one pass over the dataset.
    pub fn for_each_seeker(
        &self,
        videos: &HashSet<&str>,
        mut visit: impl FnMut(Result<FrameSeeker>) -> Result<()>,
    ) -> Result<()> {
        let mut frames: Vec<Frame> = Vec::new();
        for batch in self.lake.read_batches(&self.dataset, "frames", &COLUMNS) {
            let batch = batch?;
            let is_wanted =
                batch["video_id"].as_string::<i32>().iter().map(|id| Some(videos.contains(id?))).collect();
            for frame in with_pixels(&batch, &is_wanted)? {
                if frames.last().is_some_and(|last| last.video_id != frame.video_id) {
                    visit(FrameSeeker::new(std::mem::take(&mut frames)))?;
                }
                frames.push(frame);
            }
        }
        if !frames.is_empty() {
            visit(FrameSeeker::new(frames))?;
        }
        Ok(())
    }

    pub fn seeker(&self, video: &str) -> Result<Option<FrameSeeker>> {
        let mut found = None;
        self.for_each_seeker(&HashSet::from([video]), |seeker| seeker.map(|seeker| found = Some(seeker)))?;
        Ok(found)
    }

    /// By key, what `keep` makes of each frame whose picture can be read. Each is given as its key and its video.
    pub fn by_key<T>(
        &self,
        frames: &[(&str, Option<&str>)],
        keep: impl Fn(&Frame, Rgb) -> Result<T>,
    ) -> Result<HashMap<String, T>> {
        let (keys, mut kept) = (frames.iter().map(|(key, _)| *key).collect::<HashSet<_>>(), HashMap::new());
        let mut read = |seeker: FrameSeeker| {
            let rows = Vec::from_iter(
                (0..seeker.frames.len()).filter(|&row| keys.contains(&*seeker.frames[row].frame_key)),
            );
            let pictures = seeker.read_skipping_missing(&rows, &keep, &mut Vec::new());
            kept.extend(
                pictures.into_iter().map(|(row, picture)| (seeker.frames[row].frame_key.clone(), picture)),
            );
        };
        let videos: HashSet<&str> = frames.iter().filter_map(|(_, video)| *video).collect();
        if !videos.is_empty() {
            self.for_each_seeker(&videos, |seeker| {
                seeker.into_iter().for_each(&mut read);
                Ok(())
            })?;
        }
        if frames.iter().any(|(_, video)| video.is_none()) {
            read(self.stills(&keys)?);
        }
        Ok(kept)
    }

    /// Those of the stills that have pixels, under the keys that the evaluation has for them.
    pub fn stills(&self, keys: &HashSet<&str>) -> Result<FrameSeeker> {
        let (columns, mut stills) = ([&COLUMNS[..], &["attributes"]].concat(), Vec::new());
        for batch in self.lake.read_batches(&self.dataset, "frames", &columns) {
            let batch = batch?;
            for mut still in with_pixels(&batch, &is_null(&batch["video_id"])?)? {
                still.frame_key = still.attributes.remove(STILL_KEY).unwrap_or(still.frame_key);
                stills.extend(keys.contains(still.frame_key.as_str()).then_some(still));
            }
        }
        FrameSeeker::new(stills)
    }
}

fn dataset_of(evaluation: &Artifact) -> Option<&String> {
    ["dataset", ROLE].into_iter().find_map(|role| evaluation.recipe.inputs.get(role))
}

fn with_pixels(batch: &RecordBatch, is_wanted: &BooleanArray) -> Result<Vec<Frame>> {
    let mut frames: Vec<Frame> = to_rows(&filter_record_batch(batch, is_wanted)?)?;
    frames.retain(Frame::has_pixels);
    Ok(frames)
}
