//! `eval` and `compare`: metrics, alert rules, intervals and gates.

mod compare;
mod findings;
mod frames;
mod headline;
mod intervals;
pub mod large;
mod leaderboard;
mod plain_loop;
mod real;
mod segments;
mod whole_videos;
mod wrong_figures;

pub use self::large::{assert_alike, synthetic_rows, write_parquet};
pub use self::whole_videos::{FINDINGS as GALAR_FINDINGS, galar};
use serde_json::Value;

use crate::support::{Scratch, assert_close, words};

const HEADER: &str = "video_id,frame_number,label,p_lesion\n";

/// CSV rows of a video from frame 0: a truth (`0`, `1`, or `-` for none) and an alert for each frame.
fn video(name: &str, truths: &str, alerts: &str) -> String {
    let frames = truths.chars().zip(alerts.chars()).filter(|(truth, _)| *truth != ' ');
    let row = |(frame, (truth, alert)): (usize, (char, char))| {
        let label = truth.to_string().replace('-', "");
        format!("{name},{frame},{label},{}\n", if alert == '1' { 0.9 } else { 0.1 })
    };
    frames.enumerate().map(row).collect()
}

/// The JSON of `eval` on a CSV text.
#[track_caller]
fn eval(scratch: &Scratch, csv: &str, options: &str) -> Value {
    scratch.write("predictions.csv", csv);
    scratch.json(&words(&format!("eval predictions.csv {options}")))
}

/// The group with this value, among those of `--by`.
#[track_caller]
fn group<'a>(result: &'a Value, value: &str) -> &'a Value {
    result["groups"].as_array().unwrap().iter().find(|group| group["group_value"] == value).unwrap()
}

#[track_caller]
fn assert_metrics(result: &Value, expected: &[(&str, f64)], tolerance: f64) {
    for (name, value) in expected {
        println!("{name}");
        assert_close(&result["metrics"][name], *value, tolerance);
    }
}

#[track_caller]
fn assert_undefined(result: &Value, name: &str, why: &str) {
    assert_eq!(result["metrics"].get(name), Some(&Value::Null), "{name}");
    let reason = result["undefined"][name].as_str().unwrap_or_default();
    assert!(reason.contains(why), "{name}: {reason:?}");
}
