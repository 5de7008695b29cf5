//! Splits batches of features back into units, and stores each on a thread of its own.

use std::collections::{HashMap, VecDeque};
use std::iter::repeat_n;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{Scope, ScopedJoinHandle};

use anyhow::{Context, Result};
use arrow::array::{ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use endolake_nn::Backend;

use super::Unit;
use super::schedule::Started;
use crate::frames::Frame;
use crate::lake::Lake;
use crate::progress::Progress;
use crate::runtime::CONCURRENT_REQUESTS;

/// How many runs of rows may wait for a writer: enough to ride out the upload of one part of a file.
const WAITING_RUNS: usize = 64;

/// What the network made of a batch.
pub struct Inferred {
    /// The unit of each row.
    pub owners: Vec<Arc<Started>>,
    pub features: Vec<f32>,
}

/// The features of a unit's next frames.
struct Run {
    frames: usize,
    features: Vec<f32>,
}

type Thread<'scope> = ScopedJoinHandle<'scope, Result<()>>;

struct Writer<'scope> {
    runs: SyncSender<Run>,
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
        for run in owners.chunk_by(Arc::ptr_eq) {
            let (started, frames) = (&run[0], run.len());
            let mut writer = self.open.remove(&started.order).unwrap_or_else(|| self.start(started.clone()));
            let features = rows.by_ref().take(frames).collect::<Vec<_>>().concat();
            if writer.runs.send(Run { frames, features }).is_err() {
                return join(writer.thread);
            }
            writer.frames_left -= frames;
            if writer.frames_left > 0 {
                self.open.insert(started.order, writer);
            } else {
                self.committing.push_back(writer.thread);
                self.wait_until_at_most(CONCURRENT_REQUESTS)?;
            }
        }
        progress.advance(owners.len() as u64);
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.wait_until_at_most(0)
    }

    fn start(&self, started: Arc<Started>) -> Writer<'scope> {
        let (lake, backend, frames_left) = (self.lake, self.backend, started.unit.frames.len());
        let (runs, received) = sync_channel(WAITING_RUNS);
        Writer {
            runs,
            frames_left,
            thread: self.scope.spawn(move || store(lake, backend, &started.unit, received)),
        }
    }

    /// Also collects those that have ended, so that a failure is seen at once.
    fn wait_until_at_most(&mut self, committing: usize) -> Result<()> {
        while self.committing.len() > committing || self.committing.front().is_some_and(Thread::is_finished) {
            self.committing.pop_front().map(join).transpose()?;
        }
        Ok(())
    }
}

fn join(thread: Thread) -> Result<()> {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

fn store(lake: &Lake, backend: &Backend, unit: &Unit, runs: Receiver<Run>) -> Result<()> {
    let stored = lake.make(unit.recipe.clone(), |draft| {
        let (mut table, mut rest) = (draft.table("features")?, &unit.frames[..]);
        while !rest.is_empty() {
            let Run { frames, features } = runs.recv().context("inference stopped before the last frame")?;
            let frames = rest.split_off(..frames).context("more frames were inferred than asked for")?;
            table.write(&feature_batch(frames, features, backend)?)?;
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
