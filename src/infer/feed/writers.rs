//! Splits batches of features back into units, and stores each on a thread of its own.

use std::collections::{HashMap, VecDeque};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use endolake_frames::{Descriptor, Frame};
use endolake_image::Quality;
use endolake_ingest::pixels;
use endolake_io::progress::Progress;
use endolake_io::runtime::CONCURRENT_REQUESTS;
use endolake_io::video::ffmpeg_version;
use endolake_lake::Lake;
use endolake_nn::Backend;

use super::Unit;
use super::queue::Place;

use crate::infer::decoding::Decoding;

/// How many parts may wait for a writer: enough to ride out one request to a bucket.
const WAITING_PARTS: usize = 64;
/// Fixed, so that a file's bytes do not depend on how its frames fell into batches.
const ROWS_WRITTEN_AT_ONCE: usize = 256;

/// What a network made of a batch.
pub struct Inferred<'a> {
    pub places: Vec<Place>,
    pub features: Vec<f32>,
    pub backend: &'a Backend,
}

/// A frame's features, what computed them, and the quality of its picture.
type Row<'a> = (Vec<f32>, &'a Backend, Quality);

/// Some of a unit's rows, with their numbers.
type Part<'a> = Vec<(usize, Row<'a>)>;

type Thread<'scope> = ScopedJoinHandle<'scope, Result<()>>;

struct Writer<'scope, 'env> {
    parts: SyncSender<Part<'env>>,
    frames_left: usize,
    thread: Thread<'scope>,
}

/// Dropping it commits no unit that still lacks frames.
pub struct Writers<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    lake: &'env Lake,
    /// By attempt and version. Only the attempts that are being decoded, or were given up, have any.
    open: HashMap<(usize, usize), Writer<'scope, 'env>>,
    /// They have all their frames.
    committing: VecDeque<Thread<'scope>>,
}

impl<'scope, 'env> Writers<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, lake: &'env Lake) -> Self {
        Self { scope, lake, open: HashMap::new(), committing: VecDeque::new() }
    }

    pub fn write(
        &mut self,
        Inferred { places, features, backend }: Inferred<'env>,
        progress: &Progress,
    ) -> Result<()> {
        let mut rows = features.chunks(features.len() / places.len());
        let owner = |place: &Place| (place.attempt.id, place.version);
        for of_one_unit in places.chunk_by(|a, b| owner(a) == owner(b)) {
            let first = &of_one_unit[0];
            let mut writer = self.open.remove(&owner(first)).unwrap_or_else(|| self.start(first));
            let part = of_one_unit
                .iter()
                .zip(&mut rows)
                .map(|(place, row)| (place.row, (row.to_vec(), backend, place.quality)));
            if writer.parts.send(part.collect()).is_err() {
                return join(writer.thread);
            }
            writer.frames_left -= of_one_unit.len();
            if writer.frames_left > 0 {
                self.open.insert(owner(first), writer);
            } else {
                self.committing.push_back(writer.thread);
                self.join_all_but(CONCURRENT_REQUESTS)?;
            }
        }
        progress.advance(places.len() as u64);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.join_all_but(0)
    }

    fn start(&self, place: &Place) -> Writer<'scope, 'env> {
        let (lake, unit, version) = (self.lake, place.attempt.unit.clone(), place.version);
        let (parts, received) = sync_channel(WAITING_PARTS);
        Writer {
            parts,
            frames_left: unit.frames.len(),
            thread: self.scope.spawn(move || store(lake, &unit, version, received)),
        }
    }

    /// Waits for committing threads, oldest first. Any that has ended is joined too, so that a failure is seen at once.
    fn join_all_but(&mut self, newest: usize) -> Result<()> {
        while self.committing.len() > newest || self.committing.front().is_some_and(Thread::is_finished) {
            self.committing.pop_front().map(join).transpose()?;
        }
        Ok(())
    }
}

fn join(thread: Thread) -> Result<()> {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn store(lake: &Lake, unit: &Unit, version: usize, parts: Receiver<Part>) -> Result<()> {
    // The rows of a video's later sections may come before their turn.
    let mut arrived = HashMap::new();
    let mut take = |number: usize| loop {
        if let Some(row) = arrived.remove(&number) {
            return anyhow::Ok(row);
        }
        arrived.extend(parts.recv().context("inference stopped before the last frame")?);
    };
    let stored = lake.make(unit.versions[version].recipe.clone(), |draft| {
        let mut table = draft.table("features")?;
        for (frames, first) in
            unit.frames.chunks(ROWS_WRITTEN_AT_ONCE).zip((0..).step_by(ROWS_WRITTEN_AT_ONCE))
        {
            let rows = (first..first + frames.len()).map(&mut take).collect::<Result<_>>()?;
            table.write(&feature_batch(frames, rows)?)?;
        }
        table.finish()?;
        let is_of_video = unit.frames.iter().any(pixels::is_in_video_file);
        is_of_video.then(|| Ok(Decoding { ffmpeg: ffmpeg_version()? })).transpose()
    });
    stored.map(drop)
}

fn feature_batch(frames: &[Frame], rows: Vec<Row>) -> Result<RecordBatch> {
    let (features, backends, qualities): (Vec<_>, Vec<_>, Vec<_>) = rows.into_iter().collect();
    let (width, values) = (i32::try_from(features[0].len())?, Float32Array::from(features.concat()));
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let features = FixedSizeListArray::try_new(item, width, Arc::new(values), None)?;
    let devices = StringArray::from_iter_values(backends.iter().map(|backend| backend.device_name()));
    let routes = StringArray::from_iter_values(backends.iter().map(|backend| backend.route().to_string()));
    let columns: [(&str, ArrayRef); 6] = [
        ("frame_key", Arc::new(StringArray::from_iter_values(frames.iter().map(|frame| &frame.frame_key)))),
        ("video_id", Arc::new(StringArray::from_iter(frames.iter().map(|frame| frame.video_id.as_ref())))),
        ("frame_number", Arc::new(Int64Array::from_iter(frames.iter().map(|frame| frame.frame_number)))),
        ("features", Arc::new(features)),
        ("device", Arc::new(devices)),
        ("route", Arc::new(routes)),
    ];
    Ok(RecordBatch::try_from_iter(columns.into_iter().chain(quality_columns(&qualities)))?)
}

pub fn quality_columns(qualities: &[Quality]) -> impl Iterator<Item = (&'static str, ArrayRef)> {
    Descriptor::OF_QUALITY.into_iter().enumerate().map(|(index, descriptor)| {
        let values = Float32Array::from_iter_values(qualities.iter().map(|quality| quality.values()[index]));
        (descriptor.name(), Arc::new(values) as ArrayRef)
    })
}
