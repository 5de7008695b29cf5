//! A dataset: its frames read, checked, split and stored.

mod assemble;
mod assembly;
mod balance;
mod corrections;
mod folds;
mod frames;
mod numbering;
mod pictured;
mod pictures;
mod reading;
mod remembered;
mod scope;
mod shards;
mod sources;
mod split;
mod store;
mod summary;
mod tables;

use anyhow::Result;
use endolake_frames::{Checks, Frame, Reading};
use endolake_lake::{Artifact, Built, Lake, check_name};

use self::assembly::NO_LABELS;
pub use self::frames::LeftOutLabel;
use self::reading::{Dataset, read};
use self::remembered::Remembered;
use self::store::store;
pub use self::summary::DatasetSummary;
use super::settings::DatasetSettings;
use crate::meaning::frame_table::VIDEO_OF_STILL;

/// The video that a frame comes from. A still may have one, without a place in it.
pub fn video_of(frame: &Frame) -> Option<&str> {
    frame.video_id.as_ref().or_else(|| frame.attributes.get(VIDEO_OF_STILL)).map(String::as_str)
}

/// Reads a dataset and stores it under `name`. The caller shows the summary's checks.
pub fn ingest(lake: &Lake, name: &str, settings: &DatasetSettings) -> Result<Built> {
    check_name(name)?;
    settings.check()?;
    let reading = Remembered::of(name, settings)?;
    let trusted = reading.as_ref().filter(|_| !settings.recheck);
    if let Some(artifact) = trusted.map_or(Ok(None), |reading| reading.recall(lake, name))? {
        return Ok(Built { artifact, is_new: false });
    }
    let dataset = read(settings, Some((lake, name)))?;
    // An image that only a table names, and a video that ffmpeg refused, can change while no listing does.
    let reading = reading.filter(|_| !dataset.follows_paths && dataset.rejects.is_empty());
    let built = store(lake, name, settings, dataset)?;
    if let Some(reading) = reading {
        reading.remember(Remembered::of(name, settings)?, lake, name, &built.artifact)?;
    }
    Ok(built)
}

/// An evaluation's id includes the dataset's, which must not change with a file that is not scored. So checks and
/// rejects are not stored, and the checks are returned.
pub fn ingest_pictures(lake: &Lake, name: &str, settings: DatasetSettings) -> Result<(Artifact, Checks)> {
    let settings = DatasetSettings { is_for_predictions: true, ..settings };
    check_name(name)?;
    settings.check()?;
    let mut dataset = read(&settings, Some((lake, name)))?;
    dataset.rejects.clear();
    let checks = std::mem::take(&mut dataset.checks);
    Ok((store(lake, name, &settings, dataset)?.artifact, checks))
}

/// The frames with the splits that their files give them, and checks. A frame comes once for each of its splits.
pub fn read_unsplit(settings: &DatasetSettings) -> Result<(Vec<Frame>, Checks, Reading)> {
    let Dataset { mut frames, mut checks, reading, .. } = read(settings, None)?;
    checks.retain(|check| check.seen != NO_LABELS);
    let (mut all, mut further) = (Vec::new(), Vec::new());
    for scope in frames.scopes() {
        let shard = frames.take(&scope)?;
        all.extend(shard.frames.iter());
        further.extend(
            shard
                .further_splits
                .into_iter()
                .map(|(row, split)| Frame { split: Some(split), ..shard.frames.frame(row) }),
        );
    }
    all.extend(further);
    Ok((all, checks, reading))
}
