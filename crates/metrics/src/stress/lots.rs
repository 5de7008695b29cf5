//! What a sample is drawn from: whole lesions, blocks of normal frames, and stills.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use anyhow::Result;
use endolake_frames::{ClassRoles, Scored, coalesce_ranges};
use endolake_io::hash::short_hash;
use endolake_lake::{Artifact, Lake};
use itertools::Itertools;
use serde::Deserialize;

use crate::judged::{Timeline, truth_of_labels};
use crate::settings::Settings;

const FEWEST_OF_A_CLASS: usize = 5;
const NORMAL_BLOCK_FRAMES: usize = 25;

/// By video, ranges of frame numbers that rise and do not overlap. A still is frame 0 of its key.
#[derive(Default)]
pub struct Places(pub BTreeMap<Source, Vec<Range<i64>>>);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Source {
    Video(String),
    Still(String),
}

/// What is drawn as a whole.
#[derive(Clone)]
pub struct Lot {
    pub source: Source,
    pub numbers: Range<i64>,
    pub frames: usize,
    /// None for normal frames.
    pub classes: BTreeSet<String>,
}

/// A plain draw of lesions, and a few more of each class that it has too few of.
pub struct TopUp {
    pub lesions: Places,
    /// By class, the lesions that only came along with one of a rarer class.
    pub bystanders: BTreeMap<String, Places>,
}

impl Lot {
    /// It depends on no other lot, so new videos leave most of a sample, and of its stored features, as they were.
    pub fn ticket(&self, seed: u64) -> u64 {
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
    pub fn of(lots: impl IntoIterator<Item = Lot>) -> Self {
        let by_source = lots.into_iter().map(|lot| (lot.source, lot.numbers)).into_group_map();
        let joined = |ranges: Vec<Range<i64>>| {
            coalesce_ranges(ranges.into_iter().sorted_by_key(|range| range.start)).collect()
        };
        Self(by_source.into_iter().map(|(source, ranges)| (source, joined(ranges))).collect())
    }

    pub fn has(&self, source: &Source, number: i64) -> bool {
        let ranges = self.0.get(source).map_or(&[][..], Vec::as_slice);
        ranges
            .get(ranges.partition_point(|range| range.end <= number))
            .is_some_and(|range| range.contains(&number))
    }
}

pub fn sources(scored: &Scored) -> impl Iterator<Item = (Source, Range<usize>)> {
    let stills = scored
        .still_keys
        .iter()
        .zip(scored.video_frames()..)
        .map(|(key, row)| (Source::Still(key.clone()), row..row + 1));
    scored.videos().map(|(video, rows)| (Source::Video(video.to_owned()), rows)).chain(stills)
}

/// Every labelled still, and the normal frames of videos a few neighbours at a time.
pub fn stills_and_blocks(scored: &Scored, settings: &Settings) -> Vec<Lot> {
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
pub fn lesions_of_videos(lake: &Lake, evaluation: &Artifact, roles: ClassRoles) -> Result<Vec<Lot>> {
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
pub fn enough(lots: &[Lot], frames: usize) -> usize {
    lots.iter()
        .scan(0, |before, lot| Some(std::mem::replace(before, *before + lot.frames)))
        .take_while(|before| *before < frames)
        .count()
}

impl TopUp {
    /// `None` if the first `drawn` of the shuffled `lesions` need none.
    pub fn new(lesions: &[Lot], drawn: usize) -> Option<Self> {
        let mut taken = lesions[..drawn].to_vec();
        let mut counts = lesions[..drawn].iter().flat_map(|lot| &lot.classes).counts();
        let mut bystanders = BTreeMap::<String, Vec<Lot>>::new();
        for lot in &lesions[drawn..] {
            let (rare, common): (Vec<_>, Vec<_>) =
                lot.classes.iter().partition(|class| counts.get(class) < Some(&FEWEST_OF_A_CLASS));
            if rare.is_empty() {
                continue;
            }
            taken.push(lot.clone());
            rare.into_iter().for_each(|class| *counts.entry(class).or_default() += 1);
            common
                .into_iter()
                .for_each(|class| bystanders.entry(class.clone()).or_default().push(lot.clone()));
        }
        let bystanders = bystanders.into_iter().map(|(class, lots)| (class, Places::of(lots))).collect();
        (taken.len() > drawn).then(|| Self { lesions: Places::of(taken), bystanders })
    }

    /// A frame's labels without its bystanders.
    pub fn kept(&self, source: &Source, number: i64, labels: Vec<String>) -> Vec<String> {
        let is_kept =
            |class: &String| self.bystanders.get(class).is_none_or(|places| !places.has(source, number));
        labels.into_iter().filter(is_kept).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_class_gains_no_lesion_from_the_rare_one_that_it_lies_with() {
        let source = Source::Video("v".to_owned());
        let lot = |(number, classes): (i64, &str)| Lot {
            source: source.clone(),
            numbers: 10 * number..10 * number + 1,
            frames: 1,
            classes: classes.split('+').map(str::to_owned).collect(),
        };
        let classes = ["ulcer"; 6].into_iter().chain(["blood+ulcer"; 6]);
        let lesions = (0..).zip(classes).map(lot).collect_vec();
        let top_up = TopUp::new(&lesions, 4).unwrap();
        let taken = (0..12).filter(|number| top_up.lesions.has(&source, 10 * number));
        assert_eq!(taken.collect_vec(), [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]);
        assert_eq!(top_up.kept(&source, 60, vec!["blood".into(), "ulcer".into()]), ["blood"]);
        assert_eq!(top_up.kept(&source, 40, vec!["ulcer".into()]), ["ulcer"]);
        assert!(TopUp::new(&lesions, 11).is_none());
    }
}
