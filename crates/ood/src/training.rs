//! What a method is fitted on: the samples, and the statistics that methods share.

use std::cell::OnceCell;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::moments::{Means, Moments};
use crate::neighbours::unit_rows;
use crate::spectrum::Spectrum;
use crate::{Head, Matrix, Model, Samples};

pub(crate) struct Training<'a> {
    pub model: &'a Model,
    pub train: Samples<'a>,
    pub labels: Option<&'a [u32]>,
    pub id_validation: Option<Samples<'a>>,
    pub ood_validation: Option<Samples<'a>>,
    pub width: Option<usize>,
    pub classes: Option<usize>,
    means: OnceCell<Means>,
    moments: OnceCell<Moments>,
    spectrum: OnceCell<Spectrum>,
    unit_features: OnceCell<Arc<Matrix>>,
}

impl<'a> Training<'a> {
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

    pub fn head(&self) -> Result<&Head> {
        self.model.head.as_ref().context("there is no head")
    }

    pub fn means(&self) -> Result<&Means> {
        let features = self.train.features()?;
        Ok((self.means).get_or_init(|| Means::of(features, self.labels, &|_| {})))
    }

    pub fn moments(&self) -> Result<&Moments> {
        let (features, means) = (self.train.features()?, self.means()?);
        Ok((self.moments).get_or_init(|| Moments::from_means(means.clone(), features, self.labels, &|_| {})))
    }

    pub fn spectrum(&self) -> Result<&Spectrum> {
        if let Some(spectrum) = self.spectrum.get() {
            return Ok(spectrum);
        }
        let spectrum = Spectrum::of(self.train.features()?, self.head()?, || self.moments())?;
        Ok(self.spectrum.get_or_init(|| spectrum))
    }

    pub fn unit_features(&self) -> Result<Arc<Matrix>> {
        let features = self.train.features()?;
        let units = (self.unit_features).get_or_init(|| Arc::new(unit_rows(features)));
        Ok(units.clone())
    }
}
