//! Writes a dataset's labels as tables: one of frames, one of stills, and one of long intervals.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringArray};
use endolake_frames::{FindingRow, Frame, LESION_ID};
use endolake_ingest::{LeftOutLabel, is_named_as_frame, is_reserved_column, video_of};
use endolake_lake::Lake;
use parquet::arrow::ArrowWriter;
use serde_json::json;

use crate::dataset::{Dataset, true_boxes};

const BATCH_ROWS: usize = 1 << 16;
/// Only a table of single frames is read a few videos at a time, so an interval up to this long is spelled out.
const LONGEST_SPELLED_OUT: u64 = 1 << 17;

const BOX_COLUMNS: [&str; 7] = ["x_min", "y_min", "x_max", "y_max", "image_width", "image_height", "iscrowd"];

/// Returns whether the path of some still would be taken for a video and a frame number.
pub fn write(lake: &Lake, dataset: &Dataset, folder: &Path) -> Result<bool> {
    let (attributes, boxes) =
        (attribute_names(lake, dataset)?, true_boxes(lake, &dataset.artifact, |_| true)?);
    let file = |ending: &str, keys| LabelFile {
        path: folder.join(format!("dataset {}{ending}.parquet", dataset.name)),
        keys,
        attributes: &attributes,
        boxes: &boxes,
        rows: Vec::new(),
        writer: None,
    };
    let mut frames = file("", &["video_id", "frame_number"]);
    let mut stills = file(", stills", &["path", "video_id"]);
    let mut intervals = file(", intervals", &["video_id", "start_frame", "end_frame"]);
    let mut has_still_named_as_frame = false;
    let mut add_still = |still: Frame| {
        has_still_named_as_frame |= is_named_as_frame(&still.frame_key);
        stills.push(&Arc::new(still), 0..=0)
    };

    // By video, the runs of frames that the dataset has.
    let mut runs = HashMap::<String, Vec<RangeInclusive<i64>>>::new();
    for frame in lake.rows::<Frame>(&dataset.artifact, "frames") {
        let frame = frame?;
        let Some((video, number)) = frame.video_id.clone().zip(frame.frame_number) else {
            add_still(frame)?;
            continue;
        };
        let runs = runs.entry(video).or_default();
        match runs.last_mut().filter(|run| run.end().checked_add(1) == Some(number)) {
            Some(run) => *run = *run.start()..=number,
            None => runs.push(number..=number),
        }
        frames.push(&Arc::new(frame), number..=number)?;
    }
    for label in lake.rows::<LeftOutLabel>(&dataset.artifact, "left_out_labels") {
        let LeftOutLabel {
            frame_key,
            video_id,
            first_frame,
            last_frame,
            patient_id,
            labels,
            split,
            attributes,
        } = label?;
        let about = Frame { frame_key, video_id, patient_id, labels, split, attributes, ..Frame::default() };
        let Some((video, first)) = about.video_id.as_ref().zip(first_frame) else {
            add_still(about)?;
            continue;
        };
        // The dataset's own frames keep their labels, which a correction may have changed.
        let lacking =
            outside(first..=last_frame.unwrap_or(first), runs.get(video).map_or(&[], Vec::as_slice));
        let about = Arc::new(about);
        for mut stretch in lacking {
            if stretch.end().abs_diff(*stretch.start()) < LONGEST_SPELLED_OUT {
                stretch.try_for_each(|number| frames.push(&about, number..=number))?;
            } else {
                intervals.push(&about, stretch)?;
            }
        }
    }
    [frames, stills, intervals].into_iter().try_for_each(LabelFile::finish)?;
    Ok(has_still_named_as_frame)
}

/// Leaves out those that would be taken for a key, a label or a score.
fn attribute_names(lake: &Lake, dataset: &Dataset) -> Result<Vec<String>> {
    let mut names = BTreeSet::new();
    for table in ["frames", "left_out_labels"] {
        for batch in lake.read_batches(&dataset.artifact, table, &["attributes"]) {
            let batch = batch?;
            let own: BTreeSet<&str> =
                batch["attributes"].as_map().keys().as_string::<i32>().iter().flatten().collect();
            names.extend(own.into_iter().map(str::to_owned));
        }
    }
    // Tracks have become lesions already.
    let has_lesion_ids = names.contains(LESION_ID);
    names.retain(|name| !(is_reserved_column(name) || (has_lesion_ids && name == "track_id")));
    Ok(names.into_iter().collect())
}

