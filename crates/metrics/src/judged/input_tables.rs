//! A part's rows of the three tables that the files of `sql/` start from.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, MapBuilder, NullArray, RecordBatch, StringArray,
    StringBuilder, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use endolake_frames::{ABSENT, DictionaryValue, LESION_ID, LabelRun, Scored};
use endolake_lake::schema::ColumnType;
use itertools::Itertools;

use super::frames::JudgedFrames;
use crate::settings::MaxGap;
use crate::sql::ROWS_PER_BATCH;
use crate::sql::inputs::{FRAME_RUNS, JUDGED_FRAMES, JUDGED_LABELS, input_schema};
use crate::study::Wanted;

fn table(name: &str, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(input_schema(name).context("it is no input")?, columns)?)
}

impl JudgedFrames<'_> {
    pub fn judged_frames(&self) -> Result<Vec<RecordBatch>> {
        batch_ranges(0..self.scored.len()).map(|rows| self.batch_of_frames(rows)).collect()
    }

    fn batch_of_frames(&self, rows: Range<usize>) -> Result<RecordBatch> {
        let p_lesion = &self.scores[rows.clone()];
        // Without class probabilities there are two classes: 0 is normal and 1 is lesion.
        let (top_classes, confidences): (Vec<u32>, Vec<f64>) = match &self.multiclass {
            Some(multiclass) => rows.clone().map(|row| multiclass.top_class(row)).unzip(),
            None => (
                p_lesion.iter().map(|&p| u32::from(p >= 0.5)).collect(),
                p_lesion.iter().map(|&p| p.max(1.0 - p)).collect(),
            ),
        };
        let (cells, truths, alerts) =
            (self.cells.of_rows(rows.clone()), &self.cells.truths[rows.clone()], &self.alerts[rows.clone()]);
        let nulls = cells.contains(&ABSENT).then(|| NullBuffer::new(bits(&cells, |cell| *cell != ABSENT)));
        table(
            JUDGED_FRAMES,
            vec![
                Arc::new(NullArray::new(rows.len())),
                Arc::new(NullArray::new(rows.len())),
                Arc::new(BooleanArray::new(bits(truths, |truth| *truth == Some(true)), nulls.clone())),
                Arc::new(UInt32Array::new(cells.into(), nulls)),
                Arc::new(BooleanArray::new(bits(alerts, |alert| *alert), None)),
                Arc::new(Float64Array::from(p_lesion.to_vec())),
                Arc::new(UInt32Array::from(top_classes)),
                Arc::new(Float64Array::from(confidences)),
            ],
        )
    }

    /// Labels and attributes are NULL unless the table `segments` is wanted, which alone reads them.
    pub fn frame_runs(&self) -> Result<RecordBatch> {
        let (scored, mut runs) = (self.scored, Vec::new());
        for piece in self.pieces.iter() {
            let mut start = piece.rows().start;
            while start < piece.rows().end {
                let mut end = start + length_of_run(&self.alerts[start..piece.rows().end]);
                if scored.is_of_detector() {
                    end = start + length_of_run(&self.shown_alerts()[start..end]);
                }
                runs.push((start..end, piece.cell));
                start = end;
            }
        }
        let starts = || runs.iter().map(|(rows, _)| rows.start);
        let videos = self.timeline.videos.iter().enumerate().flat_map(|(index, video)| {
            let first_from = |row| runs.partition_point(|(rows, _)| rows.start < row);
            std::iter::repeat_n(index as u32, first_from(video.rows.end) - first_from(video.rows.start))
        });
        let videos = videos.collect_vec();
        let max_gaps = Int64Array::from_iter_values(
            videos.iter().map(|&video| self.timeline.videos[video as usize].max_gap),
        );
        let integers = |of: fn(&[i64]) -> i64| {
            Arc::new(Int64Array::from_iter_values(
                runs.iter().map(|(rows, _)| of(&scored.frame_number[rows.clone()])),
            ))
        };
        // No file reads the peak of a run that does not alert.
        let alerts_and_peaks = |alerts: &[bool], scores: &[f64]| -> [ArrayRef; 2] {
            let peak = |rows: &Range<usize>| {
                if alerts[rows.start] {
                    scores[rows.clone()].iter().copied().fold(0.0, f64::max)
                } else {
                    0.0
                }
            };
            [
                Arc::new(BooleanArray::from(starts().map(|row| alerts[row]).collect_vec())),
                Arc::new(Float64Array::from_iter_values(runs.iter().map(|(rows, _)| peak(rows)))),
            ]
        };
        let [alert, peak] = alerts_and_peaks(&self.alerts, &self.scores);
        let [shown_alert, shown_peak] = match scored.is_of_detector() {
            true => alerts_and_peaks(self.shown_alerts(), self.shown_scores()),
            false => [alert.clone(), peak.clone()],
        };
        let (is_described, ids) = (
            self.study.wanted == Wanted::Tables && self.problem.finding.is_none(),
            scored.attribute(LESION_ID),
        );
        let unless_described = |kind: ColumnType| Ok(new_null_array(&kind.data_type(), runs.len()));
        table(
            FRAME_RUNS,
            vec![
                Arc::new(UInt32Array::from(videos)),
                integers(|numbers| numbers[0]),
                integers(|numbers| numbers[numbers.len() - 1]),
                integers(|numbers| numbers.len() as i64),
                Arc::new(max_gaps),
                Arc::new(UInt32Array::from_iter_values(runs.iter().map(|(_, cell)| *cell))),
                if is_described {
                    label_lists(scored, starts())
                } else {
                    unless_described(ColumnType::TextList)
                }?,
                Arc::new(BooleanArray::from_iter(starts().map(|row| self.cells.truths[row]))),
                alert,
                peak,
                Arc::new(StringArray::from_iter(starts().map(|row| ids?.get(row)))),
                if is_described {
                    attribute_maps(scored, starts())
                } else {
                    unless_described(ColumnType::Map)
                }?,
                shown_alert,
                shown_peak,
            ],
        )
    }

    /// The videos are numbered from `first_video` on.
    pub fn judged_labels(&self, is_lesion: &dyn Fn(&str) -> bool, first_video: usize) -> Result<RecordBatch> {
        let videos = 0..self.timeline.videos.len();
        let runs = videos
            .flat_map(|video| self.timeline.label_runs(video).iter().map(move |run| (video, run)))
            .collect_vec();
        // Telling a class is slow, and the runs have few.
        let lesion_classes = runs
            .iter()
            .flat_map(|(_, run)| &run.labels)
            .unique()
            .filter(|class| is_lesion(class))
            .collect_vec();
        let integers = |of: &dyn Fn(&LabelRun) -> i64| {
            Arc::new(Int64Array::from_iter_values(runs.iter().map(|(_, run)| of(run))))
        };
        let flags = |of: &dyn Fn(&LabelRun) -> bool| {
            Arc::new(BooleanArray::from(runs.iter().map(|(_, run)| of(run)).collect_vec()))
        };
        table(
            JUDGED_LABELS,
            vec![
                Arc::new(UInt32Array::from_iter_values(
                    runs.iter().map(|(video, _)| (first_video + video) as u32),
                )),
                integers(&|run| run.first_frame),
                integers(&|run| run.last_frame),
                integers(&|run| run.step),
                integers(&|run| match self.settings.max_gap {
                    MaxGap::Auto => run.step,
                    MaxGap::Unlimited => i64::MAX,
                    MaxGap::Frames(frames) => frames,
                }),
                flags(&|run| run.labels.iter().any(|class| lesion_classes.contains(&class))),
                Arc::new(StringArray::from_iter(runs.iter().map(|(_, run)| run.lesion_id.as_deref()))),
                flags(&|run| run.has_score),
            ],
        )
    }
}

