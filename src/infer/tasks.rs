//! Inference on a cluster: the tasks that a client sends.

use std::num::NonZeroUsize;

use anyhow::Result;
use endolake_cluster::{Address, Cluster};
use endolake_frames::Frame;
use endolake_ingest::pixels::SeededStress;
use endolake_io::progress::Progress;
use endolake_lake::{Artifact, Lake};
use serde::{Deserialize, Serialize};

use super::Compute;
use crate::model::{Fit, Model};

/// Scoring is quick beside loading the model, so a task takes several videos.
const UNITS_SCORED_AT_ONCE: usize = 32;

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    pub lake: String,
    pub model: String,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// `frames_path` is a temporary object with the frames of one video.
    Infer {
        frames_path: String,
        stresses: Vec<Option<SeededStress>>,
        precision: String,
        batch_size: Option<NonZeroUsize>,
    },
    Score {
        features: Vec<String>,
        temperature: Option<f64>,
        fit: Option<String>,
    },
}

fn task(lake: &Lake, model: &Model, work: Work) -> Task {
    Task { lake: lake.root().to_owned(), model: model.artifact.id.clone(), work }
}

pub(super) fn infer<'a>(
    lake: &Lake,
    address: &Address,
    model: &Model,
    compute: &Compute,
    units: impl Iterator<Item = Result<(Vec<Frame>, &'a [Option<SeededStress>])>>,
    progress: &Progress,
) -> Result<()> {
    let tasks = units.map(|unit| {
        let (frames, stresses) = unit?;
        let object = lake.put_temp_object("frames.json", serde_json::to_vec(&frames)?)?;
        let (precision, batch_size) = (compute.precision.to_string(), compute.batch_size);
        let work = Work::Infer {
            frames_path: object.path.clone(),
            stresses: stresses.to_vec(),
            precision,
            batch_size,
        };
        Ok((task(lake, model, work), (object, frames.len() * stresses.len())))
    });
    Cluster::connect(address)?.run_tasks(tasks, |(_object, pictures)| progress.advance(pictures as u64))
}

pub(super) fn score(
    lake: &Lake,
    address: &Address,
    model: &Model,
    temperature: Option<f64>,
    fit: Option<&Fit>,
    units: &[&Artifact],
    progress: &Progress,
) -> Result<()> {
    let tasks = units.chunks(UNITS_SCORED_AT_ONCE).map(|units| {
        let work = Work::Score {
            features: units.iter().map(|unit| unit.id.clone()).collect(),
            temperature,
            fit: fit.map(|fit| fit.artifact.id.clone()),
        };
        Ok((task(lake, model, work), units.len()))
    });
    Cluster::connect(address)?.run_tasks(tasks, |units| progress.advance(units as u64))
}
