//! Runs the network over the videos whose features the lake lacks.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Float32Type;
use endolake_frames::{Frame, kind};
use endolake_io::progress::Progress;
use endolake_io::{TempFolder, log, text};
use endolake_lake::{Artifact, Lake, Recipe};
use endolake_metrics::TABLES;
use endolake_nn::{Backend, DeviceChoice, Precision, Weights, gpus};
use itertools::Itertools;
use rayon::prelude::*;

use super::feed::{self, Network, Unit};
use super::{Compute, LOGIC, Shard, decoding, tasks};
use crate::dataset::{Dataset, hash_pixels};
use crate::model::Model;

/// A dataset's stored features.
pub struct Features {
    /// In the dataset's order.
    pub units: Vec<Artifact>,
    pub width: usize,
    pub frames: usize,
    pub inferred_frames: usize,
}

fn recipe(frames: &[Frame], model: &Model, precision: Precision) -> Result<Recipe> {
    Recipe::new(kind::FEATURES, LOGIC)
        .input("pixels", hash_pixels(frames)?)
        .input("backbone", &model.card.backbone)
        .input("precision", precision.to_string())
        .settings(&model.card.usage.preprocessing)
}

pub(super) fn unit(frames: Vec<Frame>, model: &Model, precision: Precision) -> Result<Unit> {
    Ok(Unit { recipe: recipe(&frames, model, precision)?, frames })
}

pub(super) fn network(
    model: &Model,
    weights: &Weights,
    backend: Backend,
    compute: &Compute,
) -> Result<Network> {
    Network::new(weights, &model.card.usage.preprocessing, backend, compute.precision, compute.batch_size)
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
    let planned = units().map(|unit| {
        unit.and_then(|unit| Ok((recipe(&unit, model, compute.precision)?.fingerprint(), unit.len())))
    });
    let (ids, lengths): (Vec<String>, Vec<usize>) = planned.collect::<Result<_>>()?;
    let stored: Vec<_> =
        lake.in_parallel(|| ids.par_iter().map(|id| lake.stored(id)).collect::<Result<_>>())?;
    let inferred_frames =
        lengths.iter().zip(&stored).filter(|(_, stored)| stored.is_none()).map(|(length, _)| length).sum();

    if inferred_frames > 0 {
        lake.ensure_writable()?;
        let pending = units().zip(&stored).filter(|(_, stored)| stored.is_none()).map(|(unit, _)| unit);
        let start = |place: String| {
            tracing::info!("inferring {} on {place}", text::count(inferred_frames, "frame"));
            Progress::new("inferring", inferred_frames as u64, "frames")
        };
        if let Some(address) = &compute.cluster {
            tasks::infer(lake, address, model, compute, pending, &start(format!("the cluster {address}")))?;
        } else {
            let (backends, weights) =
                (compute.for_inference(model.card.architecture.as_ref())?, model.weights(lake)?);
            let progress = start(backends.iter().map(Backend::to_string).collect::<Vec<_>>().join(" and "));
            if compute.device == DeviceChoice::Auto && gpus().is_ok_and(|gpus| gpus.len() > 1) {
                tracing::info!(
                    "there are more GPUs here: the device `cuda:all` shares the videos among them"
                );
            }
            let load = |backend| network(model, &weights, backend, compute);
            let mut networks: Vec<_> = backends.into_par_iter().map(load).collect::<Result<_>>()?;
            drop(weights);
            let units = pending.map(|frames| unit(frames?, model, compute.precision));
            feed::run(lake, &mut networks, units, inferred_frames, &progress)?;
        }
    }
    let read = |(stored, id): (Option<Artifact>, &String)| stored.map_or_else(|| lake.artifact(id), Ok);
    let units: Vec<_> =
        lake.in_parallel(|| stored.into_par_iter().zip(&ids).map(read).collect::<Result<_>>())?;
    log::warn_all(decoding::note_on_mixed(&decoding::ffmpeg_versions(&units)));
    Ok(Features { units, width: model.card.feature_width, frames: lengths.iter().sum(), inferred_frames })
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
        .map(|(_, frames)| unit(frames.collect(), model, compute.precision))
        .try_collect()?;
    let ids = units.iter().map(|unit| unit.recipe.fingerprint()).collect_vec();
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
