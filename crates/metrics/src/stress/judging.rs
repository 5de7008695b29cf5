//! Judges the scores under a stress beside the clean ones: on the same frames, by one rule and with the same draws.

use std::collections::HashMap;

use anyhow::Result;
use endolake_frames::ABSENT;
use endolake_image::Stress;
use itertools::Itertools;

use super::results::{StressMetric, StressTest};
use super::sample::{Draw, Sample};
use crate::compare::{Change, Difference};
use crate::estimate::Estimate;
use crate::evaluation::judge;
use crate::parts::Parts;
use crate::settings::Settings;
use crate::study::{BY_CLASS, BY_FINDING, CROSS, Wanted};
use crate::summary::{Metric, Summary};

const NOT_IN_THE_SAMPLE: &str = "the sample has nothing for it to judge; raise `sample`";

/// A column and a value. `None` is all frames.
type Group = Option<(String, Option<String>)>;

struct Side {
    /// In the order of a summary. Each group's estimates are in the order of the definitions.
    groups: Vec<(Group, Vec<Estimate>)>,
    frames: usize,
    ood_share: Option<f64>,
}

pub struct CleanSide<'a> {
    /// Of all the frames, with its groups.
    whole: &'a Summary,
    sample: Option<&'a Sample>,
    clean: Side,
}

impl Side {
    fn new(parts: Parts, settings: &Settings, sample: Option<&Sample>) -> Result<Self> {
        let Some(sample) = sample else { return Self::of_labelled(parts, settings) };
        let of = |draw: Draw| Self::of_labelled(sample.keep_labels(parts.clone(), draw)?, settings);
        let plain = of(Draw::Plain)?;
        if !sample.is_topped_up() {
            return Ok(plain);
        }
        // The rare classes must not outweigh the common ones in a figure that pools them.
        let (mut topped_up, definitions, pooled) =
            (of(Draw::ToppedUp)?, settings.definitions(), plain.by_group());
        for (group, estimates) in &mut topped_up.groups {
            if has_column(group, BY_FINDING) || has_column(group, BY_CLASS) {
                continue;
            }
            for (index, estimate) in estimates.iter_mut().enumerate() {
                if !definitions[index].weighs_classes_alike() {
                    let own = pooled.get(group).and_then(|own| own.get(index)).cloned();
                    *estimate = own.unwrap_or_else(|| Estimate::undefined(NOT_IN_THE_SAMPLE));
                }
            }
        }
        Ok(Self { ood_share: plain.ood_share, ..topped_up })
    }

    fn of_labelled(parts: Parts, settings: &Settings) -> Result<Self> {
        let (evaluation, frames) =
            (judge(&parts, settings, Wanted::Summary)?, parts.overview.labelled_frames());
        let findings = evaluation
            .findings
            .iter()
            .filter(|finding| finding.is_headline)
            .map(|finding| finding.as_group());
        let groups =
            findings.chain(evaluation.groups).map(|group| (Some((group.by, group.value)), group.metrics));
        let flagged = parts.visit(|scored| {
            let flags = scored.is_ood.iter().flatten().zip(scored.labels.codes());
            Ok(flags.filter(|(is_ood, label)| **is_ood && **label != ABSENT).count())
        })?;
        Ok(Self {
            groups: [(None, evaluation.overall)].into_iter().chain(groups).collect(),
            ood_share: parts
                .overview
                .scores
                .has_ood_flags
                .then(|| flagged.iter().sum::<usize>() as f64 / frames.max(1) as f64),
            frames,
        })
    }

    fn by_group(&self) -> HashMap<&Group, &[Estimate]> {
        self.groups.iter().map(|(group, estimates)| (group, &estimates[..])).collect()
    }
}

impl<'a> CleanSide<'a> {
    pub fn new(whole: &'a Summary, sample: Option<&'a Sample>, parts: Parts) -> Result<Self> {
        Ok(Self { whole, sample, clean: Side::new(parts, &whole.settings, sample)? })
    }

