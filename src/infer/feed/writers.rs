//! Splits batches of features back into units, and stores each on a thread of its own.

use std::collections::{HashMap, VecDeque};
use std::iter::repeat_n;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Result, ensure};
use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use endolake_nn::Backend;

use super::Unit;
use super::schedule::Started;
use crate::frames::Frame;
use crate::lake::Lake;
use crate::progress::Progress;
use crate::runtime::CONCURRENT_REQUESTS;

/// How many parts may wait for a writer: enough to ride out one request to a bucket.
const WAITING_PARTS: usize = 64;
/// Fixed, so that a file's bytes do not depend on how its frames fell into batches.
const ROWS_WRITTEN_AT_ONCE: usize = 256;

/// What the network made of a batch.
pub struct Inferred {
    /// The unit of each row.
    pub owners: Vec<Arc<Started>>,
    pub features: Vec<f32>,
}

/// The features of a unit's next frames, a row a frame.
type Part = Vec<Vec<f32>>;

type Thread<'scope> = ScopedJoinHandle<'scope, Result<()>>;

struct Writer<'scope> {
    parts: SyncSender<Part>,
    frames_left: usize,
    thread: Thread<'scope>,
}

/// Dropping it commits no unit that still lacks frames.
pub struct Writers<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    lake: &'env Lake,
    backend: &'env Backend,
    /// By the unit's order. There is at most one for each decoder, and one for each unit that was given up.
    open: HashMap<usize, Writer<'scope>>,
    /// They have all their frames.
    committing: VecDeque<Thread<'scope>>,
}

impl<'scope, 'env> Writers<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, lake: &'env Lake, backend: &'env Backend) -> Self {
        Self { scope, lake, backend, open: HashMap::new(), committing: VecDeque::new() }
    }

    pub fn write(&mut self, Inferred { owners, features }: Inferred, progress: &Progress) -> Result<()> {
        let mut rows = features.chunks(features.len() / owners.len());
        for of_one_unit in owners.chunk_by(Arc::ptr_eq) {
            let (started, frames) = (&of_one_unit[0], of_one_unit.len());
            let mut writer = self.open.remove(&started.order).unwrap_or_else(|| self.start(started.clone()));
            if writer.parts.send(rows.by_ref().take(frames).map(<[f32]>::to_vec).collect()).is_err() {
                return join(writer.thread);
            }
            writer.frames_left -= frames;
            if writer.frames_left > 0 {
                self.open.insert(started.order, writer);
            } else {
                self.committing.push_back(writer.thread);
                self.join_all_but(CONCURRENT_REQUESTS)?;
            }
        }
        progress.advance(owners.len() as u64);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.join_all_but(0)
    }

    fn start(&self, started: Arc<Started>) -> Writer<'scope> {
        let (lake, backend, frames_left) = (self.lake, self.backend, started.unit.frames.len());
        let (parts, received) = sync_channel(WAITING_PARTS);
        Writer {
            parts,
            frames_left,
            thread: self.scope.spawn(move || store(lake, backend, &started.unit, received)),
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

fn store(lake: &Lake, backend: &Backend, unit: &Unit, parts: Receiver<Part>) -> Result<()> {
    let stored = lake.make(unit.recipe.clone(), |draft| {
        let (mut table, mut rows) = (draft.table("features")?, parts.into_iter().flatten());
        for frames in unit.frames.chunks(ROWS_WRITTEN_AT_ONCE) {
            let features: Vec<_> = rows.by_ref().take(frames.len()).collect();
            ensure!(features.len() == frames.len(), "inference stopped before the last frame");
            table.write(&feature_batch(frames, features.concat(), backend)?)?;
        }
        table.finish()
    });
    stored.map(drop)
}

fn feature_batch(frames: &[Frame], features: Vec<f32>, backend: &Backend) -> Result<RecordBatch> {
    let width = i32::try_from(features.len() / frames.len())?;
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let features = FixedSizeListArray::try_new(item, width, Arc::new(Float32Array::from(features)), None)?;
    let repeated = |text: &str| Arc::new(StringArray::from_iter_values(repeat_n(text, frames.len())));
    let columns: [(&str, ArrayRef); 6] = [
        ("frame_key", Arc::new(StringArray::from_iter_values(frames.iter().map(|frame| &frame.frame_key)))),
        ("video_id", Arc::new(StringArray::from_iter(frames.iter().map(|frame| frame.video_id.as_ref())))),
        ("frame_number", Arc::new(Int64Array::from_iter(frames.iter().map(|frame| frame.frame_number)))),
        ("features", Arc::new(features)),
        ("device", repeated(backend.device_name())),
        ("route", repeated(&backend.route().to_string())),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}
