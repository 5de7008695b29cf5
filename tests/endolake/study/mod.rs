//! What a trial reports: metrics by patient, goals, plans, folds, repeats and the document for a reviewer.

mod document;
mod folds;
mod gates;
mod goals;
mod groups;
mod own_metrics;
mod patients;
mod plans;
mod repeats;

use std::fmt::Write;

use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Poisson, StandardNormal};
use serde_json::Value;

use crate::support::{Scratch, words};

const HEADER: &str = "video_id,frame_number,label,p_lesion\n";

/// CSV rows of a video from frame 0: a truth (`0` or `1`) and a score in tenths for each frame.
fn video(name: &str, truths: &str, tenths: &str) -> String {
    let frames = truths.chars().zip(tenths.chars()).enumerate();
    frames.map(|(frame, (truth, score))| format!("{name},{frame},{truth},0.{score}\n")).collect()
}

#[track_caller]
fn eval(scratch: &Scratch, csv: &str, options: &str) -> Value {
    scratch.write("p.csv", csv);
    scratch.json(&words(&format!("eval p.csv {options}")))
}

/// The scores of a synthetic patient's lesions, which are alike within the patient.
fn lesion_scores(random: &mut ChaCha8Rng) -> Vec<f64> {
    let own: f64 = 2.0 + 0.7 * random.sample::<f64, _>(StandardNormal);
    let mean: f64 = random.random_range(0.5..6.0);
    let count = 1 + random.sample(Poisson::new(mean).unwrap()) as usize;
    (0..count).map(|_| 1.0 / (1.0 + (-own - random.sample::<f64, _>(StandardNormal)).exp())).collect()
}

/// Rows of one video: lesions of one frame with these scores, and then its false events.
fn patient(csv: &mut String, name: &str, lesions: &[f64], false_events: usize) {
    let frames = lesions
        .iter()
        .map(|score| (1, *score))
        .chain((0..8).map(|slot| (0, if slot < false_events { 0.99 } else { 0.01 })));
    for (index, (label, score)) in frames.enumerate() {
        writeln!(csv, "{name},{},{label},{score}\n{name},{},0,0.01", 2 * index, 2 * index + 1).unwrap();
    }
}

fn false_events(random: &mut ChaCha8Rng) -> usize {
    let own = random.sample(Beta::new(1.0, 4.0).unwrap());
    (0..8).filter(|_| random.random_bool(own)).count()
}
