//! Which entries a run takes up. `keep_latest` lets older releases rest, but never one that has no verdict.

use std::collections::{HashMap, HashSet};

use super::entries::{Baseline, Pipeline, Subject};
use super::history::History;

/// The entries that rest, by section and name.
pub type Resting<'a> = HashSet<(&'static str, &'a str)>;

pub fn resting<'a>(pipeline: &'a Pipeline, histories: &HashMap<&str, History>) -> Resting<'a> {
    let is_older = |section: &str, name: &str| {
        pipeline.releases_of(section, name).iter().any(|release| !release.is_recent)
    };
    let names = [
        ("datasets", pipeline.datasets.iter().map(|(name, _)| name).collect::<Vec<_>>()),
        ("models", pipeline.models.iter().map(|(name, _)| name).collect()),
        ("ood", pipeline.ood.iter().map(|(name, _)| name).collect()),
        ("evaluations", pipeline.evaluations.iter().map(|(name, _)| name).collect()),
    ];
    let all = names
        .into_iter()
        .flat_map(|(section, names)| names.into_iter().map(move |name| (section, name.as_str())));
    let mut resting: Resting = all.filter(|(section, name)| is_older(section, name)).collect();

    for (series, history) in histories {
        let members: Vec<&str> = pipeline.members_of(series).map(|(name, _)| name.as_str()).collect();
        let last = history.last_arrival(&members);
        for name in members {
            let mut older =
                pipeline.releases_of("evaluations", name).iter().filter(|release| !release.is_recent);
            if Some(name) == last || older.any(|release| !history.has_judged(release)) {
                resting.remove(&("evaluations", name));
            }
        }
    }

    // What is taken up wakes what it refers to, which stands above it.
    for (name, entry) in pipeline.evaluations.iter().rev() {
        if resting.contains(&("evaluations", name)) {
            continue;
        }
        if let Baseline::Named(baseline) = &entry.baseline {
            resting.remove(&("evaluations", baseline));
        }
        if let Subject::Model(subject) = &entry.subject {
            resting.remove(&("models", &subject.model));
            subject.dataset.iter().for_each(|dataset| _ = resting.remove(&("datasets", dataset)));
        }
    }
    for (name, entry) in pipeline.models.iter().rev() {
        if !resting.contains(&("models", name)) {
            entry.source.weights.iter().for_each(|start| _ = resting.remove(&("models", start)));
            entry.dataset.iter().for_each(|dataset| _ = resting.remove(&("datasets", dataset)));
        }
    }
    resting
}
