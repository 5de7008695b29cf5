//! From probabilities to the alerts that a viewer shows. Nothing here looks at a label.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::settings::{Abstain, MaxGap};
use crate::scored::Scored;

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

pub struct Video {
    pub rows: Range<usize>,
    /// The most common step between its scored frames.
    pub step: i64,
    pub max_gap: i64,
}

/// Where the videos and their gaps lie among the rows.
pub struct Timeline<'a> {
    scored: &'a Scored,
    pub videos: Vec<Video>,
    /// Rows of one video with no gap. A rule starts afresh in each.
    pub stretches: Vec<Range<usize>>,
}

impl<'a> Timeline<'a> {
    pub fn new(scored: &'a Scored, max_gap: MaxGap) -> Self {
        let (mut videos, mut stretches) = (Vec::new(), Vec::new());
        let mut row = 0;
        for codes in scored.video.codes[..scored.video_frames()].chunk_by(|a, b| a == b) {
            let rows = row..row + codes.len();
            let numbers = &scored.frame_number[rows.clone()];
            let step = most_common_step(numbers);
            let max_gap = match max_gap {
                MaxGap::Auto => step,
                MaxGap::Unlimited => i64::MAX,
                MaxGap::Frames(frames) => frames,
            };
            for stretch in numbers.chunk_by(|a, b| b.saturating_sub(*a) <= max_gap) {
                stretches.push(row..row + stretch.len());
                row += stretch.len();
            }
            videos.push(Video { rows, step, max_gap });
        }
        Self { scored, videos, stretches }
    }

    pub fn video_id(&self, video: usize) -> &'a str {
        let id = self.scored.video.get(self.videos[video].rows.start);
        id.map_or("", String::as_str)
    }

    /// Each row's mean probability over the last `window` frames. Stills keep their own.
    pub fn smooth(&self, window: usize) -> Cow<'a, [f64]> {
        let raw = &self.scored.p_lesion;
        let mut means = Cow::from(raw);
        for stretch in self.stretches.iter().filter(|_| window > 1) {
            for row in stretch.clone() {
                // Summed anew each time: a running sum would carry its rounding along the video.
                let seen = &raw[(row + 1).saturating_sub(window).max(stretch.start)..=row];
                means.to_mut()[row] = seen.iter().sum::<f64>() / seen.len() as f64;
            }
        }
        means
    }

    /// Whether each row alerts. `smoothed` is from [`Self::smooth`] with the rule's window.
    pub fn alerts(&self, smoothed: &[f64], rule: &AlertRule, abstain: Option<Abstain>) -> Vec<bool> {
        let mut alerts = Vec::with_capacity(smoothed.len());
        for stretch in &self.stretches {
            let mut frames_on = 0;
            alerts.extend(smoothed[stretch.clone()].iter().map(|&p| {
                let is_on = p >= rule.threshold || (frames_on > 0 && p >= rule.off_threshold);
                frames_on = if is_on { frames_on + 1 } else { 0 };
                frames_on >= rule.min_run
            }));
        }
        let stills = &smoothed[self.scored.video_frames()..];
        alerts.extend(stills.iter().map(|&p| p >= rule.threshold));

        if let (Some(abstain), Some(is_ood)) = (abstain, &self.scored.is_ood) {
            for (alert, _) in alerts.iter_mut().zip(is_ood).filter(|(_, is_ood)| **is_ood) {
                *alert = abstain == Abstain::Review;
            }
        }
        alerts
    }
}

/// The smallest on a tie, and 1 for a lone frame.
pub fn most_common_step(numbers: &[i64]) -> i64 {
    let mut counts = BTreeMap::new();
    for (step, length) in runs(numbers.windows(2).map(|pair| pair[1].saturating_sub(pair[0]))) {
        *counts.entry(step).or_insert(0) += length;
    }
    let most_common = counts.into_iter().max_by_key(|&(step, count)| (count, Reverse(step)));
    most_common.map_or(1, |(step, _)| step)
}

/// Each run of equal values, as the value and the run's length.
pub fn runs<T: PartialEq>(mut values: impl Iterator<Item = T>) -> impl Iterator<Item = (T, usize)> {
    let mut next = values.next();
    std::iter::from_fn(move || {
        let (value, mut length) = (next.take()?, 0);
        next = values.find(|other| {
            length += 1;
            *other != value
        });
        Some((value, length + usize::from(next.is_none())))
    })
}
