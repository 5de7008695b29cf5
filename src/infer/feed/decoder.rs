//! A decoder's thread: it takes tasks from the schedule, and puts their pictures into a device's queue.

use std::iter;

use anyhow::Result;
use endolake_frames::Frame;
use endolake_image::{Framing, Rgb};
use endolake_ingest::pixels::{self, SeededStress};
use rayon::prelude::*;

use super::queue::Producer;
use super::schedule::{Schedule, Task};

/// Enough images that decoding them in parallel, or fetching them at once, is worth the hand-over.
const DECODED_AT_ONCE: usize = 16;

pub fn decode(first: Task, schedule: &Schedule, mut producer: Producer, framing: Framing) {
    for task in iter::once(first).chain(iter::from_fn(|| schedule.next())) {
        producer.begin(&task);
        let (unit, mut row) = (&task.attempt.unit, task.first_row());
        'task: for images in
            batches(&task, framing, producer.batch_size()).map_while(|images| schedule.decoded(&task, images))
        {
            let frames = &unit.frames[row..row + images.len()];
            if unit.is_stressed() {
                for (index, version) in unit.versions.iter().enumerate() {
                    let images = stressed(frames, &images, version.stress, framing, task.cores);
                    let Some(images) = schedule.unless_failed(task.attempt.order, images) else {
                        break 'task;
                    };
                    if !producer.push(&task, index, row, images) {
                        return;
                    }
                }
            } else if !producer.push(&task, 0, row, images) {
                return;
            }
            row += frames.len();
        }
    }
}

/// Those of a unit under stress are not yet framed.
fn batches(
    task: &Task,
    framing: Framing,
    batch_size: usize,
) -> Box<dyn Iterator<Item = Result<Vec<Rgb>>> + '_> {
    let (unit, at_once) = (&task.attempt.unit, |cores: usize| (DECODED_AT_ONCE * cores).min(batch_size));
    match &task.section {
        None if unit.is_stressed() => {
            Box::new(pixels::before_framing(&unit.frames, framing, at_once(task.cores), task.cores))
        }
        None => Box::new(pixels::for_network(&unit.frames, framing, at_once(task.cores), task.cores)),
        Some(section) => match section.batches(&unit.frames, framing, at_once(1)) {
            Ok(batches) => Box::new(batches),
            Err(error) => Box::new(iter::once(Err(error))),
        },
    }
}

fn stressed(
    frames: &[Frame],
    images: &[Rgb],
    stress: Option<SeededStress>,
    framing: Framing,
    cores: usize,
) -> Result<Vec<Rgb>> {
    let framed = |(frame, image): (&Frame, &Rgb)| {
        framing.apply(stress.map_or_else(|| Ok(image.clone()), |stress| stress.apply(frame, image))?)
    };
    match cores {
        // On this thread, which leaves the pool to the network.
        1 => frames.iter().zip(images).map(framed).collect(),
        _ => frames.par_iter().zip(images).map(framed).collect(),
    }
}
