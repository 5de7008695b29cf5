//! The frames that a stress test judges: whole lesions, and stretches of normal frames, drawn by a seed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Result, bail};
use endolake_frames::{ABSENT, Frame, LabelRun, Scored, most_common_step};
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use super::lots::{Lot, Places, Source, TopUp, enough, lesions_of_videos, sources, stills_and_blocks};
use crate::parts::{Edits, Parts};
use crate::settings::{Settings, parse_value};
use crate::summary::Summary;
use crate::tables::load;

const USUAL_FRAMES: usize = 1000;
/// However long the lesions are, a sample has one for every so many of the frames that were asked for.
const FRAMES_A_LESION: usize = 20;
/// Smoothing and hysteresis have no fixed reach. This many frames on each side stand for it.
const OPEN_REACH: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum SampleSize {
    All,
    Frames(usize),
}

impl Default for SampleSize {
    fn default() -> Self {
        Self::Frames(USUAL_FRAMES)
    }
}

impl FromStr for SampleSize {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match text.trim().parse() {
            Ok(frames @ 2..) => Self::Frames(frames),
            _ if text.trim().eq_ignore_ascii_case("all") => Self::All,
            _ => bail!("`sample` is a count of frames, such as {USUAL_FRAMES}, or `all`, not `{text}`"),
        })
    }
}

impl<'de> Deserialize<'de> for SampleSize {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

/// Which of a sample's lesions are judged.
#[derive(Clone, Copy, PartialEq)]
pub enum Draw {
    /// Each class has about its share of all the lesions, as a figure that pools the classes needs.
    Plain,
    /// Each class has a few lesions, as a figure of one class needs.
    ToppedUp,
}

pub struct Sample {
    /// Only the lesion frames in the first are judged, and only the others in the second.
    lesions: Places,
    normal: Places,
    top_up: Option<TopUp>,
    /// With the frames around them that their alerts depend on.
    inferred: Places,
    settings: Settings,
}

impl Sample {
    /// `None` if it would be all the frames of the evaluation.
    pub fn draw(lake: &Lake, evaluation: &Artifact, size: SampleSize) -> Result<Option<Self>> {
        let summary: Summary = evaluation.details()?;
        let size = match size {
            SampleSize::Frames(frames) if frames < summary.counts.frames => frames,
            _ => return Ok(None),
        };
        let (parts, settings) = load(lake, evaluation)?;
        let shuffled =
            |lots: Vec<Lot>| lots.into_iter().sorted_by_cached_key(|lot| lot.ticket(settings.seed));
        let of_parts = parts.visit(|scored| {
            let (lesions, normal): (Vec<_>, Vec<_>) =
                stills_and_blocks(scored, &settings).into_iter().partition(|lot| !lot.classes.is_empty());
            Ok(lesions.into_iter().chain(shuffled(normal).take(size)).collect_vec())
        })?;
        let lots =
            of_parts.into_iter().flatten().chain(lesions_of_videos(lake, evaluation, settings.roles())?);
        let (lesions, normal): (Vec<_>, Vec<_>) =
            shuffled(lots.collect()).partition(|lot| !lot.classes.is_empty());

        let frames_of = |lots: &[Lot]| lots.iter().map(|lot| lot.frames).sum::<usize>();
        let drawn = enough(&lesions, size - frames_of(&normal).min(size / 2));
        let drawn = drawn.max(size.div_ceil(FRAMES_A_LESION)).min(lesions.len());
        let normal_count = enough(&normal, size - frames_of(&lesions[..drawn]).min(size / 2));
        let sample = Self {
            top_up: TopUp::new(&lesions, drawn),
            lesions: Places::of(lesions.into_iter().take(drawn)),
            normal: Places::of(normal.into_iter().take(normal_count)),
            inferred: Places::default(),
            settings,
        };
        let reach = reach(&sample.settings, summary.is_smoothed);
        let inferred = Places::of(
            parts.visit(|scored| Ok(sample.with_surroundings(scored, reach)))?.into_iter().flatten(),
        );
        Ok(Some(Self { inferred, ..sample }))
    }

    pub(super) fn is_topped_up(&self) -> bool {
        self.top_up.is_some()
    }

    fn lesions(&self, draw: Draw) -> &Places {
        self.top_up(draw).map_or(&self.lesions, |top_up| &top_up.lesions)
    }

    fn top_up(&self, draw: Draw) -> Option<&TopUp> {
        self.top_up.as_ref().filter(|_| draw == Draw::ToppedUp)
    }

    pub fn needs_scores_of(&self, frame: &Frame) -> bool {
        let source =
            frame.video_id.clone().map_or_else(|| Source::Still(frame.frame_key.clone()), Source::Video);
        self.inferred.has(&source, frame.frame_number.filter(|_| frame.video_id.is_some()).unwrap_or(0))
    }

    /// Leaves out the videos and stills that it has nothing of. The others stay whole, so that their gaps do not change.
    pub fn keep_sources(&self, parts: Parts) -> Result<Parts> {
        let is_kept = |source: &Source| {
            [self.lesions(Draw::ToppedUp), &self.normal].iter().any(|places| places.0.contains_key(source))
        };
        parts.change_here(Edits::Nothing, |(scored, mut missing)| {
            missing.labels.retain(|label| {
                let about = &label.about;
                is_kept(
                    &about
                        .video_id
                        .clone()
                        .map_or_else(|| Source::Still(about.frame_key.clone()), Source::Video),
                )
            });
            let rows = sources(&scored)
                .filter(|(source, _)| is_kept(source))
                .flat_map(|(_, rows)| rows)
                .collect_vec();
            Ok((scored.take(&rows), missing))
        })
    }

