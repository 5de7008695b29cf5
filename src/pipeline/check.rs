//! What is wrong with a pipeline, found before any work starts.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{TEST, VALIDATION, split_name};
use endolake_lake::check_name;
use endolake_metrics::compare::check_draws;

use super::entries::{Baseline, EvaluationEntry, ModelEntry, ModelOnData, Pipeline, Subject};
use super::named::{Named, find, refer};
use super::ood::OodEntry;
use crate::report;
use crate::train::Layers;

impl Pipeline {
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !self.datasets.is_empty() || !self.models.is_empty() || !self.evaluations.is_empty(),
            "there is nothing to do: add a [datasets.NAME] table; `endolake init` writes an example"
        );
        check_each("datasets", &self.datasets, |_, settings| settings.check())?;
        check_each("models", &self.models, |name, model| self.check_model(name, model))?;
        check_each("ood", &self.ood, |_, entry| self.check_ood(entry))?;
        check_each("evaluations", &self.evaluations, |name, entry| self.check_evaluation(name, entry))
    }

    fn check_model(&self, name: &str, model: &ModelEntry) -> Result<()> {
        model.source.check()?;
        model.train.iter().try_for_each(|train| train.check())?;
        model
            .train
            .iter()
            .filter(|_| model.source.multi_label)
            .try_for_each(|train| train.check_multi_label())?;
        model.fit.iter().try_for_each(|fit| fit.check())?;
        ensure!(
            model.reference.is_none() || model.train.is_none(),
            "`reference` is for weights that were trained elsewhere"
        );
        ensure!(model.source.weights.is_some() || model.train.is_some(), "give `weights`, `train`, or both");
        match &model.dataset {
            Some(dataset) => drop(refer("dataset", dataset, &self.datasets)?),
            None => {
                ensure!(model.train.is_none() && model.fit.is_none(), "`train` and `fit` need a `dataset`")
            }
        }
        model.source.weights.iter().try_for_each(|start| ensure_above("weights", start, name, &self.models))
    }

    fn check_evaluation(&self, name: &str, entry: &EvaluationEntry) -> Result<()> {
        entry.settings.check()?;
        entry.gates.iter().try_for_each(|gate| gate.check_metric(&entry.settings))?;
        check_draws(&entry.gates, entry.settings.bootstrap)?;
        entry.report.iter().try_for_each(report::check_path)?;
        if let Subject::Model(subject) = &entry.subject {
            self.check_judged_model(subject, entry.selection.split.as_deref())?;
        }
        let is_of_series = |other: &str| {
            entry.series.is_some()
                && find(&self.evaluations, other).is_some_and(|other| other.series == entry.series)
        };
        match &entry.baseline {
            Baseline::Named(baseline) if !is_of_series(baseline) => {
                ensure_above("baseline", baseline, name, &self.evaluations)
            }
            Baseline::NotNamed
                if entry.series.is_none() && entry.gates.iter().any(|gate| gate.needs_baseline()) =>
            {
                bail!("a `delta.` or `drift.` gate needs a `baseline`")
            }
            _ => Ok(()),
        }
    }

    fn check_judged_model(&self, entry: &ModelOnData, split: Option<&str>) -> Result<()> {
        let model = refer("model", &entry.model, &self.models)?;
        let dataset = self.judged_dataset(entry)?;
        refer("dataset", dataset, &self.datasets)?;
        // Training the whole network chooses an epoch on validation.
        let chooses =
            model.fit.is_some() || model.train.as_ref().is_some_and(|train| train.layers != Layers::Head);
        let is_fitted_here = chooses && model.dataset.as_deref() == Some(dataset);
        if is_fitted_here && split.is_some_and(|split| split_name(split) == VALIDATION) {
            bail!(
                "`{}` is fitted on this very split, so it cannot be judged there; use split = \"{TEST}\"",
                entry.model
            );
        }
        Ok(())
    }

    pub(super) fn judged_dataset<'a>(&'a self, entry: &'a ModelOnData) -> Result<&'a str> {
        let own = find(&self.models, &entry.model).and_then(|model| model.dataset.as_deref());
        entry.dataset.as_deref().or(own).context("give the `dataset` to evaluate on")
    }

    pub(super) fn id_dataset<'a>(&'a self, entry: &'a OodEntry) -> Result<&'a str> {
        let own = find(&self.models, &entry.model).and_then(|model| model.dataset.as_deref());
        entry.dataset.as_deref().or(own).context("give the `dataset` of in-distribution frames")
    }

    fn check_ood(&self, entry: &OodEntry) -> Result<()> {
        entry.choice.check()?;
        refer("model", &entry.model, &self.models)?;
        let own = self.id_dataset(entry)?;
        refer("dataset", own, &self.datasets)?;
        for (name, set) in &entry.sets {
            let dataset = set.dataset.as_deref().unwrap_or(own);
            refer("dataset", dataset, &self.datasets)?;
            ensure!(
                !entry.tune || dataset != own || set.splits.iter().all(|split| split != VALIDATION),
                "detectors are tuned on the split `{VALIDATION}`, so the set `{name}` cannot judge them there; \
                 use splits = [\"{TEST}\"], or tune = false"
            );
        }
        Ok(())
    }
}

fn check_each<T>(section: &str, entries: &Named<T>, check: impl Fn(&str, &T) -> Result<()>) -> Result<()> {
    let mut seen = HashSet::new();
    for (name, entry) in entries {
        let checked = check_name(name).and_then(|()| check(name, entry));
        checked.with_context(|| format!("`{section}.{name}`"))?;
        ensure!(seen.insert(name), "two {section} are named `{name}`");
    }
    Ok(())
}

/// An entry may build on one above it, or on one that only the lake has. That rules out cycles.
fn ensure_above<T>(key: &str, target: &str, name: &str, entries: &Named<T>) -> Result<()> {
    let mut below = entries.iter().map(|(name, _)| name.as_str()).skip_while(|other| *other != name);
    ensure!(!below.any(|other| other == target), "`{key}` refers to `{target}`, which must stand above it");
    Ok(())
}
