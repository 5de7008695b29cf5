//! The rows of `sql/segments.sql`, and how they are placed and named.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::alerts::runs;
use super::measured::Measured;
use super::queries::{counts, floats, optional};

/// A metric of one segment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Measure {
    Tji,
    Tdp,
    Fdl,
    FpPer1000,
    Fpd,
    Vrbi,
}

impl Measure {
    pub const ALL: [Self; 6] = [Self::Tji, Self::Tdp, Self::Fdl, Self::FpPer1000, Self::Fpd, Self::Vrbi];
}

/// A segment as the query gives it, with numbers in place of names.
pub struct Tally {
    pub video: usize,
    /// Counts the video's labelled frames from 1.
    pub first_position: usize,
    /// From its first frame to its last, with any unlabelled ones between. Empty until it is placed.
    pub rows: Range<usize>,
    pub n_frames: usize,
    pub is_lesion: bool,
    pub summarised: bool,
    pub alerts: usize,
    pub longest_burst: usize,
    /// Of at least 1, 2, 4 and 8 frames.
    pub bursts: [usize; 4],
    measures: [Option<f64>; 6],
}

impl Tally {
    pub fn read(batch: &RecordBatch) -> Result<Vec<Self>> {
        let [video, first_position, n_frames] = counts(batch, ["video", "first_position", "n_frames"])?;
        let [is_lesion, summarised] = counts(batch, ["is_lesion", "summarised"])?;
        let [alerts, longest_burst] = counts(batch, ["alerts", "longest_burst"])?;
        let bursts = counts(batch, ["bursts", "bursts_min_2", "bursts_min_4", "bursts_min_8"])?;
        let measures = floats(batch, ["tji", "tdp", "fdl", "fp_per_1000", "fpd", "vrbi"])?;
        let tally = |row: usize| Self {
            video: video[row],
            first_position: first_position[row],
            rows: 0..0,
            n_frames: n_frames[row],
            is_lesion: is_lesion[row] == 1,
            summarised: summarised[row] == 1,
            alerts: alerts[row],
            longest_burst: longest_burst[row],
            bursts: bursts.each_ref().map(|column| column[row]),
            measures: measures.each_ref().map(|column| optional(column, row)),
        };
        Ok((0..batch.num_rows()).map(tally).collect())
    }

    pub fn get(&self, measure: Measure) -> Option<f64> {
        self.measures[measure as usize]
    }

    /// The measure, if it counts in means and tails.
    pub fn summarised(&self, measure: Measure) -> Option<f64> {
        self.get(measure).filter(|_| self.summarised)
    }
}

/// A row of the `segments` table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    pub video_id: String,
    pub first_frame: i64,
    pub last_frame: i64,
    pub n_frames: usize,
    pub is_lesion: bool,
    pub class: String,
    pub summarised: bool,
    pub alerts: usize,
    pub bursts: usize,
    pub longest_burst: usize,
    pub tji: Option<f64>,
    pub tdp: Option<f64>,
    pub fdl: Option<f64>,
    pub fp_per_1000: Option<f64>,
    pub fpd: Option<f64>,
    pub vrbi: Option<f64>,
}

impl Segment {
    pub fn is_missed(&self) -> bool {
        self.is_lesion && self.alerts == 0
    }
}

impl Measured<'_> {
    /// Reads the segments, which come in order and hold every labelled frame of a video.
    pub fn place_segments(&self, batches: &[RecordBatch]) -> Result<Vec<Tally>> {
        let mut tallies = Vec::new();
        let mut labelled = self.labelled(0..self.scored.video_frames());
        for batch in batches {
            for tally in Tally::read(batch)? {
                let mut rows = labelled.by_ref().take(tally.n_frames);
                let first = rows.next().context("the segments hold more frames than there are")?;
                tallies.push(Tally { rows: first..rows.last().unwrap_or(first) + 1, ..tally });
            }
        }
        Ok(tallies)
    }

    fn labelled(&self, rows: Range<usize>) -> impl Iterator<Item = usize> + use<'_> {
        let truths = &self.cells.truths[..];
        rows.filter(move |&row| truths[row].is_some())
    }

    pub fn rows_of(&self, tally: &Tally) -> impl Iterator<Item = usize> + use<'_> {
        self.labelled(tally.rows.clone())
    }

    pub fn cluster_of(&self, tally: &Tally) -> usize {
        self.cells.of_labelled_row(tally.rows.start).cluster
    }

    /// In a video that is sampled, a frame stands for the whole step to the next.
    pub fn hours_of(&self, tally: &Tally) -> f64 {
        let captured = tally.n_frames as f64 * self.timeline.videos[tally.video].step as f64;
        self.settings.capture_rate.map_or(0.0, |rate| captured / rate / 3600.0)
    }

    pub fn class_of(&self, tally: &Tally) -> &str {
        let classes = |label: u32| self.classes_of(label as usize, tally.is_lesion);
        most_frequent(self.rows_of(tally), &self.scored.labels.codes, classes).unwrap_or_default()
    }

    pub fn name_segment(&self, tally: &Tally) -> Segment {
        let [tji, tdp, fdl, fp_per_1000, fpd, vrbi] = tally.measures;
        Segment {
            video_id: self.timeline.video_id(tally.video).to_owned(),
            first_frame: self.scored.frame_number[tally.rows.start],
            last_frame: self.scored.frame_number[tally.rows.end - 1],
            n_frames: tally.n_frames,
            is_lesion: tally.is_lesion,
            class: self.class_of(tally).to_owned(),
            summarised: tally.summarised,
            alerts: tally.alerts,
            bursts: tally.bursts[0],
            longest_burst: tally.longest_burst,
            tji,
            tdp,
            fdl,
            fp_per_1000,
            fpd,
            vrbi,
        }
    }
}

/// The name that most of `rows` have, the first by name on a tie. `names` decodes one of `codes`.
pub fn most_frequent<'a, Names: IntoIterator<Item = &'a str>>(
    rows: impl Iterator<Item = usize>,
    codes: &[u32],
    names: impl Fn(u32) -> Names,
) -> Option<&'a str> {
    let mut counts = BTreeMap::new();
    for (code, length) in runs(rows.map(|row| codes[row])) {
        for name in names(code) {
            *counts.entry(name).or_insert(0) += length;
        }
    }
    let most = counts.into_iter().max_by_key(|&(name, count)| (count, Reverse(name)));
    most.map(|(name, _)| name)
}
