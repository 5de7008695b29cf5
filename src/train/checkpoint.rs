//! The state of a training run after an epoch. The lake keeps only a run's latest, and none once it has ended.

use anyhow::Result;
use bytes::Bytes;
use endolake_frames::kind;
use endolake_io::describe_error;
use endolake_lake::{Artifact, Lake, Recipe};
use endolake_nn::Weights;
use serde::{Deserialize, Serialize};

const LOGIC: &str = "1";
const TRAINER_FILE: &str = "trainer.safetensors";
const BEST_FILE: &str = "best.safetensors";

/// A row of `training_epochs`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Epoch {
    pub phase: String,
    pub epoch: usize,
    pub loss: f64,
    pub learning_rate: f64,
    pub validation_accuracy: Option<f64>,
    pub validation_balanced_accuracy: Option<f64>,
    pub validation_loss: Option<f64>,
    pub validation_sensitivity: Option<f64>,
    pub validation_metric: Option<f64>,
    pub seconds: f64,
    pub kept: bool,
}

pub struct Saved {
    pub trainer: Bytes,
    pub epochs: Vec<Epoch>,
    /// The weights of the kept epoch, unless that is the latest.
    pub earlier_best: Option<Weights>,
}

pub struct Checkpoints<'a> {
    lake: &'a Lake,
    /// The id of the model being trained.
    model: String,
    /// Oldest first. There is more than one only when a run was killed between two.
    stored: Vec<Artifact>,
}

impl<'a> Checkpoints<'a> {
    pub fn find(lake: &'a Lake, model: String, epochs: usize) -> Result<Self> {
        let mut checkpoints = Self { lake, model, stored: Vec::new() };
        for epoch in 1..epochs {
            let found = lake.find(&checkpoints.recipe(epoch))?;
            checkpoints.stored.extend(found);
        }
        Ok(checkpoints)
    }

    fn recipe(&self, epoch: usize) -> Recipe {
        Recipe::new(kind::CHECKPOINT, LOGIC).input("training", &self.model).input("epoch", epoch.to_string())
    }

    /// A damaged one costs only time, since training from the start gives the same weights.
    pub fn latest(&mut self) -> Result<Option<Saved>> {
        let read = |artifact: &Artifact| {
            let best = artifact.files_of(BEST_FILE).next().map(|_| self.lake.read_blob(artifact, BEST_FILE));
            anyhow::Ok(Saved {
                trainer: self.lake.read_blob(artifact, TRAINER_FILE)?,
                epochs: artifact.details()?,
                earlier_best: best.map(|bytes| Weights::from_stored(&bytes?)).transpose()?,
            })
        };
        self.stored.last().map(read).transpose().or_else(|error| {
            // A store that does not answer says nothing about the checkpoint.
            if error.chain().any(|cause| cause.is::<object_store::Error>()) {
                return Err(error);
            }
            let why = describe_error(&error);
            tracing::warn!("training starts again, since its checkpoint is unusable: {why}");
            self.discard().map(|()| None)
        })
    }

    pub fn save(&mut self, saved: &Saved) -> Result<()> {
        let built = self.lake.build(self.recipe(saved.epochs.len()), |draft| {
            draft.write_blob(TRAINER_FILE, &saved.trainer)?;
            if let Some(best) = &saved.earlier_best {
                draft.write_blob(BEST_FILE, &best.to_safetensors()?)?;
            }
            Ok(&saved.epochs)
        })?;
        self.stored.retain(|artifact| artifact.id != built.artifact.id);
        self.discard()?;
        self.stored.push(built.artifact);
        Ok(())
    }

    pub fn discard(&mut self) -> Result<()> {
        self.stored.drain(..).try_for_each(|artifact| self.lake.discard(&artifact))
    }
}
