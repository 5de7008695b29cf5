//! One pass over the frames: alerts, the queries' sums and segments, and the ranking.
//! Every metric, group and draw is then worked out from these.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use rayon::prelude::*;

use super::alerts::Timeline;
use super::bootstrap::Draws;
use super::cells::Cells;
use super::groups::{self, Attribute};
use super::multiclass::Multiclass;
use super::queries::{self, ROWS_PER_BATCH, Session};
use super::ranking::Ranking;
use super::segments::Tally;
use super::settings::Settings;
use super::sums::{FrameSums, TopClassSums};
use crate::scored::{ABSENT, Scored};

pub struct Measured<'a> {
    pub scored: &'a Scored,
    /// As used, with every default spelled out.
    pub settings: Settings,
    pub timeline: Timeline<'a>,
    pub alerts: Vec<bool>,
    pub attributes: Vec<Attribute<'a>>,
    pub cells: Cells,
    /// The rows of each video that have a label.
    pub labelled_rows: Vec<Vec<u32>>,
    pub multiclass: Option<Multiclass<'a>>,
    /// Holds the table `judged_frames`.
    pub session: Session,
    pub segments: Vec<Tally>,
    /// By cell.
    pub frame_sums: Vec<Vec<FrameSums>>,
    /// By cell.
    pub top_class_sums: Vec<Vec<TopClassSums>>,
    pub ranking: Ranking,
    pub draws: Option<Draws>,
}

impl<'a> Measured<'a> {
    pub fn new(scored: &'a Scored, settings: &Settings) -> Result<Self> {
        let mut settings = settings.as_used()?;
        check_scores(scored, &settings)?;
        settings.by = groups::resolve_names(scored, &settings.by)?;
        let attributes = groups::attributes(scored, &settings.by)?;

        let timeline = Timeline::new(scored, settings.max_gap);
        let rule = settings.rule();
        let (alerts, cells) = rayon::join(
            || timeline.alerts(&timeline.smooth(rule.window), &rule, settings.abstain),
            || Cells::new(scored, &timeline, &settings.normal, &attributes),
        );
        let multiclass = Multiclass::new(scored, &cells);

        let session = Session::new(&settings);
        let judged_frames = judged_frames(scored, &timeline, &cells, &alerts)?;
        session.set_table("judged_frames", judged_frames, &["video", "frame_number"])?;
        session.set_table("top_classes", top_classes(scored, &cells, multiclass.as_ref())?, &[])?;
        let frame_sums = session.start(queries::FRAME_SUMS, &[]);
        let segments = session.start(queries::SEGMENTS, &[("change_points", queries::CHANGE_POINTS)]);
        let top_class_sums = session.start(queries::TOP_CLASS_SUMS, &[]);

        let scores = scored.lesion_logit.as_ref().unwrap_or(&scored.p_lesion);
        let ranking = Ranking::new(&cells, |row| scores[row]);
        let is_labelled = |row: &usize| cells.of_row[*row] != ABSENT;
        let labelled_rows = timeline
            .videos
            .par_iter()
            .map(|video| video.rows.clone().filter(is_labelled).map(|row| row as u32).collect())
            .collect();
        Ok(Self {
            draws: Draws::new(cells.clusters, settings.bootstrap, settings.seed)?,
            segments: Tally::read(&segments.finish()?)?,
            frame_sums: FrameSums::by_cell(&frame_sums.finish()?, cells.cells.len())?,
            top_class_sums: TopClassSums::by_cell(&top_class_sums.finish()?, cells.cells.len())?,
            scored,
            settings,
            timeline,
            alerts,
            attributes,
            cells,
            labelled_rows,
            multiclass,
            session,
            ranking,
        })
    }

    pub fn has_labels(&self) -> bool {
        !self.cells.cells.is_empty()
    }
}

