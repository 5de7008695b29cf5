//! From probabilities to the alerts that a viewer shows. Nothing here looks at a label.

use std::borrow::Cow;
use std::ops::Range;

use endolake_frames::Scored;

use super::timeline::Timeline;
use crate::rule::AlertRule;
use crate::settings::Abstain;

/// What a rule's thresholds apply to, for rows that hold whole videos. Stills keep their own probability.
pub fn filtered<'a>(
    scores: &'a [f64],
    timeline: &Timeline,
    rows: &Range<usize>,
    rule: &AlertRule,
) -> Cow<'a, [f64]> {
    let mut filtered = Cow::from(&scores[rows.clone()]);
    for stretch in timeline.stretches_in(rows) {
        let place = stretch.start - rows.start..stretch.end - rows.start;
        if rule.median > 1 {
            centred_medians(&mut filtered.to_mut()[place.clone()], &scores[stretch.clone()], rule.median / 2);
        }
        if rule.window > 1 {
            take_trailing_means(&mut filtered.to_mut()[place], rule.window);
        }
    }
    filtered
}

/// Beyond the ends, the first and the last score repeat.
fn centred_medians(medians: &mut [f64], scores: &[f64], reach: usize) {
    let at = |row: usize| scores[row.min(scores.len() - 1)];
    let mut sorted: Vec<f64> = (0..=2 * reach).map(|place| at(place.saturating_sub(reach))).collect();
    sorted.sort_by(f64::total_cmp);
    for (row, median) in medians.iter_mut().enumerate() {
        *median = sorted[reach];
        let (leaving, entering) = (at(row.saturating_sub(reach)), at(row + reach + 1));
        sorted.remove(sorted.partition_point(|score| *score < leaving));
        sorted.insert(sorted.partition_point(|score| *score < entering), entering);
    }
}

fn take_trailing_means(scores: &mut [f64], window: usize) {
    const BLOCK: usize = 512;
    for start in (0..scores.len()).step_by(BLOCK).rev() {
        // Each row is summed anew, from its oldest score on: a running sum would carry its rounding along the video.
        let (mut sums, end) = ([0.0; BLOCK], scores.len().min(start + BLOCK));
        for back in (0..window.min(end)).rev() {
            let first = start.max(back);
            sums[first - start..]
                .iter_mut()
                .zip(&scores[first - back..end - back])
                .for_each(|(sum, score)| *sum += score);
        }
        for ((row, mean), sum) in (start..).zip(&mut scores[start..end]).zip(sums) {
            let seen = window.min(row + 1) as f64;
            // Raised by the most that rounding can have lost, so that the mean of 0.7s reaches a threshold of 0.7.
            let rounding = if seen > 1.0 { (seen + 2.0) * f64::EPSILON } else { 0.0 };
            *mean = sum / seen * (1.0 + rounding);
        }
    }
}

/// Whether each row alerts.
pub fn alerts(scores: &[f64], timeline: &Timeline, rule: &AlertRule) -> Vec<bool> {
    let filtered = filtered(scores, timeline, &(0..scores.len()), rule);
    if *rule == (AlertRule { median: rule.median, window: rule.window, ..AlertRule::at(rule.threshold) }) {
        return filtered.iter().map(|&p| p >= rule.threshold).collect();
    }
    let mut alerts = Vec::with_capacity(scores.len());
    for stretch in &timeline.stretches {
        let mut frames_on = 0;
        alerts.extend(filtered[stretch.clone()].iter().map(|&p| {
            let is_on = p >= rule.threshold || (frames_on > 0 && p >= rule.off_threshold);
            frames_on = if is_on { frames_on + 1 } else { 0 };
            frames_on >= rule.min_run
        }));
        if rule.looks_ahead() {
            let alerting = stretch.clone().filter(|&row| alerts[row]);
            let events: Vec<_> = rule.events(alerting.map(|row| row..row + 1)).collect();
            alerts[stretch.clone()].fill(false);
            events.into_iter().for_each(|event| alerts[event].fill(true));
        }
    }
    let stills = &filtered[alerts.len()..];
    alerts.extend(stills.iter().map(|&p| p >= rule.threshold));
    alerts
}

pub fn after_abstaining(mut alerts: Vec<bool>, scored: &Scored, abstain: Option<Abstain>) -> Vec<bool> {
    if let (Some(abstain), Some(is_ood)) = (abstain, &scored.is_ood) {
        for (alert, _) in alerts.iter_mut().zip(is_ood).filter(|(_, is_ood)| **is_ood) {
            *alert = abstain == Abstain::Review;
        }
    }
    alerts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MaxGap;
    use crate::tests::video;

    /// A `|` is a gap in the frame numbers.
    fn shown(tenths: &str, rule: AlertRule) -> String {
        let mut scored = video(&"0".repeat(tenths.replace('|', "").len()), tenths);
        scored.frame_number = tenths.match_indices(char::is_numeric).map(|(place, _)| place as i64).collect();
        let mut alerts =
            alerts(&scored.p_lesion, &Timeline::new(&scored, MaxGap::Frames(1)), &rule).into_iter();
        tenths
            .chars()
            .map(|digit| {
                if digit == '|' {
                    '|'
                } else if alerts.next().unwrap() {
                    '#'
                } else {
                    '.'
                }
            })
            .collect()
    }

    #[test]
    fn a_rule_shows_its_thresholds_in_full() {
        let rule = AlertRule { off_threshold: 0.06172835, ..AlertRule::at(0.1234567) };
        assert_eq!(rule.to_string(), "p >= 0.1234567, off below 0.06172835");
    }

    #[test]
    fn rules_that_look_ahead_give_the_worked_alerts_and_stop_at_a_gap() {
        let plain = AlertRule::at(0.5);
        assert_eq!(shown("9119199119|1911", AlertRule { median: 3, ..plain }), "#...###..#|....");
        assert_eq!(shown("9119199119|1911", AlertRule { median: 5, ..plain }), "##..##.###|....");
        assert_eq!(shown("9119191119|1911", AlertRule { close_gaps: 2, ..plain }), "######...#|.#..");
        assert_eq!(shown("9919991199|9111", AlertRule { min_event: 3, ..plain }), "...###....|....");
        assert_eq!(shown("9191119111", AlertRule { close_gaps: 1, min_event: 3, ..plain }), "###.......");
        // The medians are 1 1 1 9 9 9 1 1, and the means of two reach 0.6 a frame later.
        assert_eq!(shown("11919911", AlertRule { median: 3, window: 2, ..AlertRule::at(0.6) }), "....##..");
    }
}
