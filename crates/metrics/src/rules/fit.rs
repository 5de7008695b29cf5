//! Chooses a threshold, or a whole alert rule, on validation frames.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::same_class;
use endolake_frames::{ClassRoles, Scored};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::sweep;
use super::trials::Trial;
use crate::checks::check_classes;
use crate::estimate::FLOOD;
use crate::judged::{AlertRule, Cells, JudgedFrames, Timeline, check_scores, findings};
use crate::measure::{MeasuredSegment, Measurements, Ranking, Sum};
use crate::settings::{MaxGap, Settings, parse_value};
use crate::sql::Engine;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThresholdGoal {
    /// The most recall plus specificity.
    Youden,
    F1,
    /// At least this recall.
    Sensitivity(f64),
    Fixed(f64),
}

impl FromStr for ThresholdGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        Ok(match (goal.as_str(), goal.strip_prefix("sensitivity>=").and_then(share), share(&goal)) {
            ("youden", ..) => Self::Youden,
            ("f1", ..) => Self::F1,
            (_, Some(recall), _) => Self::Sensitivity(recall),
            (.., Some(threshold)) => Self::Fixed(threshold),
            _ => bail!("a threshold is `youden`, `f1`, `sensitivity>=0.95` or a probability, not `{text}`"),
        })
    }
}

impl fmt::Display for ThresholdGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Youden => out.write_str("youden"),
            Self::F1 => out.write_str("f1"),
            Self::Sensitivity(recall) => write!(out, "sensitivity>={recall}"),
            Self::Fixed(threshold) => threshold.fmt(out),
        }
    }
}

impl Serialize for ThresholdGoal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Fixed(threshold) => out.serialize_f64(*threshold),
            goal => out.collect_str(goal),
        }
    }
}

impl<'de> Deserialize<'de> for ThresholdGoal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

/// The fewest false alarms that still find this share of lesions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RuleGoal {
    pub lesion_sensitivity: f64,
}

impl FromStr for RuleGoal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let goal = text.replace(' ', "").to_lowercase();
        match goal.strip_prefix("lesion_sensitivity>=").and_then(share) {
            Some(lesion_sensitivity) => Ok(Self { lesion_sensitivity }),
            None => bail!("the goal of an alert rule is like `lesion_sensitivity>=0.95`, not `{text}`"),
        }
    }
}

impl fmt::Display for RuleGoal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "lesion_sensitivity>={}", self.lesion_sensitivity)
    }
}

impl Serialize for RuleGoal {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for RuleGoal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

fn share(text: &str) -> Option<f64> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share))
}

/// The probability of one of the frames; of equally good ones, the highest.
pub fn fit_threshold(scored: &Scored, roles: ClassRoles, goal: ThresholdGoal) -> Result<f64> {
    if let ThresholdGoal::Fixed(threshold) = goal {
        return Ok(threshold);
    }
    check_scores(scored, &Settings::default())?;
    check_classes(scored, roles)?;
    let cells =
        Cells::new(scored, &Timeline::new(scored, MaxGap::Unlimited), &|class| roles.is_lesion(class), &[]);
    best_threshold(&cells, &scored.p_lesion, goal)
}

/// The same for each class that is not normal, against the rest. One that the frames cannot settle is left out.
pub fn fit_finding_thresholds(
    scored: &Scored,
    settings: &Settings,
    goal: ThresholdGoal,
) -> Result<BTreeMap<String, f64>> {
    let findings = findings(scored, settings);
    ensure!(!findings.is_empty(), "thresholds by finding need a model with outputs for the labels' classes");
    let cells = Cells::new(scored, &Timeline::new(scored, MaxGap::Unlimited), &|_| false, &[]);
    let mut thresholds = BTreeMap::new();
    for (class, scores) in findings.iter().filter_map(|finding| Some((&finding.class, finding.scores?))) {
        match best_threshold(&cells.with_lesions(scored, &|other| same_class(other, class)), scores, goal) {
            Ok(threshold) => _ = thresholds.insert(class.clone(), threshold),
            Err(error) => tracing::warn!("`{class}` keeps the common threshold: {error}"),
        }
    }
    Ok(thresholds)
}

fn best_threshold(cells: &Cells, scores: &[f64], goal: ThresholdGoal) -> Result<f64> {
    if let ThresholdGoal::Fixed(threshold) = goal {
        return Ok(threshold);
    }
    let ranking = Ranking::new(cells, |row| scores[row]);
    let (_, lesions, normals) = ranking.operating_points(cells).last().unwrap_or_default();
    ensure!(
        lesions > 0.0 && (normals > 0.0 || matches!(goal, ThresholdGoal::Sensitivity(_))),
        "cannot fit the threshold `{goal}` on {lesions} lesion and {normals} normal frames; it needs some of each"
    );
    // Whole numbers, or one division of them, so that equally good thresholds tie exactly.
    let merit = |tp: f64, fp: f64| match goal {
        ThresholdGoal::Sensitivity(recall) => f64::from(tp / lesions >= recall),
        ThresholdGoal::F1 => 2.0 * tp / (tp + fp + lesions),
        _ => tp * normals - fp * lesions,
    };
    let candidates = ranking.operating_points(cells).map(|(threshold, tp, fp)| (merit(tp, fp), threshold));
    let best = candidates.reduce(|best, next| if next.0 > best.0 { next } else { best });
    Ok(best.context("there are no labelled frames")?.1)
}

