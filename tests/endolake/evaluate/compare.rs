//! Paired differences and gates.

use serde_json::{Value, json};

use super::{HEADER, eval, video, words};
use crate::support::{Scratch, assert_close, assert_contains};

/// Six videos of a lesion and a normal stretch, with alerts by video.
fn store(scratch: &Scratch, options: &str, alerts: impl Fn(usize) -> &'static str) {
    let videos: String =
        (0..6).map(|index| video(&format!("v{index}"), "1111 0000", alerts(index))).collect();
    eval(scratch, &(HEADER.to_owned() + &videos), &format!("--min-segment 4 {options}"));
}

pub fn difference<'a>(comparison: &'a Value, metric: &str) -> &'a Value {
    comparison["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == metric).unwrap()
}

#[track_caller]
pub fn assert_no_difference(comparison: &Value) {
    let metrics = comparison["metrics"].as_array().unwrap();
    for row in metrics {
        assert_eq!(row["baseline"], row["candidate"]);
        assert!((row["delta"] == 0.0 || row["delta"].is_null()) && row["change"].is_null(), "{row}");
    }
    // Means and tails have the bootstrap alone, which is paired. Shares and counts allow for what was not seen.
    assert!(metrics.iter().filter(|row| row["low"] == 0.0 && row["high"] == 0.0).count() > 12);
    assert!(difference(comparison, "recall")["low"].as_f64().unwrap() < 0.0);
    assert_eq!(comparison["unlike"], json!([]));
    assert_eq!(comparison["worse_segments"]["jitter"]["count"], 0);
}

#[test]
fn differences_are_paired_and_gates_judge_them() {
    let scratch = Scratch::new();
    // The videos differ widely, but each loses exactly one lesion frame in four.
    store(&scratch, "--name old", |video| ["1111 0000", "1100 0110", "1000 0000"][video % 3]);
    store(&scratch, "--name new", |video| ["1011 0000", "1000 0100", "0000 0000"][video % 3]);
    assert_no_difference(&scratch.json(&words("compare old old")));

    let comparison = scratch.json(&words("compare old new --bootstrap 20000"));
    let recall = difference(&comparison, "recall");
    assert_close(&recall["delta"], -0.25, 1e-12);
    // So no draw varies but by the added patient, who has one frame where the others have four. That patient's part of
    // the weight is Beta(1, 6), and Student's t for six patients asks for a tail of 0.00508.
    let weight = 1.0 - 0.00508_f64.powf(1.0 / 6.0);
    let unseen = weight / (4.0 - 3.0 * weight);
    assert_close(&recall["low"], -0.25 - 0.75 * unseen, 0.02);
    assert_close(&recall["high"], -0.25 + 1.25 * unseen, 0.02);
    assert_eq!(recall["change"], Value::Null);
    let counts =
        |side: &str| ["found", "jitter", "burden"].map(|kind| comparison[side][kind]["count"].clone());
    assert_eq!(json!([counts("worse_segments"), counts("better_segments")]), json!([[2, 2, 0], [0, 0, 2]]));

    let gates = [
        ("delta.recall.low>=-0.6", true),
        ("delta.recall.low>=-0.25", false),
        ("delta.recall>-0.25", false),
        ("delta.recall>=-0.25", true),
        ("recall>=0.33", true),
        ("recall.low>=0.33", false),
        ("missed_segments<2", false),
        ("missed_segments<=2", true),
        ("multiclass_auroc>=0.1", false),
        ("delta.multiclass_auroc>=-0.9", false),
        ("tji_worst.high<=999", false),
    ];
    let options = gates.map(|(gate, _)| format!("--gate {gate}")).join(" ");
    let judged =
        scratch.run(&words(&format!("compare old new {options} --format json"))).expect_code(1).json();
    let verdicts =
        judged["gates"].as_array().unwrap().iter().map(|gate| json!([gate["gate"], gate["passed"]]));
    assert_eq!(verdicts.collect::<Value>(), json!(gates));

    let markdown =
        scratch.ok(&words("compare old new --gate delta.fp<0 --format markdown --report r.html")).stdout;
    assert_contains(&scratch.read("r.html"), &["fp went from 4 to 2"]);
    assert_contains(
        &markdown,
        &["### PASS: 1 of 1 gate passed", "fp went from 4 to 2", "| --- | --: |", "now missed"],
    );
}

#[test]
fn differences_in_frames_and_labels_are_stated_and_one_in_the_alert_rule_is_not() {
    let scratch = Scratch::new();
    let shared = |truths| HEADER.to_owned() + &video("b", truths, "1010");
    eval(&scratch, &(shared("1100") + &video("a", "111", "000")), "--name old");
    eval(&scratch, &(shared("1-01") + &video("c", "1", "1")), "--name new --threshold 0.7");
    assert_contains(
        &scratch.ok(&words("compare old new")).stdout,
        &["on 3 shared frames", "the labels differ on 2 frames"],
    );
    let comparison = scratch.run(&words("compare old new --gate tp>=2 --format json")).expect_code(1).json();
    let statements = ["3 frames that only the baseline has", "1 frame that only the candidate has"];
    assert_contains(&comparison["warnings"].to_string(), &statements);
    assert!(!comparison["warnings"].to_string().contains("threshold"));
    assert_eq!(comparison["verdict"], "undecided");
    assert_close(&difference(&comparison, "recall")["delta"], -0.5, 1e-12);

    eval(&scratch, &(HEADER.to_owned() + &video("z", "10", "10")), "--name other");
    assert_contains(&scratch.error(&words("compare old other")), &["share no labelled frame", "a_0", "z_0"]);
}

#[test]
fn eval_applies_gates_and_refuses_those_that_it_cannot_read() {
    let scratch = Scratch::new();
    scratch.write("p.csv", HEADER.to_owned() + &video("v", "1100", "1000"));
    let gated = |gate: &str| scratch.run(&["eval", "p.csv", "--gate", gate]);
    gated("recall >= 0.5").expect_code(0);
    assert_contains(&gated("tji_mean<=100").expect_code(1).stdout, &["UNDECIDED", "tji_mean is undefined"]);
    let refusals = [
        ("aurco>=0.9", "`auroc`"),
        ("auroc", "in quotes"),
        ("auroc>=high", "number"),
        ("auroc>=NaN", "number"),
        ("auroc.lower>=0.9", "`.low`"),
        ("delta.auroc>=0", "needs a baseline"),
    ];
    for (gate, expected) in refusals {
        assert_contains(&gated(gate).expect_code(2).stderr, &[expected]);
    }
}
