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
use endolake_nn::{Classifier, describe_device};

use super::{Compute, LOGIC};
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

pub fn features(lake: &Lake, dataset: &Dataset, model: &Model, compute: &Compute) -> Result<Features> {
    let recipe_of = |frames: &[Frame]| {
        Recipe::new(Kind::Features, LOGIC)
            .input("pixels", hash_pixels(frames)?)
            .input("backbone", &model.card.backbone)
            .input("precision", compute.precision.to_string())
            .settings(&model.card.usage.preprocessing)
    };
    let (mut stored, mut frames, mut inferred_frames) = (Vec::new(), 0, 0);
    for unit in dataset.units(lake) {
        let unit = unit?;
        let artifact = lake.find(&recipe_of(&unit)?)?;
        frames += unit.len();
        inferred_frames += if artifact.is_none() { unit.len() } else { 0 };
        stored.push(artifact);
    }
    ensure!(frames > 0, "the dataset `{}` has no pixels; ingest it with its images or videos", dataset.name);

    if inferred_frames > 0 {
        lake.ensure_writable()?;
        let mut network = Network::new(lake, model, compute, inferred_frames)?;
        for (unit, artifact) in
            dataset.units(lake).zip(&mut stored).filter(|(_, artifact)| artifact.is_none())
        {
            let unit = unit?;
            *artifact =
                Some(lake.build(recipe_of(&unit)?, |draft| network.write_features(&unit, draft))?.artifact);
        }
    }
    let units = stored.into_iter().flatten().collect();
    Ok(Features { units, width: model.card.feature_width, frames, inferred_frames })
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

struct Network<'a> {
    model: &'a Model,
    classifier: Classifier,
    batch_size: usize,
    progress: Progress,
}

impl<'a> Network<'a> {
    fn new(lake: &Lake, model: &'a Model, compute: &Compute, frames: usize) -> Result<Self> {
        let device = compute.device.open()?;
        let preprocessing = &model.card.usage.preprocessing;
        let classifier = Classifier::new(&model.weights(lake)?, preprocessing, &device, compute.precision)?;
        progress::note(format!("inferring {} on {}", text::count(frames, "frame"), describe_device(&device)));
        let suited =
            if device.is_cpu() { CPU_BATCH_PER_THREAD * rayon::current_num_threads() } else { GPU_BATCH };
        let batch_size = compute.batch_size.map_or(suited, usize::from);
        Ok(Self {
            model,
            classifier,
            batch_size,
            progress: Progress::new("inferring", frames as u64, "frames"),
        })
    }

    fn write_features(&mut self, frames: &[Frame], draft: &mut Draft) -> Result<()> {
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
                self.progress.advance(done.len() as u64);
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
