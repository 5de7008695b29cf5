//! Scored frames with all that the settings decide about each: its truth, its alert and its cell.

mod alerts;
mod attributes;
mod batches;
mod cells;
mod coverage;
mod findings;
mod multiclass;
mod rule;
mod timeline;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use endolake_frames::Scored;
use endolake_frames::classes::{same_class, sigmoid};
use itertools::Itertools;

use self::alerts::after_abstaining;
pub use self::alerts::filtered;
use self::attributes::Attribute;
pub use self::attributes::{BY_CLASS, BY_CONTEXT, BY_FINDING, BY_VIDEO, column_named};
pub use self::batches::{batch_ranges, schema};
#[cfg(test)]
pub use self::cells::{Cell, CellRun};
pub use self::cells::{Cells, truth_of_labels};
use self::coverage::Coverage;
pub use self::findings::{ClassesByRole, Finding, findings, present_classes};
pub use self::multiclass::Multiclass;
pub use self::rule::AlertRule;
pub use self::timeline::Timeline;
use crate::settings::Settings;

const HARD_LABELS: &str = "the predictions are hard labels, with no scores";
pub const NO_SCORE_FOR_CLASS: &str = "the model has no score for this class";

/// One binary problem: any lesion against none, or one finding against the rest.
pub struct JudgedFrames<'a> {
    pub scored: &'a Scored,
    /// As used, with every default spelled out.
    pub settings: Settings,
    /// `None` for any lesion.
    pub finding: Option<String>,
    /// Each row's probability of the truth that is judged.
    pub scores: Cow<'a, [f64]>,
    /// Why those cannot be ranked or calibrated.
    pub why_unranked: Option<&'static str>,
    pub timeline: Timeline<'a>,
    pub coverage: Coverage,
    pub alerts: Vec<bool>,
    /// The alerts before abstaining, where classes have their own thresholds and no one rule gives them.
    pub alerts_by_class_thresholds: Option<Vec<bool>>,
    /// The columns in `settings.by`.
    pub attributes: Vec<Attribute>,
    pub cells: Cells,
    pub multiclass: Option<Multiclass<'a>>,
    pub findings: Vec<Finding<'a>>,
    deciding_classes: Vec<Vec<String>>,
}

impl<'a> JudgedFrames<'a> {
    pub fn new(scored: &'a Scored, settings: &Settings) -> Result<Self> {
        let mut settings = settings.as_used()?;
        check_scores(scored, &settings)?;
        settings.by = attributes::resolve_names(scored, &settings.by)?;
        settings.multi_label |= scored.class_scores.as_ref().is_some_and(|scores| scores.is_multi_label);
        let attributes = attributes::attributes(scored, &settings.by)?;
        let findings = findings(scored, &settings);
        findings::check_thresholds(&settings, &findings)?;

        let timeline = Timeline::new(scored, settings.max_gap);
        let by_class = alerts_by_class_thresholds(&findings, &timeline, &settings);
        let is_lesion = |class: &str| settings.roles().is_lesion(class);
        let (alerts, cells) = rayon::join(
            || {
                by_class
                    .clone()
                    .unwrap_or_else(|| alerts::alerts(&scored.p_lesion, &timeline, &settings.rule()))
            },
            || Cells::new(scored, &timeline, &is_lesion, &attributes),
        );
        Ok(Self {
            scored,
            finding: None,
            scores: Cow::Borrowed(&scored.p_lesion),
            why_unranked: scored.has_hard_labels.then_some(HARD_LABELS),
            alerts: after_abstaining(alerts, scored, settings.abstain),
            alerts_by_class_thresholds: by_class,
            multiclass: Multiclass::new(scored, &cells),
            deciding_classes: deciding_classes(scored, &is_lesion),
            settings,
            coverage: Coverage::new(scored, &timeline),
            timeline,
            attributes,
            cells,
            findings,
        })
    }

    /// The same frames, with that class as the only lesion, and its score and threshold.
    pub fn of_finding(&self, finding: &Finding<'a>) -> Self {
        let (scored, rule) = (self.scored, self.settings.rule_of(&finding.class));
        let is_lesion = |class: &str| same_class(class, &finding.class);
        Self {
            scored,
            settings: Settings {
                threshold: Some(rule.threshold),
                off_threshold: Some(rule.off_threshold),
                ..self.settings.clone()
            },
            finding: Some(finding.class.clone()),
            scores: finding.scores.map_or_else(|| vec![0.0; scored.len()].into(), Cow::Borrowed),
            why_unranked: self.why_unranked.or(finding.scores.is_none().then_some(NO_SCORE_FOR_CLASS)),
            timeline: self.timeline.clone(),
            coverage: self.coverage,
            alerts: self.alerts_for(finding),
            alerts_by_class_thresholds: None,
            attributes: Vec::new(),
            cells: self.cells.with_lesions(scored, &is_lesion),
            multiclass: None,
            findings: Vec::new(),
            deciding_classes: deciding_classes(scored, &is_lesion),
        }
    }

