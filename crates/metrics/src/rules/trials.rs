//! Measures many alert rules on the same segments.
//!
//! This is the one twin of `sql/` in Rust. It works on bits and bursts, since a query for
//! each rule would take many times as long as the evaluation. A property test holds it to the SQL.

use std::collections::HashMap;
use std::ops::{Deref, Range};

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::definitions::{definition, segment_metric_index};
use crate::judged::{JudgedFrames, bits, filtered};
use crate::measure::{BURST_LENGTHS, Lesion, MeasuredSegment, SegmentAlerts, Sum, Sums};
use crate::rule::AlertRule;
use crate::settings::{Abstain, TjiDenominator};

/// A rule, and what it does. Of the per-segment metrics it has `tji`, `fdl` and `vrbi`.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub rule: AlertRule,
    pub sums: Sums,
    /// For each counted lesion, whether it is found. Only a fit asks, on the machine that tried the rule.
    #[serde(skip)]
    pub found: Vec<bool>,
}

impl Trial {
    pub fn metric(&self, name: &str) -> Option<f64> {
        definition(name)?.of_sums(&self.sums)
    }
}

/// The same rules on each part.
#[derive(Default, Serialize, Deserialize)]
pub struct Trials(Vec<Trial>);

impl Trials {
    pub fn add(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
        } else {
            for (trial, more) in self.0.iter_mut().zip(other.0) {
                trial.sums.add(&more.sums);
                trial.found.extend(more.found);
            }
        }
    }
}

impl Deref for Trials {
    type Target = [Trial];

    fn deref(&self) -> &[Trial] {
        &self.0
    }
}

/// Each rule with its way to abstain. It is quickest when the rules with one median and window stand together.
pub fn try_rules(
    frames: &JudgedFrames,
    segments: &[MeasuredSegment],
    lesions: &[Lesion],
    rules: &[(AlertRule, Option<Abstain>)],
) -> Trials {
    let try_on = |rows: Range<usize>| {
        let sums = Chunk::new(frames, segments, lesions, rows).try_rules(rules);
        Trials(
            rules.iter().zip(sums).map(|(&(rule, _), (sums, found))| Trial { rule, sums, found }).collect(),
        )
    };
    let (by_chunk, mut trials): (Vec<_>, _) =
        (frames.timeline.chunks().into_par_iter().map(try_on).collect(), Trials::default());
    by_chunk.into_iter().for_each(|more| trials.add(more));
    trials
}

/// Some whole videos, and stills. Each of its bitmaps has a bit for each of `rows`.
struct Chunk<'a> {
    frames: &'a JudgedFrames<'a>,
    segments: &'a [MeasuredSegment],
    /// Those that are counted.
    lesions: usize,
    /// The rows at which an alert finds a lesion, with its number, by their start.
    reaches: Vec<(Range<usize>, usize)>,
    rows: Range<usize>,
    is_labelled: BooleanArray,
    is_ood: Option<BooleanBuffer>,
    tji_fdl_and_vrbi: [usize; 3],
}

impl<'a> Chunk<'a> {
    fn new(
        frames: &'a JudgedFrames<'a>,
        segments: &'a [MeasuredSegment],
        lesions: &[Lesion],
        rows: Range<usize>,
    ) -> Self {
        let is_here = |lesion: &&Lesion| rows.contains(&frames.timeline.videos[lesion.video].rows.start);
        let first_from = |row| segments.partition_point(|segment| segment.rows.start < row);
        let lesions = lesions.iter().filter(is_here).filter(|lesion| lesion.is_counted(frames)).collect_vec();
        let reaches = lesions
            .iter()
            .enumerate()
            .flat_map(|(number, lesion)| lesion.reach.iter().map(move |reach| (reach, number)));
        let reaches =
            reaches.map(|(reach, number)| (reach.start - rows.start..reach.end - rows.start, number));
        Self {
            frames,
            reaches: reaches.sorted_by_key(|(reach, _)| reach.start).collect(),
            segments: &segments[first_from(rows.start)..first_from(rows.end)],
            lesions: lesions.len(),
            is_labelled: bits(&frames.cells.truths[rows.clone()], Option::is_some).into(),
            is_ood: frames.scored.is_ood.as_ref().map(|flags| bits(&flags[rows.clone()], |flag| *flag)),
            tji_fdl_and_vrbi: ["tji", "fdl", "vrbi"].map(segment_metric_index),
            rows,
        }
    }

