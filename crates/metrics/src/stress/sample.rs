//! The frames that a stress test judges: whole lesions, and stretches of normal frames, drawn by a seed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use anyhow::{Result, bail};
use endolake_frames::{ABSENT, ClassRoles, Frame, LabelRun, Scored, coalesce_ranges, most_common_step};
use endolake_io::hash::short_hash;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize};

use crate::judged::{Timeline, truth_of_labels};
use crate::parts::{Edits, Parts};
use crate::settings::{Settings, parse_value};
use crate::summary::Summary;
use crate::tables::load;

const USUAL_FRAMES: usize = 1000;
/// However long the lesions are, a sample has one for every so many of the frames that were asked for.
const FRAMES_A_LESION: usize = 20;
const FEWEST_OF_A_CLASS: usize = 5;
const NORMAL_BLOCK_FRAMES: usize = 25;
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

/// By video, ranges of frame numbers that rise and do not overlap. A still is frame 0 of its key.
#[derive(Default)]
struct Places(BTreeMap<Source, Vec<Range<i64>>>);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Source {
    Video(String),
    Still(String),
}

/// What is drawn as a whole.
struct Lot {
    source: Source,
    numbers: Range<i64>,
    frames: usize,
    /// None for normal frames.
    classes: BTreeSet<String>,
}

