//! Judges two stored evaluations again on the frames that they share, by one rule and with the same draws.

use anyhow::{Context, Result, ensure};
use endolake_frames::{Check, Checks, Code, Level, Silence};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;

use super::shared::{Overlap, SharedFrames, unlike};
use super::sides::Loaded;
use super::terms::{LabelsOf, Terms};
use super::{
    Comparison, Difference, Drift, SegmentChanges, Side, group_differences, pair_segments, segment_changes,
};
use crate::evaluation::{Evaluation, judge};
use crate::study::Wanted;
use crate::tables::repeats_of;
use crate::{Settings, Summary};

/// How to compare. Each side is a name and its evaluation.
pub struct CompareRequest<'a> {
    pub baseline: (&'a str, &'a Artifact),
    pub candidate: (&'a str, &'a Artifact),
    pub bootstrap: usize,
    pub seed: u64,
    /// `None` is the candidate's.
    pub confidence: Option<f64>,
    /// Columns to group by.
    pub by: &'a [String],
    pub terms: Terms,
}

impl CompareRequest<'_> {
    pub fn compare(&self, lake: &Lake) -> Result<Comparison> {
        Ok(self.with_sides(lake)?.0)
    }

    /// Also gives the baseline and the candidate as they were judged, if both have labels.
    pub(super) fn with_sides(&self, lake: &Lake) -> Result<(Comparison, Option<[Evaluation; 2]>)> {
        let Self { baseline, candidate, bootstrap, seed, .. } = *self;
        let (old, new): (Summary, Summary) = (baseline.1.details()?, candidate.1.details()?);
        let confidence = self.confidence.unwrap_or(new.settings.confidence);
        Settings { bootstrap, confidence, ..Settings::default() }.check()?;
        let side = |(name, artifact): (&str, &Artifact)| Side {
            name: name.to_owned(),
            artifact: artifact.id.clone(),
        };
        // Each repeat is set beside one of the other side's, and the side with fewer starts again.
        let repeats = [repeats_of(lake, baseline.1)?, repeats_of(lake, candidate.1)?];
        let pairs = (0..repeats[0].len().max(repeats[1].len()))
            .map(|index| repeats.each_ref().map(|side| &side[index % side.len()]));
        let drifts: Vec<_> = pairs.clone().map(|[old, new]| Drift::between(lake, old, new)).try_collect()?;
        let mut comparison = Comparison {
            baseline: side(baseline),
            candidate: side(candidate),
            shared_frames: 0,
            bootstrap,
            seed,
            confidence,
            terms: self.terms.clone(),
            unlike: Vec::new(),
            metrics: Vec::new(),
            groups: Vec::new(),
            findings: Vec::new(),
            lacking_lesions: 0,
            drift: drifts.into_iter().reduce(Drift::worst).context("each side has frames")?,
            worse_segments: SegmentChanges::default(),
            better_segments: SegmentChanges::default(),
            checks: Checks::default(),
        };
        let (mut of_baseline, mut sides) = (old.inherited_checks(), None);
        if !old.metrics.is_empty() && !new.metrics.is_empty() {
            let mut judged = [Vec::new(), Vec::new()];
            of_baseline = Checks::default();
            for pair in pairs {
                let (pair, checks) = self.judge_pair(lake, pair, &mut comparison)?;
                judged.iter_mut().zip(pair).for_each(|(side, repeat)| side.push(repeat));
                of_baseline.extend(checks);
            }
            judged.iter_mut().zip(&repeats).for_each(|(side, repeats)| side.truncate(repeats.len()));
            let [old, new] = judged.map(Evaluation::over_repeats);
            add_differences(&mut comparison, sides.insert([old?, new?]));
        }
        let of_baseline = of_baseline.into_iter().filter(|check| !new.checks.contains(check));
        comparison.checks.extend(of_baseline.map(|check| check.prefixed("in the baseline, ")));
        comparison.list_unlike();
        Ok((comparison, sides))
    }

    /// The baseline and the candidate with the labels that they are judged by, and a check on what the candidate lacks.
    fn load(&self, lake: &Lake, pair: [&Artifact; 2], comparison: &mut Comparison) -> Result<[Loaded; 2]> {
        let Terms { split, labels_of, relabels_baseline, .. } = &self.terms;
        let [mut old, mut new] = Loaded::pair(lake, pair, split.as_deref())?;
        let overlap =
            |old: &Loaded, new: &Loaded| Overlap::of([&old.parts, &new.parts], old.settings.roles());
        let Overlap { lacking_frames: mut lacking, lacking_lesions, .. } = overlap(&old, &new)?;
        let is_paired = old.parts.overview.labelled_frames() > lacking;
        comparison.lacking_lesions = if is_paired { lacking_lesions } else { 0 };
        let has_all_labels = new.parts.overview.unscored.labels_are_apart;
        match labels_of {
            _ if !is_paired => {
                // Where the labels are given apart, new videos are a new release of the data, and nothing was left out.
                lacking =
                    if *relabels_baseline && !has_all_labels && labels_of.is_none() { lacking } else { 0 };
            }
            Some(LabelsOf::Baseline) => (new, lacking) = (new.with_labels_of(&old, Silence::Lesions)?, 0),
            Some(LabelsOf::Candidate) => (old, lacking) = (old.with_labels_of(&new, Silence::Nothing)?, 0),
            None if *relabels_baseline => {
                old = old.with_labels_of(&new, Silence::Nothing)?;
                if has_all_labels {
                    let relabelled = overlap(&old, &new)?;
                    (lacking, comparison.lacking_lesions) =
                        (relabelled.lacking_frames, relabelled.lacking_lesions);
                }
            }
            None => {}
        }
        if lacking > 0 {
            let lesions = (comparison.lacking_lesions > 0)
                .then(|| format!(", with {}", text::count(comparison.lacking_lesions, "whole lesion")));
            let frames = text::count(lacking, "labelled frame");
            comparison.checks.push(unlike(format!(
                "the candidate has no score for {frames} that the baseline scored{}",
                lesions.unwrap_or_default()
            )));
        }
        Ok([old, new])
    }

    /// Also returns the checks that came with the baseline's frames.
    fn judge_pair(
        &self,
        lake: &Lake,
        pair: [&Artifact; 2],
        comparison: &mut Comparison,
    ) -> Result<([Evaluation; 2], Checks)> {
        let Self { baseline, candidate, bootstrap, seed, .. } = *self;
        let [old, new] = self.load(lake, pair, comparison)?;
        let of_baseline = old.parts.checks.clone();
        let accepts_partial_videos = self.terms.accepts_partial_videos;
        let new_settings = Settings {
            bootstrap,
            seed,
            confidence: comparison.confidence,
            by: self.by.to_vec(),
            accepts_partial_videos,
            skips_context: false,
            min_iou: new.settings.min_iou.or(old.settings.min_iou),
            ..new.settings
        };
        let old_settings = new_settings.for_model_of(&old.settings);
        let SharedFrames { sides: [old, new], labelled_frames, checks } = SharedFrames::new(
            [old.parts.locate(&old_settings)?, new.parts],
            [old_settings.roles(), new_settings.roles()],
        )?;
        let are_paired = labelled_frames > 0;
        ensure!(
            are_paired || self.terms.allow_unpaired,
            "`{}` and `{}` share no labelled frame; their first frames are `{}` and `{}`. --unpaired compares them as wholes",
            baseline.0,
            candidate.0,
            old.overview.first_key.unwrap_or_default(),
            new.overview.first_key.unwrap_or_default()
        );
        comparison.shared_frames = labelled_frames;
        comparison.checks.extend(checks);
        comparison
            .checks
            .extend(other_kind_of_model([&old, &new].map(|side| side.overview.boxes.are_of_detector)));

        // Different patients must be drawn independently.
        let new_settings = Settings { seed: if are_paired { seed } else { !seed }, ..new_settings };
        let (old, new) =
            (judge(&old, &old_settings, Wanted::Segments)?, judge(&new, &new_settings, Wanted::Segments)?);
        if are_paired && comparison.checks.iter().all(|check| check.level == Level::Note) {
            comparison.checks.extend(other_lesions(&old, &new));
        }
        Ok(([old, new], of_baseline))
    }
}

