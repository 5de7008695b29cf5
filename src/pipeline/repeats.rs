//! Adds, after evaluations that differ only in the seed of their training, one that is their mean.

use std::collections::HashMap;

use itertools::Itertools;

use super::entries::{Baseline, EvaluationEntry, Subject};
use super::named::Named;

/// `means` has the name of its mean for each evaluation that is a repeat.
pub fn add_means(evaluations: &mut Named<EvaluationEntry>, means: &HashMap<String, String>) {
    let mean_of = |name: &String| means.get(name);
    for mean in evaluations.iter().filter_map(|(name, _)| means.get(name)).unique().collect_vec() {
        let is_repeat =
            |(name, entry): &(String, EvaluationEntry)| mean_of(name) == Some(mean) && entry.series.is_none();
        // Where the baseline has seeds too, each model is there once for each of those.
        let model = |entry: &EvaluationEntry| match &entry.subject {
            Subject::Model(subject) => Some(subject.model.clone()),
            _ => None,
        };
        let repeats = evaluations
            .iter()
            .filter(|own| is_repeat(own))
            .unique_by(|(_, entry)| model(entry))
            .collect_vec();
        let (Some(last), [(_, first), _, ..]) = (evaluations.iter().rposition(is_repeat), &repeats[..])
        else {
            continue;
        };
        let baseline = match &first.baseline {
            Baseline::Named(name) => Baseline::Named(mean_of(name).unwrap_or(name).clone()),
            other => other.clone(),
        };
        let subject = Subject::Repeats(repeats.iter().map(|(name, _)| name.clone()).collect());
        evaluations.insert(last + 1, (mean.clone(), EvaluationEntry { subject, baseline, ..first.clone() }));
    }
}
