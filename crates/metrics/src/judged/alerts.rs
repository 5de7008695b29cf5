//! From probabilities to the alerts that a viewer shows. Nothing here looks at a label.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use endolake_frames::Scored;
use serde::{Deserialize, Serialize};

use super::Timeline;
use crate::settings::Abstain;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertRule {
    pub threshold: f64,
    pub off_threshold: f64,
    pub window: usize,
    pub min_run: usize,
}

impl fmt::Display for AlertRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        // Fitted thresholds are long, and the tables hold them in full.
        let short = |threshold: f64| {
            let rounded = (threshold * 1e6).round() / 1e6;
            if rounded == 0.0 || rounded == 1.0 { threshold } else { rounded }
        };
        if self.window > 1 {
            write!(out, "the {}-frame mean of ", self.window)?;
        }
        write!(out, "p >= {}", short(self.threshold))?;
        if self.off_threshold < self.threshold {
            write!(out, ", off below {}", short(self.off_threshold))?;
        }
        if self.min_run > 1 {
            write!(out, ", after {} frames in a row", self.min_run)?;
        }
        Ok(())
    }
}

/// The mean probability over the last `window` frames, for rows that hold whole videos. Stills keep their own.
pub fn smooth<'a>(raw: &'a [f64], timeline: &Timeline, rows: &Range<usize>, window: usize) -> Cow<'a, [f64]> {
    if window == 1 {
        return raw[rows.clone()].into();
    }
    let mut means = raw[rows.clone()].to_vec();
    for stretch in timeline.stretches_in(rows) {
        for row in stretch.clone() {
            // Summed anew each time: a running sum would carry its rounding along the video.
            let seen = &raw[(row + 1).saturating_sub(window).max(stretch.start)..=row];
            // Raised by the most that rounding can have lost, so that the mean of 0.7s reaches a threshold of 0.7.
            let rounding = if seen.len() > 1 { (seen.len() + 2) as f64 * f64::EPSILON } else { 0.0 };
            means[row - rows.start] = seen.iter().sum::<f64>() / seen.len() as f64 * (1.0 + rounding);
        }
    }
    means.into()
}

/// Whether each row alerts.
pub fn alerts(scores: &[f64], timeline: &Timeline, rule: &AlertRule) -> Vec<bool> {
    let smoothed = smooth(scores, timeline, &(0..scores.len()), rule.window);
    let mut alerts = Vec::with_capacity(scores.len());
    for stretch in &timeline.stretches {
        let mut frames_on = 0;
        alerts.extend(smoothed[stretch.clone()].iter().map(|&p| {
            let is_on = p >= rule.threshold || (frames_on > 0 && p >= rule.off_threshold);
            frames_on = if is_on { frames_on + 1 } else { 0 };
            frames_on >= rule.min_run
        }));
    }
    let stills = &smoothed[alerts.len()..];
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