fn add_differences(comparison: &mut Comparison, [old, new]: &[Evaluation; 2]) {
    let (definitions, are_paired) = (&new.study.settings().definitions(), comparison.shared_frames > 0);
    comparison.metrics = Difference::all(definitions, &old.overall, &new.overall, are_paired);
    comparison.groups = group_differences(definitions, &old.groups, &new.groups, are_paired);
    let [old_findings, new_findings] = [old, new].map(|side| {
        side.findings
            .iter()
            .filter(|finding| finding.is_headline)
            .map(|finding| finding.as_group())
            .collect_vec()
    });
    if !old_findings.is_empty() && !new_findings.is_empty() {
        comparison.findings = group_differences(definitions, &old_findings, &new_findings, are_paired);
    }
    let pairs = pair_segments(&old.tally.segments, &new.tally.segments);
    comparison.worse_segments = segment_changes(&pairs, 1.0);
    comparison.better_segments = segment_changes(&pairs, -1.0);
}

/// A detector has the harder test, which flatters only a candidate that is a classifier.
fn other_kind_of_model(are_detectors: [bool; 2]) -> Option<Check> {
    let seen = |detector: &str, classifier: &str| {
        format!("the {detector}'s alerts count only in the right place, and the {classifier} has no boxes")
    };
    match are_detectors {
        [true, false] => Some(Check::block(
            Code::Unlike,
            seen("baseline", "candidate"),
            "evaluate the baseline on its highest confidence in each frame",
        )),
        [false, true] => Some(Check::note(Code::Unlike, seen("candidate", "baseline"))),
        _ => None,
    }
}

/// Labels can agree on every shared frame, and still differ in their lesion ids or in frames that neither side scored.
fn other_lesions(old: &Evaluation, new: &Evaluation) -> Option<Check> {
    let [old, new] = [old, new].map(|side| side.tally.lesion_gaps.lesions);
    (old != new).then(|| {
        unlike(format!(
            "the baseline's labels have {}, and the candidate's {new}",
            text::count(old, "lesion")
        ))
    })
}
