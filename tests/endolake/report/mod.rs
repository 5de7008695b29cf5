//! The HTML report: what it embeds, and how it behaves in a browser.

use serde_json::Value;

use crate::support::{Scratch, assert_contains, finish, project_file, python, real_data};

const HOSTILE: &str = "</script><script>alert(1)</script>{{script}}";

/// The JSON from which a report draws itself.
pub fn embedded_data(page: &str) -> Value {
    let (_, data) = page.split_once(r#"<script type="application/json" id="data">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// Opens a report in headless Chromium, and returns what `browse.py` saw.
pub fn browse(scratch: &Scratch, report: &str) -> Value {
    let script = project_file("tests/endolake/report/browse.py");
    let seen = finish(python().arg(script).arg(scratch.path(report))).expect_code(0).json();
    assert_eq!(seen["problems"], Value::Array(Vec::new()));
    seen
}

/// Two videos with names that mean something to a browser and to a spreadsheet. The long one has a single alert.
fn awkward_report(long_video: usize) -> Scratch {
    let scratch = Scratch::new();
    let mut rows = "video_id,frame,label,p_lesion\n".to_owned();
    for frame in 0..40 {
        rows += &format!("{HOSTILE},{},<b>Polyp,0.{}\n", 1000 + 300 * frame, 1 + frame % 2 * 8);
    }
    for frame in 0..long_video {
        rows += &format!("=1+1,{frame},Normal,0.{}\n", if frame == long_video / 3 { 9 } else { 1 });
    }
    scratch.write("predictions.csv", rows);
    scratch
        .run(&["eval", "predictions.csv", "--gate", "tji_mean<=5", "--report", "out/report.html"])
        .expect_code(1);
    scratch
}

#[test]
fn names_cannot_leave_the_embedded_data() {
    let scratch = awkward_report(40);
    let page = scratch.read("out/report.html");
    assert_eq!((page.matches("<script").count(), page.matches("</script").count()), (2, 2));
    let data = embedded_data(&page);
    assert_eq!(data["evaluation"]["timelines"][0]["video_id"], HOSTILE);
    assert_eq!(data["gates"][0]["passed"], false);
    assert!(!scratch.path(".endolake").exists());
}

#[test]
#[ignore = "needs Chromium"]
fn names_stay_text_and_one_alert_among_many_frames_is_drawn() {
    let seen = browse(&awkward_report(30_000), "out/report.html");
    assert_contains(seen["text"].as_str().unwrap(), &[HOSTILE, "=1+1", "<b>Polyp", "Fails 1 of 1 gate"]);
    assert_eq!(seen["after_click"]["video"], HOSTILE);
    assert_eq!(seen["after_click"]["frames"], serde_json::json!([1000, 1000 + 300 * 39]));
    assert_eq!(seen["strips_with_false_alerts"], serde_json::json!(["=1+1"]));
}

#[test]
#[ignore = "needs real data and Chromium"]
fn the_real_report_leads_to_its_worst_segment() {
    let scratch = Scratch::new();
    let file = |name: &str| real_data(&format!("capsule-vision-2024/{name}.xlsx"));
    let [train, validation] =
        ["train", "val"].map(|part| file(&format!("predictions/eAI_predicted_{part}_dataset")));
    let [train_truth, validation_truth] = ["truth/training_data", "truth/validation_data"].map(file);
    scratch.ok(&[
        "eval",
        &train,
        &validation,
        "--labels",
        &train_truth,
        "--labels",
        &validation_truth,
        "--name",
        "eAI",
    ]);
    scratch.ok(&["report", "eAI"]);

    // The worst jitter is on the 68 frames from 17818.
    let seen = browse(&scratch, "report.html");
    assert_eq!(seen["after_click"]["video"], "64440803f87b4843");
    let range = |state: &str| [0, 1].map(|end| seen[state]["frames"][end].as_i64().unwrap());
    assert!(range("after_click")[0] <= 17818 && range("after_click")[1] >= 17885, "{}", seen["after_click"]);
    assert!(seen["after_click"]["shown"].as_i64() < Some(2 * 68));
    assert!(seen["after_zoom"]["shown"].as_i64() < seen["after_click"]["shown"].as_i64());
    assert_contains(
        seen["text"].as_str().unwrap(),
        &["0.9941", "Confusion matrix", "A steady lesion", "Alert rules"],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn a_comparison_has_a_report_too() {
    let scratch = awkward_report(40);
    scratch.ok(&["eval", "predictions.csv", "--name", "flickering"]);
    scratch.ok(&["eval", "predictions.csv", "--name", "smoothed", "--window", "2", "--threshold", "0.4"]);
    scratch.ok(&[
        "compare",
        "flickering",
        "smoothed",
        "--gate",
        "delta.tji_mean<=0",
        "--report",
        "compared.html",
    ]);
    let seen = browse(&scratch, "compared.html");
    let expected =
        ["smoothed against flickering", "Passes its gate", "not like for like", "Segments that got better"];
    assert_contains(seen["text"].as_str().unwrap(), &expected);
}