    pub fn alerts_for(&self, finding: &Finding) -> Vec<bool> {
        let alerts = match finding.scores {
            Some(scores) => alerts::alerts(scores, &self.timeline, &self.settings.rule_of(&finding.class)),
            None => return vec![false; self.scored.len()],
        };
        after_abstaining(alerts, self.scored, self.settings.abstain)
    }

    pub fn is_lesion_class(&self, class: &str) -> bool {
        match &self.finding {
            Some(finding) => same_class(class, finding),
            None => self.settings.roles().is_lesion(class),
        }
    }

    /// False for classes such as organs or surgical phases.
    pub fn judges_lesions(&self) -> bool {
        self.finding.is_some() || self.settings.roles().has_lesions()
    }

    /// Whether enough of the videos is labelled for a count of false events to be that of whole videos.
    pub fn gives_rates(&self) -> bool {
        self.settings.accepts_partial_videos || !self.coverage.is_partial()
    }

    /// Logits where there are some, since probabilities saturate.
    pub fn ranking_scores(&self) -> &[f64] {
        self.logits().unwrap_or(&self.scores)
    }

    pub fn probability_of(&self, ranking_score: f64) -> f64 {
        if self.logits().is_some() { sigmoid(ranking_score) } else { ranking_score }
    }

    fn logits(&self) -> Option<&[f64]> {
        self.scored.lesion_logit.as_deref().filter(|_| self.finding.is_none())
    }

    /// Whether `name` in `settings.by` has endolake's own meaning, and is no column of the user's.
    pub fn is_grouped_by_builtin(&self, name: &str) -> bool {
        self.settings.by.iter().any(|by| by == name) && self.scored.attribute(name).is_none()
    }

    pub fn has_labels(&self) -> bool {
        !self.cells.cells.is_empty()
    }

    pub fn labelled_among(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<'_> {
        let truths = &self.cells.truths[..];
        rows.filter(move |&row| truths[row].is_some())
    }

    /// The classes that decide a label's truth: its lesions, or all of its classes when it has no lesion.
    pub fn deciding_classes(&self, label: u32) -> impl Iterator<Item = &str> {
        self.deciding_classes[label as usize].iter().map(String::as_str)
    }

    /// The names that most of the labelled frames among `rows` have, in order. `names` decodes one of `codes`.
    pub fn most_frequent<'n, Names: IntoIterator<Item = &'n str>>(
        &self,
        rows: impl IntoIterator<Item = Range<usize>>,
        codes: &[u32],
        names: impl Fn(u32) -> Names,
    ) -> Vec<&'n str> {
        let mut counts = BTreeMap::new();
        let labelled = rows.into_iter().flat_map(|rows| self.labelled_among(rows));
        for (length, code) in labelled.map(|row| codes[row]).dedup_with_count() {
            for name in names(code) {
                *counts.entry(name).or_insert(0) += length;
            }
        }
        counts
            .into_iter()
            .min_set_by_key(|&(_, count)| Reverse(count))
            .into_iter()
            .map(|(name, _)| name)
            .collect()
    }

    /// The deciding class of most of those frames; the first by name on a tie.
    pub fn class_of(&self, rows: impl IntoIterator<Item = Range<usize>>) -> &str {
        let classes =
            self.most_frequent(rows, self.scored.labels.codes(), |label| self.deciding_classes(label));
        classes.first().copied().unwrap_or_default()
    }
}

/// With independent scores, a frame alerts when any lesion class does.
fn alerts_by_class_thresholds(
    findings: &[Finding],
    timeline: &Timeline,
    settings: &Settings,
) -> Option<Vec<bool>> {
    if !settings.multi_label || settings.thresholds.is_empty() {
        return None;
    }
    let lesions = findings.iter().filter(|finding| settings.roles().is_lesion(&finding.class));
    lesions
        .filter_map(|finding| {
            Some(alerts::alerts(finding.scores?, timeline, &settings.rule_of(&finding.class)))
        })
        .reduce(|any, more| any.iter().zip(more).map(|(any, more)| any | more).collect())
}

fn deciding_classes(scored: &Scored, is_lesion: &dyn Fn(&str) -> bool) -> Vec<Vec<String>> {
    let deciding = |classes: Vec<String>| {
        let (lesions, others): (Vec<_>, Vec<_>) = classes.into_iter().partition(|class| is_lesion(class));
        if lesions.is_empty() { others } else { lesions }
    };
    scored.labels.values().into_iter().map(deciding).collect()
}

pub fn check_scores(scored: &Scored, settings: &Settings) -> Result<()> {
    ensure!(!scored.p_lesion.is_empty(), "there are no scored frames to evaluate");
    if let Some(row) = scored.p_lesion.iter().position(|p| !(0.0..=1.0).contains(p)) {
        bail!(
            "frame `{}` has the score {}, which is no probability",
            scored.frame_key(row),
            scored.p_lesion[row]
        );
    }
    ensure!(
        settings.abstain.is_none() || scored.is_ood.is_some(),
        "`abstain` needs frames flagged as out of distribution: a column `is_ood`, or a model with a fitted detector"
    );
    Ok(())
}
