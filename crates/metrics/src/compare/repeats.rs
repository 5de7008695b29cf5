//! Stored evaluations that are repeats of each other, and the evaluation that is their mean.

use anyhow::{Result, ensure};
use endolake_frames::Code;
use endolake_lake::{Artifact, Draft, Lake};
use itertools::Itertools;

use super::shared::SharedFrames;
use super::sides::{Loaded, summary_of};
use crate::EVERY_SPLIT;
use crate::summary::{Repeat, Summary};

/// Writes the table `metrics` of the mean of some evaluations, each with its name. Returns the summary for its manifest.
pub fn store_mean(lake: &Lake, repeats: &[(String, Artifact)], draft: &mut Draft) -> Result<Summary> {
    let mut loaded =
        Loaded::all(lake, &repeats.iter().map(|(_, artifact)| artifact).collect_vec(), Some(EVERY_SPLIT))?;
    for (index, (name, _)) in repeats.iter().enumerate().skip(1) {
        let [first, other] = [&loaded[0], &loaded[index]];
        let SharedFrames { sides: [_, in_order], checks, .. } = SharedFrames::new(
            [first.parts.clone(), other.parts.clone()],
            [first.settings.roles(), other.settings.roles()],
        )?;
        let unlike =
            checks.iter().filter(|check| check.code == Code::Unlike).map(|check| &check.seen).join("; ");
        ensure!(
            unlike.is_empty(),
            "repeats score the same frames with the same labels. With `{}` as the baseline and `{name}` as the candidate, {unlike}",
            repeats[0].0
        );
        loaded[index].parts = in_order;
    }
    let (first, settings): (Summary, _) = (repeats[0].1.details()?, loaded[0].settings.clone());
    let repeat =
        |(name, artifact): &(String, Artifact)| Repeat { name: name.clone(), artifact: artifact.id.clone() };
    let summary = Summary {
        repeats: repeats.iter().map(repeat).collect(),
        reading: first.reading,
        provenance: first.provenance,
        ..summary_of(loaded, |own| settings.for_model_of(&own))?
    };
    let is_listed = |by: &String| summary.settings.by.contains(by);
    let findings = summary.findings.iter().filter(|finding| !is_listed(&finding.group_by));
    draft.write_rows("metrics", summary.rows().chain(findings.flat_map(|finding| finding.rows())))?;
    Ok(Summary { groups: Vec::new(), ..summary })
}
