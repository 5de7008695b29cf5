//! Runs tasks a few at a time on this machine, or on the executors of a cluster.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use endolake_io::memory;
use endolake_io::progress::Progress;
use endolake_lake::{Key, Lake, Scratch, ScratchAddress};
use itertools::Itertools;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::sql::Remote;

/// Each task holds a part in memory, so more cores than this share the work inside the tasks.
const MOST_TASKS_AT_ONCE: usize = 8;
/// What tasks keep lies scattered among the blocks that they free, so a long run would grow and grow.
const TASKS_BETWEEN_TRIMS: usize = 16;

/// Where an evaluation runs.
#[derive(Clone, Default)]
pub enum Engine {
    #[default]
    Local,
    /// The executors hand parts and states to each other through the lake.
    Cluster(Arc<dyn Remote>, Lake),
}

/// Work that can be sent to another machine. What is large in it, or in its output, lies in the scratch space.
pub trait Task: Serialize + DeserializeOwned + Send {
    /// Says what it does on a progress bar, and tells an executor which kind of task it is.
    const NAME: &str;
    type Output: Serialize + DeserializeOwned + Send;

    fn run(self, scratch: &Scratch) -> Result<Self::Output>;
}

/// An engine, with the scratch space of one evaluation.
pub struct Workspace {
    pub scratch: Scratch,
    cluster: Option<(Arc<dyn Remote>, Lake)>,
}

/// What an executor is sent: where to find a task, and where to put its output.
#[derive(Serialize, Deserialize)]
pub struct WorkOrder {
    scratch: ScratchAddress,
    name: String,
    task: Key,
    output: Key,
}

impl Engine {
    pub fn workspace(&self) -> Result<Arc<Workspace>> {
        Ok(Arc::new(match self {
            Self::Local => Workspace { scratch: Scratch::on_this_machine(), cluster: None },
            Self::Cluster(cluster, lake) => {
                Workspace { scratch: lake.scratch()?, cluster: Some((cluster.clone(), lake.clone())) }
            }
        }))
    }
}

impl Workspace {
    pub fn is_remote(&self) -> bool {
        self.cluster.is_some()
    }

    /// The one that a cluster works in.
    pub fn lake(&self) -> Option<&Lake> {
        self.cluster.as_ref().map(|(_, lake)| lake)
    }

    /// The outputs are in the order of the tasks.
    pub fn run<T: Task>(&self, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        let Some(((cluster, _), address)) = self.cluster.as_ref().zip(self.scratch.address()) else {
            return self.run_here(tasks);
        };
        let progress = Progress::new(T::NAME, tasks.len() as u64, "tasks");
        let orders = side_by_side(tasks, |task| {
            let order = WorkOrder {
                scratch: address.clone(),
                name: T::NAME.to_owned(),
                task: Key::random(),
                output: Key::random(),
            };
            self.scratch.put_value(&order.task, &task).map(|()| order)
        })?;
        cluster.run_all(orders.iter().map(serde_json::to_value).try_collect()?, &|| progress.advance(1))?;
        side_by_side(orders, |order| self.scratch.get_value(&order.output))
    }

    /// For tasks that need what only this machine has.
    pub fn run_here<T: Task>(&self, tasks: Vec<T>) -> Result<Vec<T::Output>> {
        let progress = (tasks.len() > 1).then(|| Progress::new(T::NAME, tasks.len() as u64, "tasks"));
        side_by_side(tasks.into_iter().enumerate().collect(), |(index, task)| {
            if index % TASKS_BETWEEN_TRIMS == TASKS_BETWEEN_TRIMS - 1 {
                memory::give_back();
            }
            task.run(&self.scratch).inspect(|_| progress.iter().for_each(|bar| bar.advance(1)))
        })
    }

    pub fn run_one<T: Task>(&self, task: T) -> Result<T::Output> {
        self.run(vec![task])?.pop().context("a task gave no output")
    }
}

impl WorkOrder {
    /// `None` if it is for another kind of task.
    pub fn fulfil<T: Task>(&self) -> Option<Result<()>> {
        (self.name == T::NAME).then(|| {
            tracing::info!("{}", T::NAME);
            let scratch = Scratch::open(&self.scratch)
                .context("an executor needs the same lake as its client, by the same path")?;
            scratch.put_value(&self.output, &scratch.get_value::<T>(&self.task)?.run(&scratch)?)
        })
    }
}

/// Maps a few items at a time, and gives the first error. In a plain parallel iterator, a thread that waits inside one
/// item would start another, and so any number of them could be in memory at once.
pub fn side_by_side<T: Send, U: Send>(items: Vec<T>, work: impl Fn(T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let threads = rayon::current_num_threads().min(MOST_TASKS_AT_ONCE).min(items.len());
    if threads < 2 {
        return items.into_iter().map(work).collect();
    }
    let waiting = Mutex::new(items.into_iter().enumerate());
    let waiting = || waiting.lock().expect("taking an item does not panic");
    let next_item = || waiting().next();
    let take_turns = || {
        let mut results = Vec::new();
        while let Some((index, item)) = next_item() {
            let result = work(item);
            if result.is_err() {
                waiting().by_ref().for_each(drop);
            }
            results.push((index, result));
        }
        results
    };
    let results: Vec<_> =
        (0..threads).into_par_iter().with_max_len(1).flat_map_iter(|_| take_turns()).collect();
    results.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, result)| result).collect()
}