/// The parts of `frames` that lie in none of `runs`, which are in order.
fn outside(frames: RangeInclusive<i64>, runs: &[RangeInclusive<i64>]) -> Vec<RangeInclusive<i64>> {
    let (mut parts, mut next) = (Vec::new(), Some(*frames.start()));
    let later = &runs[runs.partition_point(|run| run.end() < frames.start())..];
    for run in later.iter().take_while(|run| run.start() <= frames.end()) {
        parts.extend(next.filter(|next| next < run.start()).map(|next| next..=run.start() - 1));
        next = run.end().checked_add(1);
    }
    parts.extend(next.filter(|next| next <= frames.end()).map(|next| next..=*frames.end()));
    parts
}

/// Those of [`BOX_COLUMNS`].
fn box_cells(row: &FindingRow) -> impl Iterator<Item = Option<f64>> {
    row.rectangle().into_iter().flat_map(|own| {
        let size = own.picture.map_or([None; 2], |size| size.map(|side| Some(side.into())));
        own.sides.map(Some).into_iter().chain(size).chain([Some(row.is_crowd().into())])
    })
}

/// A Parquet file that exists only once it has a row.
struct LabelFile<'a> {
    path: PathBuf,
    keys: &'a [&'a str],
    attributes: &'a [String],
    /// By frame key.
    boxes: &'a HashMap<String, Vec<FindingRow>>,
    /// Those that wait to be written.
    rows: Vec<(Arc<Frame>, RangeInclusive<i64>, Option<&'a FindingRow>)>,
    writer: Option<ArrowWriter<File>>,
}

impl LabelFile<'_> {
    fn push(&mut self, about: &Arc<Frame>, frames: RangeInclusive<i64>) -> Result<()> {
        if self.rows.len() >= BATCH_ROWS {
            self.flush()?;
        }
        // Each box is a further row of its frame.
        let boxes = self.boxes.get(&about.frame_key).into_iter().flatten().map(Some);
        self.rows.extend([None].into_iter().chain(boxes).map(|own| (about.clone(), frames.clone(), own)));
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let names = self.keys.iter().copied().chain(["label", "patient_id", "split"]);
        let of_boxes = BOX_COLUMNS.into_iter().filter(|_| !self.boxes.is_empty());
        let columns = names.chain(of_boxes.clone()).chain(
            self.attributes
                .iter()
                .map(String::as_str)
                .filter(|name| of_boxes.clone().all(|other| other != *name)),
        );
        let batch =
            RecordBatch::try_from_iter_with_nullable(columns.map(|name| (name, self.column(name), true)))?;
        let writer = match self.writer.take() {
            Some(writer) => writer,
            None => ArrowWriter::try_new(File::create(&self.path)?, batch.schema(), None)?,
        };
        self.rows.clear();
        Ok(self.writer.insert(writer).write(&batch)?)
    }

    fn column(&self, name: &str) -> ArrayRef {
        let numbers = |end: fn(&RangeInclusive<i64>) -> &i64| {
            Arc::new(Int64Array::from_iter_values(self.rows.iter().map(|(_, frames, _)| *end(frames))))
        };
        if let Some(place) =
            BOX_COLUMNS.iter().position(|other| *other == name).filter(|_| !self.boxes.is_empty())
        {
            return Arc::new(Float64Array::from_iter(
                self.rows.iter().map(|(.., own)| box_cells((*own)?).nth(place)?),
            ));
        }
        let rows = self.rows.iter().map(|(about, ..)| &**about);
        let texts: StringArray = match name {
            "frame_number" | "start_frame" => return numbers(RangeInclusive::start),
            "end_frame" => return numbers(RangeInclusive::end),
            "video_id" => rows.map(video_of).collect(),
            "path" => rows.map(|about| Some(&about.frame_key)).collect(),
            "patient_id" => rows.map(|about| about.patient_id.as_ref()).collect(),
            "split" => rows.map(|about| about.split.as_ref()).collect(),
            // An empty list would be read as normal.
            "label" => self
                .rows
                .iter()
                .map(|(about, _, own)| {
                    let labels = own.map_or(&about.labels[..], |own| std::slice::from_ref(&own.class));
                    (!labels.is_empty()).then(|| json!(labels).to_string())
                })
                .collect(),
            attribute => rows.map(|about| about.attributes.get(attribute)).collect(),
        };
        Arc::new(texts)
    }

    fn finish(mut self) -> Result<()> {
        if !self.rows.is_empty() {
            self.flush()?;
        }
        self.writer.map(ArrowWriter::close).transpose()?;
        Ok(())
    }
}
