//! Fits detectors on training samples and tunes them on validation samples.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::detector::check_scores;
use crate::methods::vim::Spectrum;
use crate::moments::{Means, Moments};
use crate::neighbours::unit_rows;
use crate::settings::Shape;
use crate::state::State;
use crate::{Detector, Head, Kind, Matrix, Model, Need, Samples, Separation, Settings};

/// It is never shown test samples, so they cannot choose anything.
pub struct Fitter<'a> {
    pub(crate) model: &'a Model,
    pub(crate) train: Samples<'a>,
    pub(crate) labels: Option<&'a [u32]>,
    pub(crate) id_validation: Option<Samples<'a>>,
    pub(crate) ood_validation: Option<Samples<'a>>,
    width: Option<usize>,
    classes: Option<usize>,
    means: OnceCell<Means>,
    moments: OnceCell<Moments>,
    spectrum: OnceCell<Spectrum>,
    unit_features: OnceCell<Arc<Matrix>>,
}

impl<'a> Fitter<'a> {
    /// `train` is the unaugmented in-distribution (ID) training set, and `labels` its classes.
    pub fn new(model: &'a Model, train: Samples<'a>, labels: Option<&'a [u32]>) -> Result<Self> {
        let head = model.head.as_ref();
        let width = head.map(Head::width).or(train.features.map(Matrix::width));
        let classes = head.map(Head::classes).or(train.logits.map(Matrix::width));
        train.check(width, classes).context("in the training set")?;
        let count = train.count().or(labels.map(<[u32]>::len));
        ensure!(count != Some(0), "there are no training samples to fit on");
        if let (Some(labels), Some(count)) = (labels, count) {
            ensure!(labels.len() == count, "there are {} labels for {count} training samples", labels.len());
            let classes = classes.unwrap_or(usize::MAX);
            if let Some(label) = labels.iter().find(|&&label| label as usize >= classes) {
                bail!("a training label is {label}, but the model has {classes} classes, from 0");
            }
        }
        Ok(Self {
            model,
            train,
            labels,
            id_validation: None,
            ood_validation: None,
            width,
            classes,
            means: OnceCell::new(),
            moments: OnceCell::new(),
            spectrum: OnceCell::new(),
            unit_features: OnceCell::new(),
        })
    }

    /// ID validation samples set the threshold. With OOD ones too, settings are tuned for AUROC.
    pub fn with_validation(mut self, id: Samples<'a>, ood: Option<Samples<'a>>) -> Result<Self> {
        for samples in [Some(id), ood].into_iter().flatten() {
            (samples.check(self.width, self.classes)).context("in the validation set")?;
        }
        let has_rows = |samples: &Samples| samples.count() != Some(0);
        self.id_validation = Some(id).filter(has_rows);
        self.ood_validation = self.id_validation.and(ood).filter(has_rows);
        Ok(self)
    }

    /// The first thing that `kind` needs and that was not given.
    pub fn missing(&self, kind: Kind) -> Option<Need> {
        kind.needs().iter().copied().find(|need| match need {
            Need::Logits => self.train.logits.is_none(),
            Need::Features => self.train.features.is_none(),
            Need::Labels => self.labels.is_none(),
            Need::Head => self.model.head.is_none(),
            Need::Images => self.train.images.is_none(),
            Need::ConfBranchTraining => self.model.confidence.is_none(),
            Need::GOdinTraining => !self.model.is_cosine,
        })
    }

    pub fn fit(&self, kind: Kind, settings: &Settings) -> Result<Detector> {
        if let Some(need) = self.missing(kind) {
            bail!("{kind} needs {need}");
        }
        (self.fit_and_tune(kind, settings)).with_context(|| format!("cannot fit {kind}"))
    }

    fn fit_and_tune(&self, kind: Kind, settings: &Settings) -> Result<Detector> {
        let method = kind.method();
        let shape = Shape { width: self.width.unwrap_or(0), classes: self.classes.unwrap_or(0) };
        let (points, tuned) = settings.grid(kind, shape, self.ood_validation.is_some());
        let mut states: Vec<State> = points.into_iter().map(State::new).collect();
        for state in &mut states {
            method.fit(self, state)?;
        }

        let score = |samples| {
            let grid = method.score_grid(&states, samples)?;
            for scores in &grid {
                check_scores(scores, samples).context("in the validation set")?;
            }
            anyhow::Ok(grid)
        };
        let (mut best, mut threshold) = (0, None);
        if let Some(id) = self.id_validation {
            let id = score(id)?;
            if let Some(ood) = self.ood_validation.filter(|_| states.len() > 1) {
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
        Ok(Detector { kind, state, width: self.width, classes: self.classes, tuned, threshold })
    }

    pub(crate) fn head(&self) -> Result<&Head> {
        self.model.head.as_ref().context("there is no head")
    }

    pub(crate) fn classes(&self) -> Option<usize> {
        self.classes
    }

    pub(crate) fn means(&self) -> Result<&Means> {
        let features = self.train.features()?;
        Ok((self.means).get_or_init(|| Means::of(features, self.labels, &|_| {})))
    }

    pub(crate) fn moments(&self) -> Result<&Moments> {
        let (features, means) = (self.train.features()?, self.means()?);
        Ok((self.moments).get_or_init(|| Moments::from_means(means.clone(), features, self.labels, &|_| {})))
    }

    pub(crate) fn spectrum(&self) -> Result<&Spectrum> {
        if let Some(spectrum) = self.spectrum.get() {
            return Ok(spectrum);
        }
        let spectrum = Spectrum::of(self)?;
        Ok(self.spectrum.get_or_init(|| spectrum))
    }

    pub(crate) fn unit_features(&self) -> Result<Arc<Matrix>> {
        let features = self.train.features()?;
        let units = (self.unit_features).get_or_init(|| Arc::new(unit_rows(features)));
        Ok(units.clone())
    }
}