pub struct Sample {
    /// Only the lesion frames in the first are judged, and only the others in the second.
    lesions: Places,
    normal: Places,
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
        let lesions = with_every_class(
            lesions,
            size - frames_of(&normal).min(size / 2),
            size.div_ceil(FRAMES_A_LESION),
        );
        let normal_count = enough(&normal, size - frames_of(&lesions).min(size / 2));
        let (lesions, normal) = (Places::of(lesions), Places::of(normal.into_iter().take(normal_count)));
        let sample = Self { lesions, normal, inferred: Places::default(), settings };
        let reach = reach(&sample.settings, summary.is_smoothed);
        let inferred = Places::of(
            parts.visit(|scored| Ok(sample.with_surroundings(scored, reach)))?.into_iter().flatten(),
        );
        Ok(Some(Self { inferred, ..sample }))
    }

    pub fn needs_scores_of(&self, frame: &Frame) -> bool {
        let source =
            frame.video_id.clone().map_or_else(|| Source::Still(frame.frame_key.clone()), Source::Video);
        self.inferred.has(&source, frame.frame_number.filter(|_| frame.video_id.is_some()).unwrap_or(0))
    }

    /// Leaves out the videos and stills that it has nothing of. The others stay whole, so that their gaps do not change.
    pub fn keep_sources(&self, parts: Parts) -> Result<Parts> {
        let is_kept =
            |source: &Source| self.lesions.0.contains_key(source) || self.normal.0.contains_key(source);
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
    pub(super) fn keep_labels(&self, parts: Parts) -> Result<Parts> {
        parts.change_here(Edits::LabelsAndAttributes, |(mut scored, missing)| {
            let (mut labels, mut codes) = (scored.labels.to_builder(), vec![ABSENT; scored.len()]);
            for (source, rows) in sources(&scored) {
                self.judged_rows(&scored, &source, rows)
                    .into_iter()
                    .for_each(|row| codes[row] = labels.codes[row]);
            }
            labels.codes = codes;
            scored.labels = labels.finish();
            // The normal runs stay, since they keep two lesions apart.
            scored.unscored.label_runs.retain(|LabelRun { video_id, first_frame, labels, .. }| {
                !self.settings.roles().has_lesion(labels)
                    || self.lesions.has(&Source::Video(video_id.clone()), *first_frame)
            });
            Ok((scored, missing))
        })
    }

    fn judged_rows(&self, scored: &Scored, source: &Source, rows: Range<usize>) -> Vec<usize> {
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
        let drawn =
            [(&self.lesions, true), (&self.normal, false)].map(of_truth).into_iter().kmerge().collect_vec();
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
                .lesions
                .0
                .get(&source)
                .into_iter()
                .flatten()
                .flat_map(|range| [range.start, range.end - 1]);
            let judged =
                self.judged_rows(scored, &source, rows).into_iter().map(|row| scored.frame_number[row]);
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

impl Lot {
    /// It depends on no other lot, so new videos leave most of a sample, and of its stored features, as they were.
    fn ticket(&self, seed: u64) -> u64 {
        short_hash(format!("{seed} {} {}", self.source, self.numbers.start))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Video(name) | Self::Still(name)) = self;
        out.write_str(name)
    }
}

impl Places {
    fn of(lots: impl IntoIterator<Item = Lot>) -> Self {
        let by_source = lots.into_iter().map(|lot| (lot.source, lot.numbers)).into_group_map();
        let joined = |ranges: Vec<Range<i64>>| {
            coalesce_ranges(ranges.into_iter().sorted_by_key(|range| range.start)).collect()
        };
        Self(by_source.into_iter().map(|(source, ranges)| (source, joined(ranges))).collect())
    }

    fn has(&self, source: &Source, number: i64) -> bool {
        let ranges = self.0.get(source).map_or(&[][..], Vec::as_slice);
        ranges
            .get(ranges.partition_point(|range| range.end <= number))
            .is_some_and(|range| range.contains(&number))
    }
}

fn sources(scored: &Scored) -> impl Iterator<Item = (Source, Range<usize>)> {
    let stills = scored
        .still_keys
        .iter()
        .zip(scored.video_frames()..)
        .map(|(key, row)| (Source::Still(key.clone()), row..row + 1));
    scored.videos().map(|(video, rows)| (Source::Video(video.to_owned()), rows)).chain(stills)
}

/// Every labelled still, and the normal frames of videos a few neighbours at a time.
fn stills_and_blocks(scored: &Scored, settings: &Settings) -> Vec<Lot> {
    let (truths, timeline) = (
        truth_of_labels(scored, &|class| settings.roles().is_lesion(class)),
        Timeline::new(scored, settings.max_gap),
    );
    let truth = |row: usize| *truths.get(scored.labels.codes()[row] as usize)?;
    let mut lots = Vec::new();
    for (source, rows) in sources(scored) {
        let lot = |rows: Range<usize>| {
            let classes = scored
                .labels
                .get(rows.start)
                .into_iter()
                .flatten()
                .filter(|class| settings.roles().is_lesion(class));
            Lot {
                source: source.clone(),
                numbers: scored.frame_number[rows.start]..scored.frame_number[rows.end - 1].saturating_add(1),
                frames: rows.len(),
                classes: classes.map(str::to_owned).collect(),
            }
        };
        if let Source::Still(_) = source {
            lots.extend(truth(rows.start).map(|_| lot(rows)));
            continue;
        }
        let normal = |stretch: &Range<usize>| {
            coalesce_ranges(stretch.clone().filter(|&row| truth(row) == Some(false)).map(|row| row..row + 1))
        };
        for run in timeline.stretches_in(&rows).iter().flat_map(normal) {
            lots.extend(
                run.clone()
                    .step_by(NORMAL_BLOCK_FRAMES)
                    .map(|start| lot(start..run.end.min(start + NORMAL_BLOCK_FRAMES))),
            );
        }
    }
    lots
}

/// Lesions that overlap, as those of different findings do, are one lot.
fn lesions_of_videos(lake: &Lake, evaluation: &Artifact, roles: ClassRoles) -> Result<Vec<Lot>> {
    #[derive(Deserialize)]
    struct Row {
        finding: Option<String>,
        video_id: String,
        first_frame: i64,
        last_frame: i64,
        class: String,
        n_frames: usize,
    }
    let lesions = lake.read_rows::<Row>(evaluation, "lesions")?.into_iter();
    let lots =
        lesions.filter(|row| row.finding.as_ref().is_none_or(|class| roles.is_lesion(class))).map(|row| {
            Lot {
                source: Source::Video(row.video_id),
                numbers: row.first_frame..row.last_frame.saturating_add(1),
                frames: if row.finding.is_none() { row.n_frames } else { 0 },
                classes: [row.class].into(),
            }
        });
    let mut joined = Vec::<Lot>::new();
    for next in lots.sorted_by(|a, b| (&a.source, a.numbers.start).cmp(&(&b.source, b.numbers.start))) {
        match joined
            .last_mut()
            .filter(|lot| lot.source == next.source && next.numbers.start < lot.numbers.end)
        {
            Some(lot) => {
                lot.numbers.end = lot.numbers.end.max(next.numbers.end);
                lot.frames += next.frames;
                lot.classes.extend(next.classes);
            }
            None => joined.push(next),
        }
    }
    Ok(joined)
}

/// How many of the first lots it takes to have that many frames.
fn enough(lots: &[Lot], frames: usize) -> usize {
    lots.iter()
        .scan(0, |before, lot| Some(std::mem::replace(before, *before + lot.frames)))
        .take_while(|before| *before < frames)
        .count()
}

/// The first lesions, until there are enough of them and of their frames, and then a few of each rare class.
fn with_every_class(lesions: Vec<Lot>, frames: usize, fewest: usize) -> Vec<Lot> {
    let (first, mut counts) = (enough(&lesions, frames).max(fewest), BTreeMap::<String, usize>::new());
    let is_taken = |(index, lot): &(usize, Lot)| {
        let is_taken =
            *index < first || lot.classes.iter().any(|class| counts.get(class) < Some(&FEWEST_OF_A_CLASS));
        lot.classes
            .iter()
            .filter(|_| is_taken)
            .for_each(|class| *counts.entry(class.clone()).or_default() += 1);
        is_taken
    };
    lesions.into_iter().enumerate().filter(is_taken).map(|(_, lot)| lot).collect()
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
