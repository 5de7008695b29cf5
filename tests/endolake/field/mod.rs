//! Predictions and labels as training code, datasets and annotation tools write them. All are synthetic.

mod columns;
mod dataset_labels;
mod doubts;
mod encodings;
mod inspect;
mod labels;
mod leftovers;
mod moved_columns;
mod predictions;
mod python;
mod readers;
mod tags;
mod times;
mod tools;
mod videos;

use itertools::Itertools;
use serde_json::Value;

use crate::support::{Scratch, words};

/// Six frames of `clip`. At 0.5 they give tp 2, fp 1 and tn 3.
const SCORES: &str =
    "video_id,frame,p_lesion\nclip,0,0.1\nclip,1,0.2\nclip,2,0.6\nclip,3,0.9\nclip,4,0.8\nclip,5,0.1\n";
const LABELS: &str = "video_id,frame,label\nclip,0,Normal\nclip,1,Normal\nclip,2,Normal\nclip,3,Polyp\nclip,4,Polyp\nclip,5,Normal\n";
const USUAL: [u64; 4] = [2, 1, 0, 3];

fn folder(files: &[(&str, &str)]) -> Scratch {
    let scratch = Scratch::new();
    for (name, content) in [("scores.csv", SCORES), ("labels.csv", LABELS)].iter().chain(files) {
        scratch.write(name, content);
    }
    scratch
}

#[track_caller]
fn eval(scratch: &Scratch, arguments: &str) -> Value {
    scratch.json(&words(&format!("eval {arguments} --min-segment 1 --bootstrap 0")))
}

#[track_caller]
fn refusal(scratch: &Scratch, arguments: &str) -> String {
    scratch.error(&words(&format!("eval {arguments}")))
}

/// tp, fp, fn and tn.
fn counts(result: &Value) -> [u64; 4] {
    ["tp", "fp", "fn", "tn"].map(|name| result["metrics"][name].as_u64().unwrap())
}

/// The lesions that were found, and all of them.
fn lesions(result: &Value) -> [u64; 2] {
    ["lesions_found", "lesions"].map(|name| result["metrics"][name].as_u64().unwrap())
}

/// The codes of the checks that keep a result from passing.
fn open_checks(result: &Value) -> Vec<&str> {
    let open = result["checks"].as_array().unwrap().iter().filter(|check| check["level"] != "note");
    open.map(|check| check["code"].as_str().unwrap()).collect()
}

/// Scores of 0.9 on the frames in `alerts` of each video, and of 0.1 on its other frames.
fn scores_of(videos: &[&str], frames: i64, alerts: std::ops::Range<i64>) -> String {
    let line =
        |(video, frame)| format!("{video},{frame},{}\n", if alerts.contains(&frame) { 0.9 } else { 0.1 });
    "video_id,frame_number,p_lesion\n".to_owned()
        + &videos.iter().cartesian_product(0..frames).map(line).join("")
}

fn warnings(result: &Value) -> String {
    result["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap())
        .collect::<Vec<_>>()
        .join("\n")
}

/// A header, then a line for each of the six frames from its number, its score and whether it has a polyp.
fn table(header: &str, line: impl Fn(usize, f64, bool) -> String) -> String {
    let scores = [0.1, 0.2, 0.6, 0.9, 0.8, 0.1].into_iter().enumerate();
    let lines = scores.map(|(frame, score)| line(frame, score, (3..5).contains(&frame)) + "\n");
    format!("{header}\n{}", lines.collect::<String>())
}

fn class(is_polyp: bool) -> &'static str {
    if is_polyp { "Polyp" } else { "Normal" }
}
