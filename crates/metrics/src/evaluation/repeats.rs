//! One evaluation from several of the same frames, whose scores differ as those of several seeds do.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::result::Evaluation;
use crate::estimate::{Estimate, GroupEstimates};

impl Evaluation {
    /// Each metric's mean over evaluations that had the same draws. The rest is the first one's.
    pub fn over_repeats(mut repeats: Vec<Self>) -> Result<Self> {
        let mut first = repeats.remove(0);
        if repeats.is_empty() {
            return Ok(first);
        }
        let classes =
            |repeat: &Self| repeat.findings.iter().map(|finding| finding.class.clone()).collect_vec();
        ensure!(
            repeats
                .iter()
                .all(|repeat| classes(repeat) == classes(&first)
                    && repeat.overall.len() == first.overall.len()),
            "the repeats have scores for different classes"
        );
        mean(&mut first.overall, repeats.iter().map(|repeat| &repeat.overall[..]).collect());
        for (index, finding) in first.findings.iter_mut().enumerate() {
            mean(
                &mut finding.metrics,
                repeats.iter().map(|repeat| &repeat.findings[index].metrics[..]).collect(),
            );
        }
        let key = |group: &GroupEstimates| (group.by.clone(), group.value.clone());
        let groups: Vec<HashMap<_, _>> = repeats
            .iter()
            .map(|repeat| repeat.groups.iter().map(|group| (key(group), &group.metrics[..])).collect())
            .collect();
        for group in &mut first.groups {
            let others =
                groups.iter().map(|groups| groups.get(&key(group)).copied().unwrap_or_default()).collect();
            mean(&mut group.metrics, others);
        }
        Ok(first)
    }
}

fn mean(first: &mut [Estimate], others: Vec<&[Estimate]>) {
    let lacking = Estimate::undefined("not every repeat has this group");
    for (index, estimate) in first.iter_mut().enumerate() {
        let others = others.iter().map(|metrics| metrics.get(index).unwrap_or(&lacking));
        *estimate = Estimate::over_repeats(&[&*estimate].into_iter().chain(others).collect_vec());
    }
}
