//! Finds which units the lake has features for, and runs the network over the others.

use std::borrow::Borrow;

use anyhow::Result;
use endolake_frames::{Frame, kind};
use endolake_ingest::pixels::SeededStress;
use endolake_io::progress::Progress;
use endolake_lake::{Artifact, Lake, Recipe};
use endolake_nn::{Backend, DeviceChoice, Precision, Weights, gpus};
use itertools::Itertools;
use rayon::prelude::*;

use super::feed::{self, Network, Unit, Version};
use super::{Compute, LOGIC, tasks};
use crate::dataset::hash_pixels;
use crate::model::Model;

/// The one version of frames that are taken as they are.
pub(super) const CLEAN: &[Option<SeededStress>] = &[None];

pub(super) fn unit(
    frames: Vec<Frame>,
    stresses: &[Option<SeededStress>],
    model: &Model,
    precision: Precision,
) -> Result<Unit> {
    let clean = Recipe::new(kind::FEATURES, LOGIC)
        .input("pixels", hash_pixels(&frames)?)
        .input("backbone", &model.card.backbone)
        .input("precision", precision.to_string())
        .settings(&model.card.usage.preprocessing)?;
    let version = |&stress: &Option<SeededStress>| {
        let recipe = match stress {
            Some(stress) => clean.clone().input("stress", stress.identity(&frames)),
            None => clean.clone(),
        };
        Version { recipe, stress }
    };
    Ok(Unit { versions: stresses.iter().map(version).collect(), frames })
}

pub(super) fn network(
    model: &Model,
    weights: &Weights,
    backend: Backend,
    compute: &Compute,
) -> Result<Network> {
    Network::new(weights, &model.card.usage.preprocessing, backend, compute.precision, compute.batch_size)
}

/// The features that a model is to have for some units, each in the same versions.
pub struct PendingFeatures<'a> {
    lake: &'a Lake,
    model: &'a Model,
    stresses: &'a [Option<SeededStress>],
    compute: &'a Compute,
    /// These two are by unit and then by version.
    ids: Vec<String>,
    stored: Vec<Option<Artifact>>,
    /// The count of frames in each unit.
    lengths: Vec<usize>,
}

impl<'a> PendingFeatures<'a> {
    pub fn new(
        lake: &'a Lake,
        units: impl Iterator<Item = Result<Vec<Frame>>>,
        model: &'a Model,
        stresses: &'a [Option<SeededStress>],
        compute: &'a Compute,
    ) -> Result<Self> {
        let (mut ids, mut lengths) = (Vec::new(), Vec::new());
        for frames in units {
            let Unit { frames, versions } = unit(frames?, stresses, model, compute.precision)?;
            ids.extend(versions.iter().map(|version| version.recipe.fingerprint()));
            lengths.push(frames.len());
        }
        let stored = lake.in_parallel(|| ids.par_iter().map(|id| lake.stored(id)).collect::<Result<_>>())?;
        Ok(Self { lake, model, stresses, compute, ids, stored, lengths })
    }

    pub fn frames(&self) -> usize {
        self.lengths.iter().sum()
    }

    /// How many pictures have yet to go through the network.
    pub fn pictures(&self) -> usize {
        self.lengths.iter().zip(self.lacking()).map(|(frames, versions)| frames * versions.len()).sum()
    }

    /// For each unit, the versions that are not stored.
    fn lacking(&self) -> impl Iterator<Item = Vec<Option<SeededStress>>> {
        self.stored.chunks(self.stresses.len()).map(|stored| {
            self.stresses
                .iter()
                .zip(stored)
                .filter(|(_, stored)| stored.is_none())
                .map(|(stress, _)| *stress)
                .collect()
        })
    }

    /// The features by unit and then by version. `units` are those that [`Self::new`] was given. If there is work to do,
    /// `start` is told where.
    pub fn complete<P: Borrow<Progress>>(
        self,
        units: impl Iterator<Item = Result<Vec<Frame>>> + Send,
        start: impl FnOnce(String) -> P,
    ) -> Result<Vec<Artifact>> {
        let lake = self.lake;
        if self.pictures() > 0 {
            lake.ensure_writable()?;
            self.infer(units, start)?;
        }
        let read = |(stored, id): (Option<Artifact>, &String)| stored.map_or_else(|| lake.artifact(id), Ok);
        lake.in_parallel(|| self.stored.into_par_iter().zip(&self.ids).map(read).collect())
    }

    fn infer<P: Borrow<Progress>>(
        &self,
        units: impl Iterator<Item = Result<Vec<Frame>>> + Send,
        start: impl FnOnce(String) -> P,
    ) -> Result<()> {
        let Self { lake, model, compute, .. } = *self;
        let lacking = self.lacking().collect_vec();
        let pending = units.zip(&lacking).filter(|(_, stresses)| !stresses.is_empty());
        let pending = pending.map(|(frames, stresses)| Ok((frames?, &stresses[..])));
        if let Some(address) = &compute.cluster {
            return tasks::infer(
                lake,
                address,
                model,
                compute,
                pending,
                start(format!("the cluster {address}")).borrow(),
            );
        }
        let (backends, weights) =
            (compute.for_inference(model.card.architecture.as_ref())?, model.weights(lake)?);
        let progress = start(backends.iter().join(" and "));
        if compute.device == DeviceChoice::Auto && gpus().is_ok_and(|gpus| gpus.len() > 1) {
            tracing::info!("there are more GPUs here: the device `cuda:all` shares the videos among them");
        }
        let load = |backend| network(model, &weights, backend, compute);
        let mut networks: Vec<_> = backends.into_par_iter().map(load).collect::<Result<_>>()?;
        drop(weights);
        let frames = self
            .lengths
            .iter()
            .zip(&lacking)
            .filter(|(_, stresses)| !stresses.is_empty())
            .map(|(frames, _)| frames)
            .sum();
        let units = pending
            .map(|own| own.and_then(|(frames, stresses)| unit(frames, stresses, model, compute.precision)));
        feed::run(lake, &mut networks, units, frames, progress.borrow())
    }
}
