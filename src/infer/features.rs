//! A dataset's features: made where the lake lacks them, and read back.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Float32Type;
use endolake_frames::Frame;
use endolake_io::progress::Progress;
use endolake_io::{TempFolder, log, text};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::TABLES;
use endolake_nn::{Precision, Weights};
use itertools::Itertools;

use super::feed::{self, Unit};
use super::pending::{CLEAN, PendingFeatures, network, unit};
use super::{Compute, Shard, decoding};
use crate::dataset::Dataset;
use crate::model::Model;

/// A dataset's stored features.
pub struct Features {
    /// In the dataset's order.
    pub units: Vec<Artifact>,
    pub width: usize,
    pub frames: usize,
    pub inferred_frames: usize,
}

/// Those of one unit of work, if the lake has them.
pub fn stored_features(
    lake: &Lake,
    frames: Vec<Frame>,
    model: &Model,
    precision: Precision,
) -> Result<Option<Artifact>> {
    lake.find(&unit(frames, CLEAN, model, precision)?.versions[0].recipe)
}

pub fn features(lake: &Lake, dataset: &Dataset, model: &Model, compute: &Compute) -> Result<Features> {
    of_shard(lake, dataset, model, compute, Shard::WHOLE)
}

pub(super) fn of_shard(
    lake: &Lake,
    dataset: &Dataset,
    model: &Model,
    compute: &Compute,
    shard: Shard,
) -> Result<Features> {
    ensure!(
        dataset.summary.frames_with_pixels > 0,
        "the dataset `{}` has no pixels; ingest it with its images or videos",
        dataset.name
    );
    let units = || shard.of(dataset.units(lake));
    let pending = PendingFeatures::new(lake, units(), model, CLEAN, compute)?;
    let (frames, inferred_frames) = (pending.frames(), pending.pictures());
    let units = pending.complete(units(), |place| {
        tracing::info!("inferring {} on {place}", text::count(inferred_frames, "frame"));
        Progress::new("inferring", inferred_frames as u64, "frames")
    })?;
    log::warn_all(decoding::note_on_mixed(&decoding::ffmpeg_versions(&units)));
    Ok(Features { units, width: model.card.feature_width, frames, inferred_frames })
}

/// The features of a few frames, row-major. They go the way of all inference, but into no lake of the user's.
pub(super) fn of_frames(
    frames: &[Frame],
    model: &Model,
    weights: &Weights,
    compute: &Compute,
) -> Result<Vec<f32>> {
    let folder = TempFolder::new()?;
    let lake = Lake::create(&folder.path().to_string_lossy(), &TABLES)?;
    let in_order = frames
        .iter()
        .cloned()
        .sorted_by_key(|frame| (frame.unit(), frame.frame_number, frame.frame_key.clone()));
    let by_unit = in_order.chunk_by(Frame::unit);
    let units: Vec<Unit> = by_unit
        .into_iter()
        .map(|(_, frames)| unit(frames.collect(), CLEAN, model, compute.precision))
        .try_collect()?;
    let ids = units.iter().map(|unit| unit.versions[0].recipe.fingerprint()).collect_vec();
    let backends = compute.for_inference(model.card.architecture.as_ref())?.into_iter().take(1);
    let mut networks: Vec<_> =
        backends.map(|backend| network(model, weights, backend, compute)).try_collect()?;
    let progress = Progress::new("checking the reference", frames.len() as u64, "frames");
    feed::run(&lake, &mut networks, units.into_iter().map(Ok), frames.len(), &progress)?;
    let units = ids.iter().map(|id| lake.artifact(id)).try_collect()?;
    Features { units, width: model.card.feature_width, frames: frames.len(), inferred_frames: frames.len() }
        .of(&lake, frames)
}

impl Features {
    /// The features of some of the dataset's frames, row-major in the order given.
    pub fn of(&self, lake: &Lake, frames: &[Frame]) -> Result<Vec<f32>> {
        let mut rows: HashMap<&str, usize> =
            frames.iter().zip(0..).map(|(frame, row)| (&*frame.frame_key, row)).collect();
        let mut matrix = vec![0.0; frames.len() * self.width];
        for batch in
            self.units.iter().flat_map(|unit| lake.read_batches(unit, "features", &["frame_key", "features"]))
        {
            let batch = batch?;
            let keys = batch["frame_key"].as_string::<i32>().iter().flatten();
            for (key, vector) in keys.zip(feature_values(&batch).chunks(self.width)) {
                if let Some(row) = rows.remove(key) {
                    matrix[row * self.width..][..self.width].copy_from_slice(vector);
                }
            }
        }
        ensure!(rows.is_empty(), "the lake lacks the features of {}", text::list(rows.keys()));
        Ok(matrix)
    }
}

/// The vectors of a batch of the `features` table, row-major.
pub fn feature_values(batch: &RecordBatch) -> &[f32] {
    batch["features"].as_fixed_size_list().values().as_primitive::<Float32Type>().values()
}
