//! Hands out the work of decoding in order, and decides what goes on after a failure.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Error, Result};
use endolake_frames::Frame;
use endolake_image::Rgb;
use endolake_ingest::pixels::{Section, SeededStress, sections};
use endolake_lake::{Lake, Recipe};

/// The frames of a section: enough to outweigh the start of an ffmpeg, and few enough that those which end early can
/// wait in memory.
const SECTION_FRAMES: Range<usize> = 500..2000;

/// A video, or a bucket of stills. It is decoded once for all its versions.
pub struct Unit {
    pub frames: Vec<Frame>,
    pub versions: Vec<Version>,
}

/// A unit's frames as they are or under a stress, and the recipe of their features.
pub struct Version {
    pub recipe: Recipe,
    pub stress: Option<SeededStress>,
}

impl Unit {
    pub fn is_stressed(&self) -> bool {
        self.versions.iter().any(|version| version.stress.is_some())
    }

    fn without_stored_versions(mut self, lake: &Lake) -> Result<Self> {
        for version in mem::take(&mut self.versions) {
            self.versions.extend(lake.find(&version.recipe)?.is_none().then_some(version));
        }
        Ok(self)
    }
}

/// One try at a unit.
pub struct Attempt {
    pub id: usize,
    pub unit: Arc<Unit>,
    /// The unit's place in the list.
    pub order: usize,
    is_abandoned: AtomicBool,
}

/// What one decoder does at a time: a whole unit, or a section of a long video.
pub struct Task {
    pub attempt: Arc<Attempt>,
    pub section: Option<Section>,
    /// The cores that a whole unit should use.
    pub cores: usize,
}

impl Task {
    pub fn whole(unit: Arc<Unit>, order: usize, cores: usize) -> Self {
        static ATTEMPTS: AtomicUsize = AtomicUsize::new(0);
        let id = ATTEMPTS.fetch_add(1, Ordering::Relaxed);
        Self {
            attempt: Arc::new(Attempt { id, unit, order, is_abandoned: false.into() }),
            section: None,
            cores,
        }
    }

    pub fn first_row(&self) -> usize {
        self.section.as_ref().map_or(0, |section| section.rows.start)
    }
}

struct List<'a> {
    /// These go before any further unit.
    waiting: VecDeque<Task>,
    units: Box<dyn Iterator<Item = (usize, Result<Unit>)> + Send + 'a>,
}

struct Failure {
    /// Units from this one on are given up.
    order: usize,
    error: Error,
}

pub struct Schedule<'a> {
    lake: &'a Lake,
    list: Mutex<List<'a>>,
    /// An estimate, which only shares out the cores.
    frames_left: AtomicUsize,
    cores: usize,
    failure: Mutex<Option<Failure>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Schedule<'a> {
    pub fn new(
        lake: &'a Lake,
        units: impl Iterator<Item = Result<Unit>> + Send + 'a,
        frames: usize,
        cores: usize,
    ) -> Self {
        let list = Mutex::new(List { waiting: VecDeque::new(), units: Box::new(units.enumerate().fuse()) });
        Self { lake, list, frames_left: frames.into(), cores, failure: Mutex::default() }
    }

    /// The next task. It passes over a unit that another job has stored meanwhile.
    pub fn next(&self) -> Option<Task> {
        loop {
            let mut list = lock(&self.list);
            list.waiting.retain(|task| self.goes_on(&task.attempt));
            if let Some(task) = list.waiting.pop_front() {
                return Some(task);
            }
            let (order, unit) = list.units.next().filter(|(order, _)| self.is_wanted(*order))?;
            let unit = self.unless_failed(order, unit)?;
            let cores = self.share_of_cores(unit.frames.len());
            // While a long video is being cut, the other decoders wait for its sections. Under stress the network has
            // many times the decoder's work, so nothing is cut.
            let held_list = (cores > 1 && !unit.is_stressed()).then_some(list);
            let unit = self.unless_failed(order, unit.without_stored_versions(self.lake))?;
            if unit.versions.is_empty() {
                self.count_as_done(unit.frames.len());
                continue;
            }
            let whole = Task::whole(Arc::new(unit), order, cores);
            let Some(mut list) = held_list else { return Some(whole) };
            list.waiting = self.unless_failed(order, cut(whole))?;
        }
    }

    /// Takes what a decoder got, and gives it back if the task is to go on.
    pub fn decoded(&self, task: &Task, images: Result<Vec<Rgb>>) -> Option<Vec<Rgb>> {
        let images = match images {
            Err(_) if task.section.is_some() => {
                self.start_again_uncut(task);
                return None;
            }
            images => self.unless_failed(task.attempt.order, images)?,
        };
        self.count_as_done(images.len());
        self.goes_on(&task.attempt).then_some(images)
    }

    /// For the failure of a device or of the lake, which no unit survives.
    pub fn cancel_all(&self, error: Error) {
        self.cancel_from(0, error);
    }

    pub fn finish(self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), |failure| Err(failure.error))
    }

    /// By a unit's share of the frames that are left, so that a few long videos use as many cores as many short ones.
    fn share_of_cores(&self, frames: usize) -> usize {
        let share = frames as f64 / self.frames_left.load(Ordering::Relaxed).max(frames) as f64;
        ((share * self.cores as f64).round() as usize).max(1)
    }

    fn count_as_done(&self, frames: usize) {
        self.frames_left.update(Ordering::Relaxed, Ordering::Relaxed, |left| left.saturating_sub(frames));
    }

    /// If the video itself is at fault, the second attempt says how.
    fn start_again_uncut(&self, Task { attempt, cores, .. }: &Task) {
        if !attempt.is_abandoned.swap(true, Ordering::Relaxed) {
            let first = &attempt.unit.frames[0].frame_key;
            tracing::info!("the video of `{first}` cannot be read in sections, so it is read again whole");
            lock(&self.list).waiting.push_front(Task::whole(attempt.unit.clone(), attempt.order, *cores));
        }
    }

    fn goes_on(&self, attempt: &Attempt) -> bool {
        !attempt.is_abandoned.load(Ordering::Relaxed) && self.is_wanted(attempt.order)
    }

    fn is_wanted(&self, order: usize) -> bool {
        lock(&self.failure).as_ref().is_none_or(|failure| order < failure.order)
    }

    /// An error gives up the unit at this place in the list, and those after it.
    pub fn unless_failed<T>(&self, order: usize, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.cancel_from(order, error)).ok()
    }

    fn cancel_from(&self, order: usize, error: Error) {
        let mut failure = lock(&self.failure);
        if failure.as_ref().is_none_or(|earlier| order < earlier.order) {
            *failure = Some(Failure { order, error });
        }
    }
}

/// A task for each section, since ffmpeg's own threads gain little on small frames. What cannot be cut stays whole.
fn cut(whole: Task) -> Result<VecDeque<Task>> {
    let (Task { attempt, cores, .. }, frames) = (&whole, &whole.attempt.unit.frames);
    let length = (frames.len() / (4 * cores)).clamp(SECTION_FRAMES.start, SECTION_FRAMES.end);
    let task = |section| Task { attempt: attempt.clone(), section: Some(section), cores: *cores };
    let tasks: VecDeque<_> = sections(frames, length as i64)?.into_iter().map(task).collect();
    Ok(if tasks.is_empty() { [whole].into() } else { tasks })
}
