//! Decoded images on their way to one device.
//!
//! The decoder of the oldest task may fill the queue to two batches, and the others only to one. So where the network
//! is the slower side, as on a CPU, units end one after another and a killed job loses little. Where it is the
//! faster, the queue stays low and every decoder runs.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use endolake_image::{Quality, Rgb};

use super::schedule::{Attempt, Task};

/// After this, a batch leaves unfilled, so that a slow download does not hold back videos that are whole.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Where an image's features belong, and what is stored beside them.
pub struct Place {
    pub attempt: Arc<Attempt>,
    /// Among those of the unit.
    pub version: usize,
    pub row: usize,
    pub quality: Quality,
}

/// A task's unit and first row. The least is the oldest.
type Age = (usize, usize);

#[derive(Default)]
struct State {
    images: VecDeque<(Place, Rgb)>,
    producers: usize,
    decoding: BTreeSet<Age>,
    is_closed: bool,
}

pub struct Queue {
    state: Mutex<State>,
    has_room: Condvar,
    has_batch: Condvar,
    batch_size: usize,
}

impl Queue {
    pub fn new(batch_size: usize) -> Self {
        Self { state: Mutex::default(), has_room: Condvar::new(), has_batch: Condvar::new(), batch_size }
    }

    pub fn producer(&self) -> Producer<'_> {
        self.state().producers += 1;
        Producer { queue: self, age: None }
    }

    pub fn closer(&self) -> Closer<'_> {
        Closer(self)
    }

    /// Images, and the place of each. A batch is short only at the end, or when the decoders have stalled.
    pub fn next_batch(&self) -> Option<(Vec<Place>, Vec<Rgb>)> {
        let is_due =
            |state: &State| state.images.len() >= self.batch_size || state.producers == 0 || state.is_closed;
        let mut state = self.state();
        loop {
            let waited = self.has_batch.wait_timeout_while(state, LONGEST_WAIT, |state| !is_due(state));
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            if state.is_closed {
                return None;
            }
            if is_due(&state) || !state.images.is_empty() {
                break;
            }
        }
        let count = state.images.len().min(self.batch_size);
        self.has_room.notify_all();
        (count > 0).then(|| state.images.drain(..count).unzip())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state());
        self.has_room.notify_all();
        self.has_batch.notify_all();
    }
}

/// A decoder's end of the queue.
pub struct Producer<'a> {
    queue: &'a Queue,
    age: Option<Age>,
}

impl Producer<'_> {
    pub fn batch_size(&self) -> usize {
        self.queue.batch_size
    }

    pub fn begin(&mut self, task: &Task) {
        let age = (task.attempt.order, task.first_row());
        let ended = self.age.replace(age);

        self.queue.change(|state| {
            state.decoding.retain(|&age| Some(age) != ended);
            state.decoding.insert(age);
        });
    }

    /// Adds a version's images from `first_row` on, once there is room. False when nothing reads the queue any more.
    pub fn push(&mut self, task: &Task, version: usize, first_row: usize, images: Vec<Rgb>) -> bool {
        let place =
            |(row, image)| Place { attempt: task.attempt.clone(), version, row, quality: Quality::of(image) };
        let places: Vec<Place> = (first_row..).zip(&images).map(place).collect();
        let Queue { has_room, has_batch, batch_size, .. } = self.queue;
        let may_push = |state: &State| {
            let is_oldest = state.decoding.first() == self.age.as_ref();
            state.images.len() / batch_size < if is_oldest { 2 } else { 1 }
        };
        let waited = has_room.wait_while(self.queue.state(), |state| !state.is_closed && !may_push(state));
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.is_closed {
            return false;
        }
        state.images.extend(places.into_iter().zip(images));
        if state.images.len() >= *batch_size {
            has_batch.notify_all();
        }
        true
    }
}

impl Drop for Producer<'_> {
    fn drop(&mut self) {
        self.queue.change(|state| {
            state.decoding.retain(|&age| Some(age) != self.age);
            state.producers -= 1;
        });
    }
}

/// Closes the queue when it is dropped, so that no thread waits for a device that has stopped, even by a panic.
pub struct Closer<'a>(&'a Queue);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.change(|state| state.is_closed = true);
    }
}
