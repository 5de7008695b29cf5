//! Gives a predictions file its pictures, as a dataset of the same frames.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use endolake_frames::Scored;
use endolake_ingest::{DatasetSettings, DatasetSummary, PredictionInput, ingest};
use endolake_io::{Location, text};
use endolake_lake::{Artifact, Lake};
use parquet::arrow::ArrowWriter;
use serde_json::json;
use tempfile::NamedTempFile;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Pictures, for the report, `view` and clips")]
pub struct PictureFiles {
    /// A folder or an archive with the frames as images. May be repeated
    #[arg(long, value_name = "PATH")]
    images: Vec<Location>,
    /// A video file, or a folder or an archive of them. May be repeated
    #[arg(long, value_name = "PATH")]
    videos: Vec<Location>,
    /// The number that the predictions give a video file's first frame [default: 0]
    #[arg(long, value_name = "N", requires = "videos")]
    first_frame: Option<u32>,
    /// How a video file with dropped frames is numbered [default: decoded, with a warning]
    #[arg(long, value_name = "HOW", value_parser = ["decoded", "timed"], requires = "videos")]
    count_frames: Option<String>,
}

impl PictureFiles {
    pub fn are_given(&self) -> bool {
        !self.images.is_empty() || !self.videos.is_empty()
    }

    /// Stores the dataset under `name`. Frames are matched with files as those of any table are.
    pub fn ingest(
        &self,
        lake: &Lake,
        name: &str,
        scored: &Scored,
        input: &PredictionInput,
    ) -> Result<Artifact> {
        let keys = write_keys(scored)?;
        let mut given = json!({
            "first_frame": self.first_frame, "count_frames": self.count_frames, "name_pattern": input.name_pattern,
            "stills": input.stills, "on_bad_frame": "skip", "split": {"all": "test"},
        });
        given.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        let settings = DatasetSettings {
            metadata: vec![Location::Local(keys.path().to_owned())],
            images: self.images.clone(),
            videos: self.videos.clone(),
            ..serde_json::from_value(given)?
        };
        let advice = "the pictures cannot be matched with the predictions. A video is named by its file, and an image \
                      as <video>_<frame>.jpg or by --name-pattern";
        let dataset = ingest(lake, name, &settings).context(advice)?.artifact;
        let summary: DatasetSummary = dataset.details()?;
        // Pictures that no prediction names are frames of the dataset too, and all of those have pixels.
        let lacking = summary.frames - summary.frames_with_pixels;
        ensure!(lacking < scored.len(), advice);
        if lacking > 0 {
            tracing::warn!("there is no picture for {} of {}", lacking, text::count(scored.len(), "frame"));
        }
        let is_about_files = |warning: &&String| {
            warning.contains("ffmpeg") || warning.contains("count_frames") || warning.contains("rejects")
        };
        summary.warnings.iter().filter(is_about_files).for_each(|warning| tracing::warn!("{warning}"));
        Ok(dataset)
    }
}

fn write_keys(scored: &Scored) -> Result<NamedTempFile> {
    let (rows, stills_from) = (|| 0..scored.len(), scored.video_frames());
    let numbers = rows().map(|row| (row < stills_from).then(|| scored.frame_number[row]));
    let paths = rows().map(|row| scored.still_keys.get(row.checked_sub(stills_from)?));
    let paths = Arc::new(StringArray::from_iter(paths));
    let columns: [(&str, ArrayRef); 4] = [
        ("video_id", Arc::new(StringArray::from_iter(rows().map(|row| scored.video.get(row))))),
        ("frame_number", Arc::new(Int64Array::from_iter(numbers))),
        ("path", paths.clone()),
        (super::STILL_KEY, paths),
    ];
    let batch = RecordBatch::try_from_iter(
        columns.into_iter().filter(|(_, cells)| cells.null_count() < cells.len()),
    )?;
    let file = tempfile::Builder::new().prefix("predictions-").suffix(".parquet").tempfile()?;
    let mut writer = ArrowWriter::try_new(file.as_file(), batch.schema(), None)?;
    writer.write(&batch)?;
    writer.close()?;
    Ok(file)
}