    /// Takes the label from every other frame. The labels with no score have been accounted for.
    pub(super) fn keep_labels(&self, parts: Parts, draw: Draw) -> Result<Parts> {
        let roles = self.settings.roles();
        // `None` for a frame whose only lesions are bystanders.
        let kept = |source: &Source, number: i64, labels: Vec<String>| match self.top_up(draw) {
            Some(top_up) if roles.has_lesion(&labels) => {
                Some(top_up.kept(source, number, labels)).filter(|kept| roles.has_lesion(kept))
            }
            _ => Some(labels),
        };
        parts.change_here(Edits::LabelsAndAttributes, |(mut scored, missing)| {
            let (mut labels, mut codes) = (scored.labels.to_builder(), vec![ABSENT; scored.len()]);
            for (source, rows) in sources(&scored) {
                for row in self.judged_rows(&scored, &source, rows, draw) {
                    let own = labels.value(labels.codes[row]).cloned();
                    let own = own.and_then(|own| kept(&source, scored.frame_number[row], own));
                    codes[row] = own.map_or(ABSENT, |own| labels.code(&own));
                }
            }
            labels.codes = codes;
            scored.labels = labels.finish();
            // The normal runs stay, since they keep two lesions apart.
            let sampled = |run: LabelRun| {
                let source = Source::Video(run.video_id.clone());
                let is_drawn =
                    !roles.has_lesion(&run.labels) || self.lesions(draw).has(&source, run.first_frame);
                Some(LabelRun {
                    labels: kept(&source, run.first_frame, run.labels).filter(|_| is_drawn)?,
                    ..run
                })
            };
            scored.unscored.label_runs = scored.unscored.label_runs.drain(..).filter_map(sampled).collect();
            Ok((scored, missing))
        })
    }

    fn judged_rows(&self, scored: &Scored, source: &Source, rows: Range<usize>, draw: Draw) -> Vec<usize> {
        let (all_numbers, numbers) = (&scored.frame_number, &scored.frame_number[rows.clone()]);
        let truth = |row: usize| {
            Some(scored.labels.get(row)?.iter().any(|class| self.settings.roles().is_lesion(class)))
        };
        let of_truth = |(places, is_lesion): (&Places, bool)| {
            let row_of = |number: i64| rows.start + numbers.partition_point(|other| *other < number);
            let inside = places
                .0
                .get(source)
                .into_iter()
                .flatten()
                .flat_map(|range| row_of(range.start)..row_of(range.end));
            inside.filter(|&row| truth(row) == Some(is_lesion)).collect_vec()
        };
        let drawn = [(self.lesions(draw), true), (&self.normal, false)]
            .map(of_truth)
            .into_iter()
            .kmerge()
            .collect_vec();
        // `max_gap` bridges frames with no label, so two lesions that it reaches keep a normal frame between them.
        let max_gap = self.settings.max_gap.frames(most_common_step(numbers));
        let divider = |&[before, after]: &[usize; 2]| {
            let is_bridged = all_numbers[after].saturating_sub(all_numbers[before]) <= max_gap
                && [before, after].map(truth) == [Some(true); 2];
            let normal = (before..after)
                .take_while(|_| is_bridged)
                .filter(|&row| truth(row) == Some(false))
                .collect_vec();
            normal.get(normal.len() / 2).copied()
        };
        drawn.array_windows().filter_map(divider).merge(drawn.iter().copied()).collect()
    }

    fn with_surroundings(&self, scored: &Scored, reach: usize) -> Vec<Lot> {
        let (mut lots, tolerance) = (Vec::new(), i64::from(self.settings.tolerance));
        for (source, rows) in sources(scored) {
            let numbers = &scored.frame_number[rows.clone()];
            // An alert within the tolerance also finds a lesion that has no scored frame.
            let of_lesions = self
                .lesions(Draw::ToppedUp)
                .0
                .get(&source)
                .into_iter()
                .flatten()
                .flat_map(|range| [range.start, range.end - 1]);
            let judged = [Draw::Plain, Draw::ToppedUp]
                .map(|draw| self.judged_rows(scored, &source, rows.clone(), draw));
            let judged = judged.into_iter().kmerge().dedup().map(|row| scored.frame_number[row]);
            for number in judged.merge(of_lesions) {
                let start = numbers
                    .partition_point(|other| *other < number.saturating_sub(tolerance))
                    .saturating_sub(reach);
                let end = numbers
                    .partition_point(|other| *other <= number.saturating_add(tolerance))
                    .saturating_add(reach);
                let near = &numbers[start..end.min(numbers.len())];
                lots.extend(near.first().zip(near.last()).map(|(first, last)| Lot {
                    source: source.clone(),
                    numbers: *first..last.saturating_add(1),
                    frames: near.len(),
                    classes: BTreeSet::new(),
                }));
            }
        }
        lots
    }
}

/// How many frames on each side can change a frame's alert.
fn reach(settings: &Settings, is_smoothed: bool) -> usize {
    let rules = settings.fold_rules.values().map(|fold| fold.rule).chain([settings.rule()]);
    let of_rules = rules.map(|rule| {
        let is_open = is_smoothed || rule.off_threshold < rule.threshold;
        rule.window + rule.min_run + rule.min_event - 3
            + rule.median / 2
            + rule.close_gaps
            + usize::from(is_open) * OPEN_REACH
    });
    of_rules.max().unwrap_or(0)
}