/// How many flags from the start equal the first.
fn length_of_run(flags: &[bool]) -> usize {
    let same = [flags[0]; 16];
    let in_blocks = 16 * flags.as_chunks::<16>().0.iter().take_while(|block| **block == same).count();
    in_blocks + flags[in_blocks..].iter().take_while(|flag| **flag == flags[0]).count()
}

pub fn bits<T>(values: &[T], is_set: impl Fn(&T) -> bool) -> BooleanBuffer {
    // Whole words, so that the compiler compares many values at once.
    let word = |values: &[T]| {
        values.iter().enumerate().fold(0_u64, |word, (bit, value)| word | u64::from(is_set(value)) << bit)
    };
    let (whole_words, rest) = values.as_chunks::<64>();
    let words = whole_words.iter().map(|values| word(values)).chain([word(rest)]);
    BooleanBuffer::new(words.map(u64::to_le).collect::<Vec<_>>().into(), 0, values.len())
}

/// A frame without a label has an empty list.
pub fn label_lists(scored: &Scored, rows: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    let lists = Vec::to_array(&[scored.labels.values(), vec![Vec::new()]].concat());
    let codes = rows.map(|row| scored.labels.codes()[row].min(lists.len() as u32 - 1));
    Ok(take(&lists, &UInt32Array::from_iter_values(codes), None)?)
}

pub fn attribute_maps(scored: &Scored, rows: impl Iterator<Item = usize>) -> Result<ArrayRef> {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for row in rows {
        for (name, value) in
            scored.attributes.iter().filter_map(|(name, column)| Some((name, column.get(row)?)))
        {
            maps.keys().append_value(name);
            maps.values().append_value(value);
        }
        maps.append(true)?;
    }
    Ok(Arc::new(maps.finish()))
}

/// Rows in pieces the size of a batch.
pub fn batch_ranges(rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = rows.end;
    rows.step_by(ROWS_PER_BATCH).map(move |start| start..end.min(start + ROWS_PER_BATCH))
}
