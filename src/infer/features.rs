//! Runs the network over the videos whose features the lake lacks.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use arrow::array::{
    ArrayRef, AsArray, FixedSizeListArray, Float32Array, Int64Array, RecordBatch, StringArray,
};
use arrow::datatypes::{DataType, Field, Float32Type};
use endolake_nn::{Classifier, Precision, describe_device};
use rayon::prelude::*;

use super::{Compute, LOGIC, Shard, tasks};
use crate::dataset::{Dataset, hash_pixels};
use crate::frames::Frame;
use crate::ingest::pixels;
use crate::lake::{Artifact, Draft, Kind, Lake, Recipe};
use crate::model::Model;
use crate::progress::{self, Progress};
use crate::text;

const GPU_BATCH: usize = 256;
const CPU_BATCH_PER_THREAD: usize = 16;

/// A dataset's stored features.
pub struct Features {
    /// In the dataset's order.
    pub units: Vec<Artifact>,
    pub width: usize,
    pub frames: usize,
    pub inferred_frames: usize,
}

fn recipe(frames: &[Frame], model: &Model, precision: Precision) -> Result<Recipe> {
    Recipe::new(Kind::Features, LOGIC)
        .input("pixels", hash_pixels(frames)?)
        .input("backbone", &model.card.backbone)
        .input("precision", precision.to_string())
        .settings(&model.card.usage.preprocessing)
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
        let mut pending = units().zip(&stored).filter(|(_, stored)| stored.is_none()).map(|(unit, _)| unit);
        let start = |place: String| {
            progress::note(format!("inferring {} on {place}", text::count(inferred_frames, "frame")));
            Progress::new("inferring", inferred_frames as u64, "frames")
        };
        if let Some(address) = &compute.cluster {
            tasks::infer(lake, address, model, compute, pending, &start(format!("the cluster {address}")))?;
        } else {
            let mut network = Network::new(lake, model, compute)?;
            let progress = start(network.device.clone());
            pending.try_for_each(|unit| network.infer(lake, &unit?, &progress))?;
        }
    }
    let read = |(stored, id): (Option<Artifact>, &String)| stored.map_or_else(|| lake.artifact(id), Ok);
    let units = lake.in_parallel(|| stored.into_par_iter().zip(&ids).map(read).collect::<Result<_>>())?;
    Ok(Features { units, width: model.card.feature_width, frames: lengths.iter().sum(), inferred_frames })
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

pub(super) struct Network {
    model: Model,
    classifier: Classifier,
    precision: Precision,
    batch_size: usize,
    pub device: String,
}

impl Network {
    pub fn new(lake: &Lake, model: &Model, compute: &Compute) -> Result<Self> {
        let device = compute.device.open()?;
        let preprocessing = &model.card.usage.preprocessing;
        let suited =
            if device.is_cpu() { CPU_BATCH_PER_THREAD * rayon::current_num_threads() } else { GPU_BATCH };
        Ok(Self {
            model: model.clone(),
            classifier: Classifier::new(&model.weights(lake)?, preprocessing, &device, compute.precision)?,
            precision: compute.precision,
            batch_size: compute.batch_size.map_or(suited, usize::from),
            device: describe_device(&device),
        })
    }

    /// Stores the features of one unit of work, unless another job has done so meanwhile.
    pub fn infer(&mut self, lake: &Lake, frames: &[Frame], progress: &Progress) -> Result<()> {
        let recipe = recipe(frames, &self.model, self.precision)?;
        lake.build(recipe, |draft| self.write_features(frames, draft, progress)).map(drop)
    }

    fn write_features(&mut self, frames: &[Frame], draft: &mut Draft, progress: &Progress) -> Result<()> {
        let size = &self.model.card.usage.preprocessing;
        let decoded = pixels::batches(frames, size.width, size.height, self.batch_size);
        let mut table = draft.table("features")?;
        thread::scope(|scope| {
            // One batch waits while the next is decoded: the device stays busy and memory stays flat.
            let (sender, batches) = sync_channel(1);
            scope.spawn(move || {
                decoded.map(|batch| sender.send(batch)).take_while(Result::is_ok).for_each(drop)
            });
            let mut rest = frames;
            for images in batches {
                let images = images?;
                let done =
                    rest.split_off(..images.len()).context("more images were decoded than asked for")?;
                table.write(&feature_batch(done, self.classifier.run(&images)?.features)?)?;
                progress.advance(done.len() as u64);
            }
            ensure!(rest.is_empty(), "the pixels ended before the frame `{}`", rest[0].frame_key);
            Ok(())
        })?;
        table.finish()
    }
}

fn feature_batch(frames: &[Frame], features: Vec<f32>) -> Result<RecordBatch> {
    let width = features.len() / frames.len();
    if let Some(at) = features.iter().position(|value| !value.is_finite()) {
        bail!(
            "the network's output for `{}` is not a finite number; check the weights, or use --precision f32",
            frames[at / width].frame_key
        );
    }
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let features =
        FixedSizeListArray::try_new(item, width as i32, Arc::new(Float32Array::from(features)), None)?;
    let columns: [(&str, ArrayRef); 4] = [
        ("frame_key", Arc::new(StringArray::from_iter_values(frames.iter().map(|frame| &frame.frame_key)))),
        ("video_id", Arc::new(StringArray::from_iter(frames.iter().map(|frame| frame.video_id.as_ref())))),
        ("frame_number", Arc::new(Int64Array::from_iter(frames.iter().map(|frame| frame.frame_number)))),
        ("features", Arc::new(features)),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
