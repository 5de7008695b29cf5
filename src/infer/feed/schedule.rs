//! Hands out units in order, and decides what goes on after a failure.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Error, Result};
use endolake_nn::image::Rgb;

use super::Unit;
use crate::lake::Lake;

/// A unit that a decoder has taken.
pub struct Started {
    pub unit: Unit,
    /// Its place in the list.
    pub order: usize,
    /// The cores that decoding it should use: its share of the frames that are left. So a few long videos use as
    /// many cores as many short ones do.
    pub cores: usize,
}

type Units<'a> = Box<dyn Iterator<Item = (usize, Result<Unit>)> + Send + 'a>;

struct Failure {
    /// Units from this one on are given up.
    order: usize,
    error: Error,
}

pub struct Schedule<'a> {
    lake: &'a Lake,
    units: Mutex<Units<'a>>,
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
        let units = Mutex::new(Box::new(units.enumerate().fuse()) as Units);
        Self { lake, units, frames_left: frames.into(), cores, failure: Mutex::default() }
    }

    /// The next unit that no other job has stored meanwhile.
    pub fn next(&self) -> Option<Arc<Started>> {
        loop {
            let (order, unit) = lock(&self.units).next().filter(|(order, _)| self.is_wanted(*order))?;
            let unit = self.unless_failed(order, unit)?;
            let frames = unit.frames.len();
            if self.unless_failed(order, self.lake.find(&unit.recipe))?.is_none() {
                let share = frames as f64 / self.frames_left.load(Ordering::Relaxed).max(frames) as f64;
                let cores = ((share * self.cores as f64).round() as usize).max(1);
                return Some(Arc::new(Started { unit, order, cores }));
            }
            self.frames_left.fetch_sub(frames, Ordering::Relaxed);
        }
    }

    /// Takes what a decoder got, and gives it back if the unit is to go on.
    pub fn decoded(&self, started: &Started, images: Result<Vec<Rgb>>) -> Option<Vec<Rgb>> {
        let images = self.unless_failed(started.order, images)?;
        self.frames_left.fetch_sub(images.len(), Ordering::Relaxed);
        self.is_wanted(started.order).then_some(images)
    }

    /// For the failure of a device or of the lake, which no unit survives.
    pub fn cancel_all(&self, error: Error) {
        self.cancel_from(0, error);
    }

    pub fn finish(self) -> Result<()> {
        lock(&self.failure).take().map_or(Ok(()), |failure| Err(failure.error))
    }

    fn is_wanted(&self, order: usize) -> bool {
        lock(&self.failure).as_ref().is_none_or(|failure| order < failure.order)
    }

    fn unless_failed<T>(&self, order: usize, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.cancel_from(order, error)).ok()
    }

    fn cancel_from(&self, order: usize, error: Error) {
        let mut failure = lock(&self.failure);
        if failure.as_ref().is_none_or(|earlier| order < earlier.order) {
            *failure = Some(Failure { order, error });
        }
    }
}