pub fn check_scores(scored: &Scored, settings: &Settings) -> Result<()> {
    ensure!(!scored.p_lesion.is_empty(), "there are no scored frames to evaluate");
    if let Some(row) = scored.p_lesion.iter().position(|p| !(0.0..=1.0).contains(p)) {
        bail!(
            "frame `{}` has the score {}, which is no probability",
            scored.frame_key(row),
            scored.p_lesion[row]
        );
    }
    ensure!(
        settings.abstain.is_none() || scored.is_ood.is_some(),
        "`abstain` needs frames flagged as out of distribution: a column `is_ood`, or a model with a fitted detector"
    );
    Ok(())
}

/// Rows in pieces the size of a batch.
pub fn batch_ranges(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(ROWS_PER_BATCH).map(move |start| start..end.min(start + ROWS_PER_BATCH))
}

fn judged_frames(
    scored: &Scored,
    timeline: &Timeline,
    cells: &Cells,
    alerts: &[bool],
) -> Result<Vec<RecordBatch>> {
    let batch = |rows: Range<usize>| {
        let (mut videos, mut max_gaps) = (Vec::with_capacity(rows.len()), Vec::with_capacity(rows.len()));
        let first = timeline.videos.partition_point(|video| video.rows.end <= rows.start);
        let overlapping = timeline.videos.iter().enumerate().skip(first);
        for (index, video) in overlapping.take_while(|(_, video)| video.rows.start < rows.end) {
            let filled = video.rows.end.min(rows.end) - rows.start;
            videos.resize(filled, index as u32);
            max_gaps.resize(filled, video.max_gap);
        }
        videos.resize(rows.len(), ABSENT);
        max_gaps.resize(rows.len(), 0);

        let frame_numbers = scored.frame_number[rows.clone()].to_vec();
        let cell = codes_array(cells.of_row[rows.clone()].to_vec());
        let is_lesion =
            BooleanBuffer::collect_bool(rows.len(), |at| cells.is_lesion(rows.start + at) == Some(true));
        let alert = BooleanBuffer::from(&alerts[rows.clone()]);
        let columns: [(&str, ArrayRef, bool); 7] = [
            ("video", codes_array(videos), true),
            ("frame_number", Arc::new(Int64Array::from(frame_numbers)), false),
            ("max_gap", Arc::new(Int64Array::from(max_gaps)), false),
            ("is_lesion", Arc::new(BooleanArray::new(is_lesion, cell.nulls().cloned())), true),
            ("cell", cell, true),
            ("alert", Arc::new(BooleanArray::new(alert, None)), false),
            ("p_lesion", Arc::new(Float64Array::from(scored.p_lesion[rows].to_vec())), false),
        ];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    let ranges: Vec<_> = batch_ranges(0..scored.len()).collect();
    ranges.into_par_iter().map(batch).collect()
}

/// Without class probabilities there are two classes: 0 is normal and 1 is lesion.
fn top_classes(scored: &Scored, cells: &Cells, multiclass: Option<&Multiclass>) -> Result<Vec<RecordBatch>> {
    let top_class = |row: usize| match (multiclass, scored.p_lesion[row]) {
        (Some(multiclass), _) => multiclass.top_class(row),
        (None, p) => (u32::from(p >= 0.5), p.max(1.0 - p)),
    };
    let batch = |rows: Range<usize>| {
        let (classes, confidences): (Vec<u32>, Vec<f64>) = rows.clone().map(top_class).unzip();
        let columns: [(&str, ArrayRef, bool); 3] = [
            ("cell", codes_array(cells.of_row[rows].to_vec()), true),
            ("top_class", Arc::new(UInt32Array::from(classes)), false),
            ("confidence", Arc::new(Float64Array::from(confidences)), false),
        ];
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    };
    let ranges: Vec<_> = batch_ranges(0..scored.len()).collect();
    ranges.into_par_iter().map(batch).collect()
}

/// Codes with NULL for [`ABSENT`].
pub fn codes_array(codes: Vec<u32>) -> ArrayRef {
    let is_present = || BooleanBuffer::collect_bool(codes.len(), |row| codes[row] != ABSENT);
    let nulls = codes.contains(&ABSENT).then(|| NullBuffer::new(is_present()));
    Arc::new(UInt32Array::new(codes.into(), nulls))
}
