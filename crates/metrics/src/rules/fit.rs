//! Chooses a threshold, or a whole alert rule, on validation frames.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use endolake_frames::{ABSENT, ScoreColumn};
use itertools::Itertools;

use super::goals::{RuleGoal, ThresholdGoal};
use super::lesion_goals::Lesions;
use super::sweep::try_sweep;
use super::trials::{Trial, Trials};
use crate::checks::check_classes;
use crate::estimate::FLOOD;
use crate::judged::{JudgedFrames, check_probabilities, for_each_part, truth_of_labels};
use crate::measure::{Lesion, MeasuredSegment, Sum, parameters, with_inputs};
use crate::parts::Parts;
use crate::ranking::{Feed, Ranking, ties};
use crate::rule::AlertRule;
use crate::settings::Settings;
use crate::study::{Problem, Study, Wanted};

/// The probability of one of the frames; of equally good ones, the highest.
pub fn fit_threshold(parts: &Parts, settings: &Settings, goal: ThresholdGoal) -> Result<f64> {
    if let ThresholdGoal::Fixed(threshold) = goal {
        return Ok(threshold);
    }
    parts.visit(check_probabilities)?;
    check_classes(&parts.overview, settings.roles())?;
    let study = plain_study(parts, settings)?;
    threshold_of(parts, &study, &study.any_lesion, goal)?
}

/// The same for each class that is not normal, against the rest. One that the frames cannot settle is left out, unless
/// the goal is a promise about its lesions.
pub fn fit_finding_thresholds(
    parts: &Parts,
    settings: &Settings,
    goal: ThresholdGoal,
) -> Result<BTreeMap<String, f64>> {
    let (study, mut thresholds) = (plain_study(parts, settings)?, BTreeMap::new());
    ensure!(
        !study.findings.is_empty(),
        "thresholds by finding need a model with outputs for the labels' classes"
    );
    let is_promise = matches!(goal, ThresholdGoal::Found(goal) if goal.is_low_end);
    for finding in study.findings.iter().filter(|finding| finding.scored_as.is_some()) {
        let class = &finding.class;
        match threshold_of(parts, &study, &study.any_lesion.of_finding(finding), goal)? {
            Ok(threshold) => _ = thresholds.insert(class.clone(), threshold),
            Err(error) if is_promise && finding.is_headline => bail!("for `{class}`, {error}"),
            Err(error) => tracing::warn!("`{class}` keeps the common threshold: {error}"),
        }
    }
    Ok(thresholds)
}

fn plain_study(parts: &Parts, settings: &Settings) -> Result<Study> {
    Study::new(&parts.overview, &Settings { by: Vec::new(), ..settings.clone() }, Wanted::Summary)
}

/// The inner error says that the frames cannot settle it, and the outer one that they could not be read.
fn threshold_of(parts: &Parts, study: &Study, problem: &Problem, goal: ThresholdGoal) -> Result<Result<f64>> {
    let unless_zero = |threshold: f64| {
        ensure!(
            threshold > 0.0 || !problem.is_of_detector,
            "no threshold reaches `{goal}`, since too many lesion frames have no box in the right place"
        );
        Ok(threshold)
    };
    Ok(any_threshold_of(parts, study, problem, goal)?.and_then(unless_zero))
}

fn any_threshold_of(
    parts: &Parts,
    study: &Study,
    problem: &Problem,
    goal: ThresholdGoal,
) -> Result<Result<f64>> {
    match goal {
        ThresholdGoal::Fixed(threshold) => Ok(Ok(threshold)),
        ThresholdGoal::Found(goal) => Ok(Lesions::new(parts, study, problem)?.threshold(goal)),
        ThresholdGoal::FalseEvents(_) if !problem.gives_rates => {
            Ok(Err(anyhow!("`{goal}` needs whole videos, and these are only partly labelled")))
        }
        ThresholdGoal::FalseEvents(rate) => {
            match by_frames(parts, problem, ThresholdGoal::Specificity(1.0 - FLOOD))? {
                Ok(lowest) => {
                    Lesions::new(parts, study, problem)?.threshold_within(parts, study, rate, lowest)
                }
                Err(error) => Ok(Err(error.context(format!("cannot fit `{goal}`")))),
            }
        }
        _ => by_frames(parts, problem, goal),
    }
}

