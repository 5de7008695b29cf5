//! Gives a predictions file its pictures, as a dataset of the same frames.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use endolake_frames::Scored;
use endolake_ingest::{
    CountFrames, DatasetSettings, DatasetSummary, OnBadFrame, PredictionInput, ingest_pictures, one_or_many,
};
use endolake_io::{Location, TempFolder, log, text};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::Parts;
use parquet::arrow::ArrowWriter;
use serde::Deserialize;
use serde_json::json;

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Pictures, for the report, `view` and clips")]
pub struct PictureFiles {
    /// A folder or an archive with the frames as images. May be repeated
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "one_or_many")]
    images: Vec<Location>,
    /// A video file, or a folder or an archive of them. May be repeated
    #[arg(long, value_name = "PATH")]
    #[serde(deserialize_with = "one_or_many")]
    videos: Vec<Location>,
    /// The number that the predictions give a video file's first frame [default: 0]
    #[arg(long, value_name = "N", requires = "videos")]
    first_frame: Option<u32>,
    /// How a video file with dropped frames is numbered [default: decoded]
    #[arg(long, value_enum, value_name = "HOW", requires = "videos")]
    count_frames: Option<CountFrames>,
}

impl PictureFiles {
    pub const KEYS: [&str; 4] = ["images", "videos", "first_frame", "count_frames"];

    /// The command line's parser checks this itself.
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.videos.is_empty() || (self.first_frame.is_none() && self.count_frames.is_none()),
            "`first_frame` and `count_frames` number the frames of `videos`; `label_offset` shifts the labels"
        );
        Ok(())
    }

    pub fn resolve_paths(&mut self, base: &Location) {
        self.images.iter_mut().chain(&mut self.videos).for_each(|location| location.resolve(base));
    }

    pub fn are_given(&self) -> bool {
        !self.images.is_empty() || !self.videos.is_empty()
    }

    /// Stores the dataset under `name`. Frames are matched with files as those of any table are.
    pub fn ingest(
        &self,
        lake: &Lake,
        name: &str,
        parts: &Parts,
        input: &PredictionInput,
    ) -> Result<Artifact> {
        let folder = TempFolder::new()?;
        let keys = folder.path().join("predictions.parquet");
        write_keys(parts, &keys)?;
        let settings = DatasetSettings {
            metadata: vec![Location::Local(keys)],
            images: self.images.clone(),
            videos: self.videos.clone(),
            first_frame: self.first_frame,
            count_frames: self.count_frames,
            name_pattern: input.name_pattern.clone(),
            stills: input.stills,
            on_bad_frame: OnBadFrame::Skip,
            split: serde_json::from_value(json!({"all": "test"}))?,
            ..DatasetSettings::default()
        };
        let advice = "the pictures cannot be matched with the predictions. A video is named by its file, and an image \
                      as <video>_<frame>.jpg or by --name-pattern";
        let (dataset, mut checks) = ingest_pictures(lake, name, settings).context(advice)?;
        let summary: DatasetSummary = dataset.details()?;
        let lacking = summary.frames - summary.frames_with_pixels;
        ensure!(lacking < parts.overview.frames, advice);
        if lacking > 0 {
            checks.note(format!(
                "there is no picture for {lacking} of {}",
                text::count(parts.overview.frames, "frame")
            ));
        }
        log::warn_all(checks.prefixed(&format!("{name}: ")));
        Ok(dataset)
    }
}

fn write_keys(parts: &Parts, file: &Path) -> Result<()> {
    let (has_videos, has_stills, mut writer) =
        (!parts.overview.videos.is_empty(), !parts.overview.stills.is_empty(), None);
    for (part, ..) in parts.with_rows() {
        let columns = keys(&part.load_keys(&parts.workspace.scratch)?.0)
            .into_iter()
            .zip([has_videos, has_videos, has_stills, has_stills]);
        let columns =
            columns.filter(|(_, is_filled)| *is_filled).map(|((name, cells), _)| (name, cells, true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
        let opened = writer
            .take()
            .map_or_else(|| ArrowWriter::try_new(File::create(file)?, batch.schema(), None), Ok)?;
        writer.insert(opened).write(&batch)?;
    }
    writer.map(ArrowWriter::close).transpose()?;
    Ok(())
}

fn keys(scored: &Scored) -> [(&'static str, ArrayRef); 4] {
    let (rows, stills_from) = (|| 0..scored.len(), scored.video_frames());
    let numbers = rows().map(|row| (row < stills_from).then(|| scored.frame_number[row]));
    let paths = rows().map(|row| scored.still_keys.get(row.checked_sub(stills_from)?));
    let paths = Arc::new(StringArray::from_iter(paths));
    [
        ("video_id", Arc::new(StringArray::from_iter(rows().map(|row| scored.video.get(row))))),
        ("frame_number", Arc::new(Int64Array::from_iter(numbers))),
        ("path", paths.clone()),
        (super::STILL_KEY, paths),
    ]
}
