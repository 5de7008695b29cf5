//! Nothing passes on a guess: the four verdicts, and the checks that stop a pass. All data here is synthetic.

mod advice;
mod datasets;
mod files;
mod models;
mod omissions;
mod series;
mod shipped;
mod stored;

use serde_json::Value;

use crate::support::{Scratch, words};

const VIDEOS: usize = 40;
const FRAMES: usize = 600;
const SENSITIVE: &str = "--gate lesion_sensitivity>=0.9";

/// A frame of the study, in which every video has a polyp of 40 frames and two ulcers of 6.
#[derive(Clone, Copy)]
struct Frame {
    video: usize,
    number: usize,
}

impl Frame {
    fn label(self) -> &'static str {
        match self.number {
            100..140 => "Polyp",
            300..306 | 450..456 => "Ulcer",
            _ => "Normal",
        }
    }

    fn is_lesion(self) -> bool {
        self.label() != "Normal"
    }

    fn is_polyp(self) -> bool {
        self.label() == "Polyp"
    }

    fn is_ulcer(self) -> bool {
        self.label() == "Ulcer"
    }

    /// Every tenth frame from 160 on. Two of those 44 lie in an ulcer.
    fn is_noise(self) -> bool {
        self.number > 150 && self.number.is_multiple_of(10)
    }

    fn score(self, alerts: bool) -> String {
        format!("0.{}{}", if alerts { 8 } else { 1 }, (self.video + self.number) % 10)
    }
}

/// A CSV text with a row for each frame that has `cells`.
fn table(columns: &str, cells: impl Fn(Frame) -> Option<String>) -> String {
    let frames = (0..VIDEOS).flat_map(|video| (0..FRAMES).map(move |number| Frame { video, number }));
    let rows =
        frames.filter_map(|frame| Some(format!("v{},{},{}\n", frame.video, frame.number, cells(frame)?)));
    format!("video_id,frame_number,{columns}\n{}", rows.collect::<String>())
}

fn labels(label: impl Fn(Frame) -> Option<&'static str>) -> String {
    table("label", |frame| label(frame).map(str::to_owned))
}

fn scores(alerts: impl Fn(Frame) -> Option<bool>) -> String {
    table("p_lesion", |frame| Some(frame.score(alerts(frame)?)))
}

fn scores_with_labels(alerts: impl Fn(Frame) -> Option<bool>) -> String {
    table("p_lesion,label", |frame| Some(format!("{},{}", frame.score(alerts(frame)?), frame.label())))
}

/// A folder with `labels.csv`, a faultless model's `good.csv`, and `polyps_only.csv`.
fn study() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("labels.csv", labels(|frame| Some(frame.label())));
    scratch.write("good.csv", scores(|frame| Some(frame.is_lesion())));
    scratch.write("polyps_only.csv", scores(|frame| Some(frame.is_polyp())));
    scratch
}

/// The JSON of a command, whose verdict, `passed` and exit status must all say `expected`.
#[track_caller]
fn judged(scratch: &Scratch, line: &str, expected: &str) -> Value {
    let finished = scratch.run(&words(&format!("{line} --format json")));
    assert_ne!(finished.code, Some(2), "{line}: {}", finished.stderr);
    let result = finished.json();
    assert_eq!(
        result["verdict"], expected,
        "{line}: {} {}\n{}",
        result["gates"], result["checks"], finished.stderr
    );
    let (passed, code) = match expected {
        "none" => (Value::Null, 0),
        "pass" => (true.into(), 0),
        _ => (false.into(), 1),
    };
    assert_eq!((&result["passed"], finished.code), (&passed, Some(code)), "{line}");
    result
}

fn open_checks(result: &Value) -> Vec<&Value> {
    let checks = result["checks"].as_array().unwrap().iter();
    checks.filter(|check| check["level"] == "block" && check["accepted"] == false).collect()
}

fn open_codes(result: &Value) -> Vec<&str> {
    let mut codes: Vec<_> = open_checks(result).iter().map(|check| check["code"].as_str().unwrap()).collect();
    codes.sort_unstable();
    codes.dedup();
    codes
}

/// How many lesions were found, of how many.
fn found(result: &Value) -> [u64; 2] {
    ["lesions_found", "lesions"].map(|name| result["metrics"][name].as_u64().unwrap())
}