    fn try_rules(&self, rules: &[(AlertRule, Option<Abstain>)]) -> Vec<(Sums, Vec<bool>)> {
        let (frames, own_bits) =
            (self.frames, |flags: &[bool]| bits(&flags[self.rows.clone()], |flag| *flag));
        let mut of_detector = frames
            .placement
            .as_ref()
            .map(|own| (self.alerts_under(rules, &own.placed_scores), !&own_bits(&own.is_boxed)));
        let measure = |((rule, abstain), mut shown): (&(AlertRule, Option<Abstain>), BooleanBuffer)| {
            let placed =
                of_detector.as_mut().and_then(|(placed, is_unboxed)| Some(&placed.next()? | is_unboxed));
            let mut alerts = placed.map_or_else(|| shown.clone(), |placed| &shown & &placed);
            if let Some(own) =
                frames.alerts_by_several_rules.as_ref().filter(|_| *rule == frames.settings.rule())
            {
                (alerts, shown) = (own_bits(own), own_bits(frames.shown_alerts()));
            }
            let alerts = match (abstain, &self.is_ood) {
                (Some(Abstain::Review), Some(is_ood)) => &alerts | is_ood,
                (Some(Abstain::Suppress), Some(is_ood)) => &alerts & &!is_ood,
                _ => alerts,
            };
            self.measure(if of_detector.is_some() { &shown } else { &alerts }, alerts.clone())
        };
        rules.iter().zip(self.alerts_under(rules, frames.shown_scores())).map(measure).collect()
    }

    /// One rule after another.
    fn alerts_under(
        &self,
        rules: &[(AlertRule, Option<Abstain>)],
        scores: &[f64],
    ) -> impl Iterator<Item = BooleanBuffer> {
        rules.chunk_by(|(a, _), (b, _)| (a.median, a.window) == (b.median, b.window)).flat_map(move |rules| {
            let (scores, mut known) =
                (filtered(scores, &self.frames.timeline, &self.rows, &rules[0].0), HashMap::new());
            let mut at_least = move |threshold: f64| {
                known.entry(threshold.to_bits()).or_insert_with(|| bits(&scores, |p| *p >= threshold)).clone()
            };
            rules.iter().map(move |(rule, _)| {
                self.alerts(rule, at_least(rule.threshold), &at_least(rule.off_threshold))
            })
        })
    }

    /// In a run of frames that would keep an alert on, it shows from `min_run - 1` frames after the first that turns it on.
    fn alerts(&self, rule: &AlertRule, turns_on: BooleanBuffer, stays_on: &BooleanBuffer) -> BooleanBuffer {
        if (rule.min_run, rule.close_gaps, rule.min_event) == (1, 0, 1)
            && rule.off_threshold == rule.threshold
        {
            return turns_on;
        }
        let mut alerts = BooleanBufferBuilder::new(self.rows.len());
        for stretch in self.frames.timeline.stretches_in(&self.rows) {
            let offset = stretch.start - self.rows.start;
            let stays_on = stays_on.slice(offset, stretch.len());
            let runs = stays_on.set_slices().filter_map(|(start, end)| {
                let turned_on = (offset + start..offset + end).find(|&row| turns_on.value(row))?;
                Some(turned_on + rule.min_run - 1..offset + end).filter(|shown| !shown.is_empty())
            });
            for event in rule.events(runs) {
                alerts.append_n(event.start - alerts.len(), false);
                alerts.append_n(event.len(), true);
            }
        }
        let first_still = self.stills().start - self.rows.start;
        alerts.append_n(first_still - alerts.len(), false);
        alerts.append_buffer(&turns_on.slice(first_still, self.stills().len()));
        alerts.finish()
    }

    fn stills(&self) -> Range<usize> {
        self.frames.scored.video_frames().clamp(self.rows.start, self.rows.end)..self.rows.end
    }

