//! Turns a dataset with `folds` into one for each fold, and likewise whatever learns from it.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use endolake_frames::{TEST, split_name};
use endolake_ingest::{DatasetSettings, DatasetSummary, Folds, ingest};
use endolake_lake::{Lake, OutOfDate};

use super::entries::{Baseline, EvaluationEntry, ModelOnData, Pipeline, Subject};
use super::named::Named;

/// By the name of a dataset or a model that has folds: the dataset that they are of, and how many there are.
type Folded = HashMap<String, (String, usize)>;

fn in_fold(name: &str, fold: usize) -> String {
    format!("{name},fold={fold}")
}

/// The name of its entry in a fold, if it has folds.
fn follow(name: &str, folded: &Folded, fold: usize) -> String {
    if folded.contains_key(name) { in_fold(name, fold) } else { name.to_owned() }
}

/// An entry for each fold in place of each that `count` gives some.
fn unfold<T: Clone>(
    entries: Named<T>,
    count: impl Fn(&str, &T) -> Option<usize>,
    change: impl Fn(&mut T, usize),
) -> Named<T> {
    let of_entry = |(name, entry): (String, T)| match count(&name, &entry) {
        None => vec![(name, entry)],
        Some(count) => Vec::from_iter((1..=count).map(|fold| {
            let mut entry = entry.clone();
            change(&mut entry, fold);
            (in_fold(&name, fold), entry)
        })),
    };
    entries.into_iter().flat_map(of_entry).collect()
}

/// Only the data can tell how many folds a column has.
fn count_folds(lake: &Lake, name: &str, settings: &DatasetSettings) -> Result<Option<usize>> {
    Ok(match settings.split.folds.as_ref().filter(|_| settings.split.fold.is_none()) {
        None => None,
        Some(Folds::Count(count)) => Some(*count),
        Some(Folds::Column(_)) => {
            let mut first = settings.clone();
            first.split.fold = Some(1);
            match ingest(lake, &in_fold(name, 1), &first) {
                Err(error) if error.is::<OutOfDate>() => Some(1),
                built => built?.artifact.details::<DatasetSummary>()?.folds,
            }
        }
    })
}

impl Pipeline {
    pub(super) fn unfolded(mut self, lake: &Lake) -> Result<Self> {
        let mut datasets = Folded::new();
        for (name, settings) in &self.datasets {
            let count = count_folds(lake, name, settings).with_context(|| format!("ingest `{name}`"))?;
            datasets.extend(count.map(|count| (name.clone(), (name.clone(), count))));
        }
        if datasets.is_empty() {
            return Ok(self);
        }
        let has_series = self.evaluations.iter().any(|(_, entry)| entry.series.is_some());
        ensure!(
            self.releases.is_empty() && !has_series,
            "`folds` and a series of releases need a pipeline file each"
        );
        let mut models = Folded::new();
        for (name, entry) in &self.models {
            let of_data = entry.dataset.as_ref().and_then(|dataset| datasets.get(dataset));
            let of_start = entry.source.weights.as_ref().and_then(|start| models.get(start));
            ensure!(
                of_data.zip(of_start).is_none_or(|(a, b)| a == b),
                "`models.{name}` has the folds of two datasets"
            );
            models.extend(of_data.or(of_start).cloned().map(|folds| (name.clone(), folds)));
        }

        let mut evaluations = Vec::new();
        for (name, entry) in &self.evaluations {
            let unfolded = self.unfold_evaluation(name, entry, &datasets, &models);
            evaluations.extend(unfolded.with_context(|| format!("`evaluations.{name}`"))?);
        }
        self.evaluations = evaluations;
        let count_of = |name: &str, folded: &Folded| folded.get(name).map(|(_, count)| *count);
        self.datasets = unfold(
            self.datasets,
            |name, _| count_of(name, &datasets),
            |settings, fold| settings.split.fold = Some(fold),
        );
        self.models = unfold(
            self.models,
            |name, _| count_of(name, &models),
            |entry, fold| {
                entry.dataset.iter_mut().for_each(|dataset| *dataset = follow(dataset, &datasets, fold));
                entry.source.weights.iter_mut().for_each(|start| *start = follow(start, &models, fold));
            },
        );
        self.ood = unfold(
            self.ood,
            |_, entry| {
                let mut named = entry.sets.iter().flat_map(|(_, set)| &set.dataset).chain(&entry.dataset);
                count_of(&entry.model, &models)
                    .or_else(|| named.find_map(|dataset| count_of(dataset, &datasets)))
            },
            |entry, fold| {
                entry.model = follow(&entry.model, &models, fold);
                let named =
                    entry.sets.iter_mut().flat_map(|(_, set)| &mut set.dataset).chain(&mut entry.dataset);
                named.for_each(|dataset| *dataset = follow(dataset, &datasets, fold));
            },
        );
        self.check().map(|()| self)
    }

    /// On the folds' own dataset, their scores are pooled. On another, each fold's model is a repeat.
    fn unfold_evaluation(
        &self,
        name: &str,
        entry: &EvaluationEntry,
        datasets: &Folded,
        models: &Folded,
    ) -> Result<Named<EvaluationEntry>> {
        let as_it_is = || vec![(name.to_owned(), entry.clone())];
        let with = |subject| (name.to_owned(), EvaluationEntry { subject, ..entry.clone() });
        let Subject::Model(subject) = &entry.subject else { return Ok(as_it_is()) };
        let dataset = self.judged_dataset(subject)?;
        let of_fold = |fold| ModelOnData {
            model: follow(&subject.model, models, fold),
            dataset: Some(follow(dataset, datasets, fold)),
        };
        match (datasets.get(dataset), models.get(&subject.model)) {
            (None, None) => Ok(as_it_is()),
            (Some(folds), own) => {
                ensure!(own.is_none_or(|own| own == folds), "the model has the folds of another dataset");
                let is_test = entry.selection.split.as_deref().is_none_or(|split| split_name(split) == TEST);
                ensure!(
                    is_test && entry.selection.only_videos.is_empty(),
                    "folds are judged whole, so leave out `split` and `only_videos`"
                );
                Ok(vec![with(Subject::Folds((1..=folds.1).map(of_fold).collect()))])
            }
            (None, Some((_, count))) => {
                let mut all = unfold(
                    as_it_is(),
                    |_, _| Some(*count),
                    |entry, fold| {
                        entry.subject = Subject::Model(of_fold(fold));
                        entry.settings = entry.settings.clone().with_groups_of(&entry.gates);
                        (entry.gates, entry.baseline, entry.report) = (Vec::new(), Baseline::NotNamed, None);
                    },
                );
                all.push(with(Subject::Repeats(all.iter().map(|(name, _)| name.clone()).collect())));
                Ok(all)
            }
        }
    }
}