fn by_frames(parts: &Parts, problem: &Problem, goal: ThresholdGoal) -> Result<Result<f64>> {
    let column = if problem.finding.is_some() { &problem.ranked_by } else { &ScoreColumn::Probability };
    let is_lesion = &|class: &str| problem.is_lesion_class(class);
    let [normals, lesions] = [false, true].map(|side| {
        let sets = parts
            .overview
            .label_sets
            .iter()
            .filter(|(set, _)| set.iter().any(|class| is_lesion(class)) == side);
        sets.map(|(_, counts)| counts.frames).sum::<usize>() as f64
    });
    if lesions == 0.0 || (normals == 0.0 && !matches!(goal, ThresholdGoal::Sensitivity(_))) {
        return Ok(Err(anyhow!(
            "cannot fit the threshold `{goal}` on {lesions} lesion and {normals} normal frames; it needs some of each"
        )));
    }
    // Whole numbers, or one division of them, so that equally good thresholds tie exactly.
    let merit = |[fp, tp]: [f64; 2]| match goal {
        ThresholdGoal::Sensitivity(recall) => f64::from(tp / lesions >= recall),
        ThresholdGoal::Specificity(share) => {
            if (normals - fp) / normals >= share && tp > 0.0 {
                tp
            } else {
                f64::NEG_INFINITY
            }
        }
        ThresholdGoal::F1 => 2.0 * tp / (tp + fp + lesions),
        _ => tp * normals - fp * lesions,
    };
    let (pieces, scratch) =
        (parts.with_rows().map(|(part, ..)| part).collect_vec(), &parts.workspace.scratch);
    let read = |piece: usize, feed: Feed| {
        let scored = &pieces[piece].load_keys(scratch)?.0;
        pieces[piece].with_scores(column, scratch, |mut scores| {
            let truths = truth_of_labels(scored, is_lesion);
            for codes in scored.labels.codes().chunk_by(|a, b| a == b) {
                let own = scores.split_off(..codes.len()).unwrap_or_default();
                if codes[0] != ABSENT {
                    feed(own, u32::from(truths[codes[0] as usize] == Some(true)));
                }
            }
        })
    };
    let (mut passed, mut best) = ([0.0; 2], (f64::NEG_INFINITY, 0.0));
    Ranking { pieces: pieces.len(), count: (lesions + normals) as usize, read: &read }.walk(
        |score| score,
        |slices| {
            for tied in slices.iter().flat_map(|sorted| ties(sorted)) {
                tied.iter().for_each(|frames| passed[frames.tag as usize] += f64::from(frames.count));
                best = if merit(passed) > best.0 { (merit(passed), tied[0].score) } else { best };
            }
        },
    )?;
    Ok(best
        .0
        .is_finite()
        .then_some(best.1)
        .with_context(|| format!("no threshold finds a lesion frame at `{goal}`")))
}