    fn measure(&self, shown: &BooleanBuffer, alerts: BooleanBuffer) -> (Sums, Vec<bool>) {
        let mut sums = Sums::new(0, 0, 0);
        let timeline = &self.frames.timeline;
        sums[Sum::Videos] = timeline.count_scored(self.segments.iter().map(|segment| segment.video).dedup());
        let is_untimed = |video: &usize| self.frames.capture_rates[*video].is_none();
        sums[Sum::UntimedVideos] = timeline
            .count_scored(self.segments.iter().map(|segment| segment.video).dedup().filter(is_untimed));
        let videos = timeline.videos_in(&self.rows).iter().filter(|video| video.has_scores);
        for rows in videos.map(|video| video.rows.clone()).chain([self.stills()]) {
            sums[Sum::ScoredFrames] += rows.len() as f64;
            sums[Sum::ScoredAlerts] +=
                shown.slice(rows.start - self.rows.start, rows.len()).count_set_bits() as f64;
        }
        for row in self.stills() {
            if let Some(is_lesion) = self.frames.cells.truths[row] {
                sums.add_counts(is_lesion, 1.0, f64::from(alerts.value(row - self.rows.start)));
            }
        }
        let found = self.found_lesions(&(&alerts & self.is_labelled.values()));
        found.iter().for_each(|is_found| sums.add_lesion(*is_found));
        // With the unlabelled frames gone, the segments lie end to end.
        let labelled = filter(&BooleanArray::from(alerts), &self.is_labelled).expect("both have a bit a row");
        let mut start = 0;
        for segment in self.segments {
            let alerts =
                self.segment_alerts(segment, &labelled.as_boolean().values().slice(start, segment.n_frames));
            sums.add_counts(segment.is_lesion, segment.n_frames as f64, alerts.frames as f64);
            sums.add_segment(segment.is_lesion, segment.summarised, segment.hours(self.frames), &alerts);
            if !segment.is_lesion {
                sums.add_false_alarms(alerts.bursts);
            }
            start += segment.n_frames;
        }
        (sums, found)
    }

    /// The search for the next alert only moves forward, however far the lesions reach.
    fn found_lesions(&self, alerts: &BooleanBuffer) -> Vec<bool> {
        let (mut are_found, mut next_alert) = (vec![false; self.lesions], None);
        for (reach, lesion) in &self.reaches {
            let search = || {
                alerts
                    .slice(reach.start, alerts.len() - reach.start)
                    .set_indices()
                    .next()
                    .map_or(usize::MAX, |row| reach.start + row)
            };
            let row = next_alert.filter(|row| *row >= reach.start).unwrap_or_else(search);
            are_found[*lesion] |= row < reach.end;
            next_alert = Some(row);
        }
        are_found
    }

    fn segment_alerts(&self, segment: &MeasuredSegment, is_alert: &BooleanBuffer) -> SegmentAlerts {
        let mut alerts = SegmentAlerts::default();
        let (mut changes, mut first_alert) = (0, None);
        for (start, end) in is_alert.set_slices() {
            first_alert.get_or_insert(start);
            changes += usize::from(start > 0) + usize::from(end < segment.n_frames);
            alerts.frames += end - start;
            alerts.longest_burst = alerts.longest_burst.max(end - start);
            for (bursts, shortest) in alerts.bursts.iter_mut().zip(BURST_LENGTHS) {
                *bursts += usize::from(end - start >= shortest);
            }
        }
        let [tji, fdl, vrbi] = self.tji_fdl_and_vrbi;
        let (n_frames, alerting) = (segment.n_frames as f64, alerts.frames as f64);
        if segment.is_lesion {
            let chances_to_change =
                n_frames - f64::from(self.frames.settings.tji_denominator == TjiDenominator::Pairs);
            alerts.metrics[tji] = (segment.n_frames > 1).then(|| 1000.0 * changes as f64 / chances_to_change);
            alerts.metrics[fdl] = first_alert.map(|position| position as f64);
        } else {
            alerts.metrics[vrbi] =
                Some(1000.0 * alerting / n_frames * (alerting / alerts.bursts[0].max(1) as f64));
        }
        alerts
    }
}
