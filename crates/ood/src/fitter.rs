//! Fits detectors on training samples and tunes them on validation samples.

use anyhow::{Context, Result, bail};

use crate::detector::check_scores;
use crate::parameters::Shape;
use crate::state::State;
use crate::training::Training;
use crate::{Detector, Kind, Model, Need, Samples, Separation, Settings};

/// It is never shown test samples, so they cannot choose anything.
pub struct Fitter<'a> {
    training: Training<'a>,
}

impl<'a> Fitter<'a> {
    /// `train` is the unaugmented in-distribution (ID) training set, and `labels` its classes.
    pub fn new(model: &'a Model, train: Samples<'a>, labels: Option<&'a [u32]>) -> Result<Self> {
        Ok(Self { training: Training::new(model, train, labels)? })
    }

    /// ID validation samples set the threshold. With OOD ones too, settings are tuned for AUROC.
    pub fn with_validation(mut self, id: Samples<'a>, ood: Option<Samples<'a>>) -> Result<Self> {
        for samples in [Some(id), ood].into_iter().flatten() {
            (samples.check(self.training.width, self.training.classes)).context("in the validation set")?;
        }
        let has_rows = |samples: &Samples| samples.count() != Some(0);
        self.training.id_validation = Some(id).filter(has_rows);
        self.training.ood_validation = self.training.id_validation.and(ood).filter(has_rows);
        Ok(self)
    }

    /// The first thing that `kind` needs and that was not given.
    pub fn missing(&self, kind: Kind) -> Option<Need> {
        kind.needs().iter().copied().find(|need| match need {
            Need::Logits => self.training.train.logits.is_none(),
            Need::Features => self.training.train.features.is_none(),
            Need::Labels => self.training.labels.is_none(),
            Need::Head => self.training.model.head.is_none(),
            Need::Images => self.training.train.images.is_none(),
            Need::ConfBranchTraining => self.training.model.confidence.is_none(),
            Need::GOdinTraining => !self.training.model.is_cosine,
        })
    }

    pub fn fit(&self, kind: Kind, settings: &Settings) -> Result<Detector> {
        if let Some(need) = self.missing(kind) {
            bail!("{kind} needs {need}");
        }
        (self.fit_and_tune(kind, settings)).with_context(|| format!("cannot fit {kind}"))
    }

    fn fit_and_tune(&self, kind: Kind, settings: &Settings) -> Result<Detector> {
        let Training { width, classes, id_validation, ood_validation, .. } = self.training;
        let method = kind.method();
        let shape = Shape { width: width.unwrap_or(0), classes: classes.unwrap_or(0) };
        let (points, tuned) = settings.grid(kind, shape, ood_validation.is_some());
        let mut states: Vec<State> = points.into_iter().map(State::new).collect();
        for state in &mut states {
            method.fit(&self.training, state)?;
        }

        let score = |samples| {
            let grid = method.score_grid(&states, samples)?;
            for scores in &grid {
                check_scores(scores, samples).context("in the validation set")?;
            }
            anyhow::Ok(grid)
        };
        let (mut best, mut threshold) = (0, None);
        if let Some(id) = id_validation {
            let id = score(id)?;
            if let Some(ood) = ood_validation.filter(|_| states.len() > 1) {
                let mut best_auroc = -1.0;
                for (point, (id, ood)) in id.iter().zip(score(ood)?).enumerate() {
                    let auroc = Separation::of(id, &ood)?.auroc;
                    if auroc > best_auroc {
                        (best, best_auroc) = (point, auroc);
                    }
                }
            }
            threshold = Some(crate::rejection_threshold(&id[best])?);
        }

        let mut state = states.swap_remove(best);
        for warning in &mut state.warnings {
            *warning = format!("{kind}: {warning}");
        }
        Ok(Detector { kind, state, width, classes, tuned, threshold })
    }
}
