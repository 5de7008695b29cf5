//! The alerts of one problem, where classes and folds may have their own thresholds, and a detector's must lie right.

use std::borrow::Cow;

use endolake_frames::classes::same_class;
use endolake_frames::{ClassScores, Scored};
use itertools::{Itertools, izip};

use super::alerts::{after_abstaining, alerts};
use super::timeline::Timeline;
use crate::boxes::placed_by_class;
use crate::settings::{FOLD, Settings};
use crate::study::{Finding, Study};

/// The first three are as in `JudgedFrames`.
pub struct Alerts<'a> {
    pub scores: Cow<'a, [f64]>,
    pub alerts: Vec<bool>,
    pub by_several_rules: Option<Vec<bool>>,
    pub placement: Option<Placement<'a>>,
}

/// Only a detector has one. Its rule runs on every box, as it does for a reader. A frame with true boxes keeps that alert
/// only if the rule also gives it from the boxes in the right place alone, so that no rule carries a wrong box into a lesion.
pub struct Placement<'a> {
    pub shown_scores: Cow<'a, [f64]>,
    pub shown_alerts: Vec<bool>,
    /// Whether each frame has a true box.
    pub is_boxed: Vec<bool>,
    /// The judged scores of those frames, and 0 on the others.
    pub placed_scores: Vec<f64>,
}

impl<'a> Alerts<'a> {
    pub fn of_any_lesion(scored: &'a Scored, study: &Study, timeline: &Timeline) -> Self {
        let (settings, is_lesion) = (study.settings(), |class: &str| study.any_lesion.is_lesion_class(class));
        let alerts_of = |p_lesion: &[f64], class_scores: &Option<ClassScores>| {
            alerts_by_fold(scored, settings, |own| {
                alerts_by_class_thresholds(class_scores, study, own, timeline)
                    .unwrap_or_else(|| alerts(p_lesion, timeline, &own.rule()))
            })
        };
        let has_several_rules = has_class_thresholds(settings) || !settings.fold_rules.is_empty();
        let placement = scored.shown.as_ref().map(|shown| {
            let shown_alerts = alerts_of(&shown.p_lesion, &shown.class_scores);
            Placement::new(scored, &scored.p_lesion, (&shown.p_lesion).into(), shown_alerts, &is_lesion)
        });
        let alerts = match &placement {
            None => alerts_of(&scored.p_lesion, &scored.class_scores),
            Some(own) => {
                let by_class = has_several_rules.then(|| placed_by_class(scored, settings)).flatten();
                own.judge(&alerts_of(&own.placed_scores, &by_class))
            }
        };
        Self {
            scores: (&scored.p_lesion).into(),
            by_several_rules: has_several_rules.then(|| alerts.clone()),
            alerts: after_abstaining(alerts, scored, settings.abstain),
            placement,
        }
    }

    /// One that the model has no scores for never alerts.
    pub fn of_finding(
        scored: &'a Scored,
        settings: &Settings,
        timeline: &Timeline,
        finding: &Finding,
    ) -> Self {
        let is_scored = scores_of(finding, &scored.class_scores).is_some();
        let column = |of: &'a Option<ClassScores>| {
            scores_of(finding, of).map_or_else(|| vec![0.0; scored.len()].into(), Cow::Borrowed)
        };
        let alerts_of = |scores: &[f64]| match is_scored {
            true => {
                alerts_by_fold(scored, settings, |own| alerts(scores, timeline, &own.rule_of(&finding.class)))
            }
            false => vec![false; scored.len()],
        };
        let scores = column(&scored.class_scores);
        let placement = scored.shown.as_ref().map(|shown| {
            let (shown, is_own) =
                (column(&shown.class_scores), |class: &str| same_class(class, &finding.class));
            let shown_alerts = alerts_of(&shown);
            Placement::new(scored, &scores, shown, shown_alerts, &is_own)
        });
        let alerts = placement
            .as_ref()
            .map_or_else(|| alerts_of(&scores), |own| own.judge(&alerts_of(&own.placed_scores)));
        let alerts = after_abstaining(alerts, scored, settings.abstain.filter(|_| is_scored));
        Self { scores, alerts, by_several_rules: None, placement }
    }
}

impl<'a> Placement<'a> {
    fn new(
        scored: &Scored,
        judged_scores: &[f64],
        shown_scores: Cow<'a, [f64]>,
        shown_alerts: Vec<bool>,
        is_lesion: &dyn Fn(&str) -> bool,
    ) -> Self {
        let mut is_boxed = vec![false; scored.len()];
        if let Some(boxes) = &scored.boxes {
            let counts = boxes.facts.classes.iter().map(|class| is_lesion(class)).collect_vec();
            for (row, is_boxed) in is_boxed.iter_mut().enumerate() {
                *is_boxed = boxes.of(row).any(|own| own.is_true() && counts[own.class as usize]);
            }
        }
        let placed =
            judged_scores.iter().zip(&is_boxed).map(|(score, is_boxed)| if *is_boxed { *score } else { 0.0 });
        Self { placed_scores: placed.collect(), shown_scores, shown_alerts, is_boxed }
    }

    fn judge(&self, placed_alerts: &[bool]) -> Vec<bool> {
        izip!(&self.shown_alerts, &self.is_boxed, placed_alerts)
            .map(|(is_shown, is_boxed, is_placed)| is_shown & (!is_boxed | is_placed))
            .collect()
    }
}

fn scores_of<'a>(finding: &Finding, class_scores: &'a Option<ClassScores>) -> Option<&'a [f64]> {
    class_scores.as_ref()?.column(finding.scored_as.as_ref()?)
}

/// Each frame takes the alert that its own fold's settings give.
fn alerts_by_fold(
    scored: &Scored,
    settings: &Settings,
    alerts_under: impl Fn(&Settings) -> Vec<bool>,
) -> Vec<bool> {
    let mut alerts = alerts_under(settings);
    for ((fold, rule), folds) in settings.fold_rules.iter().cartesian_product(scored.attribute(FOLD)) {
        let own = alerts_under(&settings.of_fold(rule));
        (0..alerts.len()).filter(|&row| folds.get(row) == Some(fold)).for_each(|row| alerts[row] = own[row]);
    }
    alerts
}

fn has_class_thresholds(settings: &Settings) -> bool {
    settings.multi_label && !settings.thresholds.is_empty()
}

/// With independent scores, a frame alerts when any lesion class does.
fn alerts_by_class_thresholds(
    class_scores: &Option<ClassScores>,
    study: &Study,
    settings: &Settings,
    timeline: &Timeline,
) -> Option<Vec<bool>> {
    let lesions = study
        .findings
        .iter()
        .filter(|finding| has_class_thresholds(settings) && settings.roles().is_lesion(&finding.class));
    lesions
        .filter_map(|finding| {
            Some(alerts(scores_of(finding, class_scores)?, timeline, &settings.rule_of(&finding.class)))
        })
        .reduce(|any, more| any.iter().zip(more).map(|(any, more)| any | more).collect())
}