/// Of the sweep's rules that meet the goal, the one with the fewest false alarms; then with the
/// fewest frames judged wrong, the highest threshold and the simplest shape. One that floods is a last resort.
pub fn fit_rule(
    parts: &Parts,
    settings: &Settings,
    goal: RuleGoal,
    may_look_ahead: bool,
) -> Result<AlertRule> {
    check_classes(&parts.overview, settings.roles())?;
    let study = plain_study(parts, settings)?;
    let mut peaks = for_each_part(parts, &study, |frames| {
        let segments = with_inputs(frames, &parameters(frames)?)?.of("segment_metrics")?;
        Ok(peaks_of_true_runs(frames, &MeasuredSegment::read(&segments, frames)?))
    })?
    .concat();
    ensure!(
        !peaks.is_empty(),
        "cannot fit an alert rule for `{goal}`: it needs videos with labelled lesions"
    );
    let lesions = Lesions::new(parts, &study, &study.any_lesion)?;
    lesions.check_reachable(goal)?;
    peaks.sort_by(f64::total_cmp);
    // Thresholds on this model's own scale: the peak probability of its weakest lesion, and of some stronger ones.
    let thresholds = [0, 2, 5, 10, 20].map(|percent| peaks[peaks.len() * percent / 100]);
    let sweep = |frames: &JudgedFrames| {
        let parameters = parameters(frames)?;
        let mut results = with_inputs(frames, &parameters)?;
        let segments = MeasuredSegment::read(&results.of("segment_metrics")?, frames)?;
        Ok(try_sweep(frames, &segments, &Lesion::all(frames, &mut results)?, &thresholds))
    };
    let mut trials = Trials::default();
    for_each_part(parts, &study, sweep)?.into_iter().for_each(|more| trials.add(more));
    let meets_goal = |trial: &&Trial| lesions.meet(goal, trial.found.iter().copied());
    let needs_a_box = |rule: &AlertRule| rule.off_threshold > 0.0 || !study.any_lesion.is_of_detector;
    let allowed = trials
        .iter()
        .filter(|Trial { rule, .. }| needs_a_box(rule) && (may_look_ahead || !rule.looks_ahead()));
    let mut best_first = allowed.sorted_by_key(|Trial { rule, sums, .. }| {
        let floods = sums[Sum::Fp] > FLOOD * sums[Sum::NormalFrames];
        let wrong_frames = (sums[Sum::Fp] + sums[Sum::LesionFrames] - sums[Sum::Tp]) as u64;
        let flooded_frames = if floods { sums[Sum::Fp] as u64 } else { 0 };
        (flooded_frames, sums[Sum::FalseAlarms] as u64, wrong_frames, Reverse(rule.threshold.to_bits()))
    });
    Ok(best_first.find(meets_goal).with_context(|| format!("no alert rule reaches `{goal}`"))?.rule)
}

fn peaks_of_true_runs(frames: &JudgedFrames, segments: &[MeasuredSegment]) -> Vec<f64> {
    let lesions = segments.iter().filter(|segment| segment.is_lesion);
    let peak = |segment: &MeasuredSegment| {
        frames.labelled_among(segment.rows.clone()).map(|row| frames.scored.p_lesion[row]).fold(0.0, f64::max)
    };
    lesions.map(peak).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{parts_of, video};

    #[test]
    fn each_goal_takes_the_highest_of_its_best_thresholds() {
        // Youden's index is 1/2 at 0.8, 0.6 and 0.4; F1 peaks at 0.4, at 4/5.
        let scored = parts_of(video("11010100", "98765432"));
        let fit = |goal: &str| fit_threshold(&scored, &Settings::default(), goal.parse().unwrap()).unwrap();
        let goals = ["youden", "f1", "sensitivity>=0.75", "sensitivity >= 0.76", "0.33"];
        assert_eq!(goals.map(fit), [0.8, 0.4, 0.6, 0.4, 0.33]);
        // The lesions peak at 0.9, 0.6 and 0.4. Every normal frame above those joins an event on a lesion.
        let goals = [
            "specificity>=1",
            "specificity>=0.75",
            "lesion_sensitivity>=0.6",
            "patient_sensitivity>=1",
            "false_events_per_video<=0",
        ];
        assert_eq!(goals.map(fit), [0.8, 0.6, 0.6, 0.9, 0.6]);
    }

    #[test]
    fn a_threshold_needs_both_classes() {
        let error =
            fit_threshold(&parts_of(video("000", "123")), &Settings::default(), ThresholdGoal::Youden)
                .unwrap_err();
        assert!(error.to_string().contains("0 lesion and 3 normal frames"), "{error}");
    }

    #[test]
    fn the_fitted_rule_drops_lone_alerts_that_outscore_the_lesions() {
        // No threshold alone is free of false alarms. Two frames in a row is, at the cost of one frame a lesion.
        let scored =
            parts_of(video("00000 111111 0000000 111111 00000", "00900 666666 0009000 666666 00900"));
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
        let scored =
            parts_of(video("0000000000 0000000000 000000000 1", "2222222229 2222222229 222222222 9"));
        let rule =
            fit_rule(&scored, &Settings::default(), "lesion_sensitivity>=1".parse().unwrap(), false).unwrap();
        assert_eq!(rule, AlertRule::at(0.9));
    }
}