/// Of the sweep's rules that meet the goal, the one with the fewest false alarms; then with the
/// fewest frames judged wrong, the highest threshold and the simplest shape. One that floods is a last resort.
pub fn fit_rule(
    scored: &Scored,
    settings: &Settings,
    goal: RuleGoal,
    may_look_ahead: bool,
) -> Result<AlertRule> {
    check_classes(scored, settings.roles())?;
    let settings = Settings { bootstrap: 0, by: Vec::new(), ..settings.clone() };
    let frames = JudgedFrames::new(scored, &settings)?;
    let measurements = Measurements::new(&frames, &Engine::Local)?;
    let segments = &measurements.segments;
    ensure!(
        segments.iter().any(|segment| segment.is_lesion),
        "cannot fit an alert rule for `{goal}`: it needs videos with labelled lesions"
    );
    let trials = sweep(&frames, &measurements, &thresholds_from_lesions(&frames, segments));
    let meets_goal = |trial: &&Trial| trial.metric("lesion_sensitivity") >= Some(goal.lesion_sensitivity);
    let allowed = trials.iter().filter(|trial| may_look_ahead || !trial.rule.looks_ahead());
    let best = allowed.filter(meets_goal).min_by_key(|Trial { rule, sums }| {
        let floods = sums[Sum::Fp] > FLOOD * sums[Sum::NormalFrames];
        let wrong_frames = (sums[Sum::Fp] + sums[Sum::LesionFrames] - sums[Sum::Tp]) as u64;
        let flooded_frames = if floods { sums[Sum::Fp] as u64 } else { 0 };
        (flooded_frames, sums[Sum::FalseAlarms] as u64, wrong_frames, Reverse(rule.threshold.to_bits()))
    });
    Ok(best.with_context(|| format!("no alert rule reaches `{goal}`"))?.rule)
}

/// Thresholds on this model's own scale: the peak probability of its weakest lesion, and of some stronger ones.
fn thresholds_from_lesions(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Vec<f64> {
    let lesions = segments.iter().filter(|segment| segment.is_lesion);
    let peak = |segment: &MeasuredSegment| {
        frames.labelled_among(segment.rows.clone()).map(|row| frames.scored.p_lesion[row]).fold(0.0, f64::max)
    };
    let mut peaks: Vec<f64> = lesions.map(peak).collect();
    peaks.sort_by(f64::total_cmp);
    [0, 2, 5, 10, 20].map(|percent| peaks[peaks.len() * percent / 100]).to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::video;

    #[test]
    fn each_goal_takes_the_highest_of_its_best_thresholds() {
        // Youden's index is 1/2 at 0.8, 0.6 and 0.4; F1 peaks at 0.4, at 4/5.
        let scored = video("11010100", "98765432");
        let fit = |goal: &str| fit_threshold(&scored, ClassRoles::default(), goal.parse().unwrap()).unwrap();
        let goals = ["youden", "f1", "sensitivity>=0.75", "sensitivity >= 0.76", "0.33"];
        assert_eq!(goals.map(fit), [0.8, 0.4, 0.6, 0.4, 0.33]);
    }

    #[test]
    fn a_threshold_needs_both_classes() {
        let error =
            fit_threshold(&video("000", "123"), ClassRoles::default(), ThresholdGoal::Youden).unwrap_err();
        assert!(error.to_string().contains("0 lesion and 3 normal frames"), "{error}");
    }

    #[test]
    fn goals_are_stored_as_they_are_written() {
        for written in ["\"youden\"", "\"f1\"", "\"sensitivity>=0.95\"", "0.4"] {
            let goal: ThresholdGoal = serde_json::from_str(written).unwrap();
            assert_eq!(serde_json::to_string(&goal).unwrap(), written);
        }
        assert!("sensitivity>=95".parse::<ThresholdGoal>().is_err());
        assert!("recall>=0.9".parse::<RuleGoal>().is_err());
    }

    #[test]
    fn the_fitted_rule_drops_lone_alerts_that_outscore_the_lesions() {
        // No threshold alone is free of false alarms. Two frames in a row is, at the cost of one frame a lesion.
        let scored = video("00000 111111 0000000 111111 00000", "00900 666666 0009000 666666 00900");
        let rule =
            fit_rule(&scored, &Settings::default(), "lesion_sensitivity>=1".parse().unwrap(), false).unwrap();
        assert_eq!(rule, AlertRule { min_run: 2, ..AlertRule::at(0.6) });
        // Looking ahead costs no frame. Closing gaps would join a lesion to the lone alerts near it.
        let rule =
            fit_rule(&scored, &Settings::default(), "lesion_sensitivity>=1".parse().unwrap(), true).unwrap();
        assert_eq!(rule, AlertRule { median: 3, ..AlertRule::at(0.6) });
    }

    #[test]
    fn a_rule_that_is_always_on_does_not_win_by_having_one_false_alarm() {
        let scored = video("0000000000 0000000000 000000000 1", "2222222229 2222222229 222222222 9");
        let rule =
            fit_rule(&scored, &Settings::default(), "lesion_sensitivity>=1".parse().unwrap(), false).unwrap();
        assert_eq!(rule, AlertRule::at(0.9));
    }
}
