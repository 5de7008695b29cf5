//! Keeps devices busy. Each has its own decoders and queue, and they take videos from one list:
//!
//! ```text
//! decoders, a video each ─▶ queue ─▶ upload ─▶ network ─▶ writers, a video each
//! ```
//!
//! Every link is bounded, so memory is flat. A batch may hold frames of many videos, but each video is committed
//! by itself, as soon as its last frame is written.

mod decoder;
mod queue;
mod schedule;
#[cfg(test)]
mod tests;
mod writers;

use std::iter;
use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, Scope};

use anyhow::{Result, anyhow};

use endolake_io::progress::Progress;
use endolake_lake::Lake;
use endolake_nn::{Backend, Classifier, Precision, Preprocessing, Weights, prefetch};

use self::decoder::decode;
use self::queue::{Producer, Queue};
use self::schedule::Schedule;
pub use self::schedule::{Unit, Version};
pub use self::writers::quality_columns;
use self::writers::{Inferred, Writers};

/// A model, loaded on one device.
pub struct Network {
    pub backend: Backend,
    classifier: Classifier,
    preprocessing: Preprocessing,
    batch_size: usize,
}

impl Network {
    pub fn new(
        weights: &Weights,
        preprocessing: &Preprocessing,
        backend: Backend,
        precision: Precision,
        batch_size: Option<NonZeroUsize>,
    ) -> Result<Self> {
        Ok(Self {
            classifier: Classifier::new(weights, preprocessing, &backend, precision)?,
            preprocessing: preprocessing.clone(),
            batch_size: batch_size.map_or_else(|| backend.inference_batch(preprocessing), usize::from),
            backend,
        })
    }
}

/// Stores the features of `units`, which hold `frames` frames in all.
///
/// When a unit cannot be read, those before it are still stored, and the error is that of the first such unit.
pub fn run<'a>(
    lake: &'a Lake,
    networks: &mut [Network],
    units: impl Iterator<Item = Result<Unit>> + Send + 'a,
    frames: usize,
    progress: &Progress,
) -> Result<()> {
    let cores = rayon::current_num_threads();
    let schedule = Schedule::new(lake, units, frames, cores);
    let queues: Vec<Queue> = networks.iter().map(|network| Queue::new(network.batch_size)).collect();
    let (to_writers, inferred) = sync_channel(networks.len());
    thread::scope(|scope| {
        spawn(scope, "writers", &schedule, move || {
            let mut writers = Writers::new(scope, lake);
            inferred.into_iter().try_for_each(|batch| writers.write(batch, progress))?;
            writers.finish()
        });
        // Until these are dropped, a queue that has no decoder yet does not count as finished.
        let starting: Vec<Producer> = queues.iter().map(Queue::producer).collect();
        let mut feeds = Vec::new();
        for (network, queue) in networks.iter_mut().zip(&queues) {
            feeds.push((queue, network.preprocessing.framing()));
            let to_writers = to_writers.clone();
            spawn(scope, "network", &schedule, move || infer(network, queue, to_writers));
        }
        drop(to_writers);
        // In turn, so that a few videos still reach every device.
        for &(queue, framing) in feeds.iter().cycle().take(cores.max(feeds.len())) {
            let Some(first) = schedule.next() else { break };
            let (schedule, producer) = (&schedule, queue.producer());
            spawn(scope, "decoder", schedule, move || {
                decode(first, schedule, producer, framing);
                Ok(())
            });
        }
        drop(starting);
    });
    schedule.finish()
}

/// Starts a thread whose error or panic cancels every unit. Its name shows in profilers.
fn spawn<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    schedule: &'scope Schedule,
    work: impl FnOnce() -> Result<()> + Send + 'scope,
) {
    let guarded = move || {
        let result = catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|_| Err(anyhow!("a thread of inference panicked")));
        result.unwrap_or_else(|error| schedule.cancel_all(error));
    };
    let thread = thread::Builder::new().name(name.to_owned());
    thread.spawn_scoped(scope, guarded).expect("the operating system starts threads");
}

fn infer<'a>(network: &'a mut Network, queue: &Queue, to_writers: SyncSender<Inferred<'a>>) -> Result<()> {
    let Network { backend, classifier, preprocessing, .. } = network;
    let (backend, preprocessing) = (&*backend, &*preprocessing);
    thread::scope(|scope| {
        let _closes_on_leaving = queue.closer();
        let upload = |(places, images)| anyhow::Ok((places, backend.upload(images, preprocessing)?));
        for batch in prefetch(scope, iter::from_fn(|| queue.next_batch()).map(upload)) {
            let (places, images) = batch?;
            let features = classifier.features(&images)?;
            if to_writers.send(Inferred { places, features, backend }).is_err() {
                break;
            }
        }
        Ok(())
    })
}