    /// `parts` are the same frames, with their scores under the stress.
    pub fn beside(&self, stress: Stress, parts: Parts) -> Result<StressTest> {
        let (Self { whole, clean, .. }, is_sample) = (self, self.sample.is_some());
        let (stressed, definitions) =
            (Side::new(parts, &whole.settings, self.sample)?, whole.settings.definitions());
        let sides = [clean.by_group(), stressed.by_group()];

        // A group that the sample lacks must stay, or a gate on every group would pass over it.
        let of_whole = whole.findings.iter().chain(&whole.groups);
        let of_whole = of_whole
            .map(|group| (Some((group.group_by.clone(), group.group_value.clone())), &group.metrics[..]));
        let groups = [(None, &whole.metrics[..])].into_iter().chain(of_whole);
        let mut metrics = Vec::new();
        for (group, in_whole) in groups
            .chain(stressed.groups.iter().map(|(group, _)| (group.clone(), &[][..])))
            .unique_by(|(group, _)| group.clone())
        {
            let is_of_finding = has_column(&group, BY_FINDING);
            let [old, new] = sides.each_ref().map(|side| side.get(&group).copied().unwrap_or_default());
            let differences = Difference::all(&definitions, old, new, true);
            for (index, definition) in definitions.iter().enumerate().take(in_whole.len().max(new.len())) {
                if is_sample && !definition.suits_a_sample(is_of_finding) {
                    continue;
                }
                let clusters_in_whole = in_whole.get(index).map_or(0, |metric| metric.clusters);
                let is_sampled = clusters_in_whole == 0
                    || [old, new].iter().any(|side| side.get(index).is_some_and(|own| own.clusters > 0));
                let own = new.get(index).filter(|_| is_sampled || !is_sample);
                let lacking = Estimate::undefined(if is_sample {
                    NOT_IN_THE_SAMPLE
                } else {
                    "no frame is in that group under the stress"
                });
                let Metric { metric, value, low, high, clusters, why_undefined, .. } =
                    Metric::new(&definition.name, own.unwrap_or(&lacking));
                let difference = own.and(differences.get(index));
                metrics.push(StressMetric {
                    stress,
                    group_by: group.as_ref().map(|(by, _)| by.clone()),
                    group_value: group.as_ref().and_then(|(_, value)| value.clone()),
                    clean: difference.and_then(|own| own.baseline),
                    delta: difference.and_then(|own| own.delta),
                    delta_low: difference.and_then(|own| own.low),
                    delta_high: difference.and_then(|own| own.high),
                    is_worse: difference.is_some_and(|own| own.change == Some(Change::Worse)),
                    // What the clean frames had to judge must keep a gate from skipping this as empty.
                    clusters: if clusters == 0 && value.is_none() { clusters_in_whole } else { clusters },
                    why_undefined: why_undefined.or_else(|| difference?.why_undefined.clone()),
                    metric,
                    value,
                    low,
                    high,
                });
            }
        }
        Ok(StressTest {
            stress,
            corruption: stress.corruption().name().to_owned(),
            strength: stress.strength(),
            description: stress.describe(),
            frames: stressed.frames,
            is_sample,
            clean_ood_share: clean.ood_share,
            ood_share: stressed.ood_share,
            ood_notices: clean
                .ood_share
                .zip(stressed.ood_share)
                .map(|(clean, stressed)| notices(clean, stressed).to_owned()),
            metrics,
            repeat: None,
        })
    }
}

fn has_column(group: &Group, column: &str) -> bool {
    group.iter().any(|(by, _)| by.split(CROSS).contains(&column))
}

fn notices(clean_share: f64, share: f64) -> &'static str {
    match (share - clean_share) / (1.0 - clean_share) {
        0.5.. => "yes",
        0.1.. => "partly",
        _ => "no",
    }
}
