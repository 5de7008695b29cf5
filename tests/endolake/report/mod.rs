//! The HTML report: what it embeds, and how it behaves in a browser.

mod paper;
mod pictures;
mod rules;
pub mod view;

use serde_json::Value;

use crate::support::{Scratch, assert_contains, finish, project_file, python, real_data, words};

const HOSTILE: &str = "</script><script>alert(1)</script>{{script}}";

/// The JSON from which a report draws itself.
pub fn embedded_data(page: &str) -> Value {
    let (_, data) = page.split_once(r#"<script type="application/json" id="data">"#).unwrap();
    serde_json::from_str(data.split_once("</script>").unwrap().0).unwrap()
}

/// What a function of `browse.py` saw in a report, which is a file or an address.
pub fn browse_with(scratch: &Scratch, function: &str, report: &str) -> Value {
    let report = if report.starts_with("http") { report.into() } else { scratch.path(report) };
    finish(python().arg(project_file("tests/endolake/report/browse.py")).arg(function).arg(report))
        .expect_code(0)
        .json()
}

pub fn browse(scratch: &Scratch, report: &str) -> Value {
    browse_with(scratch, "overview", report)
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
    assert_contains(
        seen["text"].as_str().unwrap(),
        &[HOSTILE, "=1+1", "<b>Polyp", "FAIL: 1 of 1 gate failed"],
    );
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
        &["0.9941", "Confusion matrix", "Flickering lesions", "Alert rules"],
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
        "--accept",
        "unknown-coverage",
        "--gate",
        "delta.tji_mean<=0",
        "--report",
        "compared.html",
    ]);
    let seen = browse(&scratch, "compared.html");
    let expected = [
        "Candidate smoothed against baseline flickering",
        "PASS: 1 of 1 gate passed",
        "Segments that got better: 1",
        "Baseline's threshold 0.5",
        "Candidate's threshold 0.4",
        "Baseline: score 0.10, no alert",
        "Candidate: score 0.10, no alert",
    ];
    assert_contains(seen["text"].as_str().unwrap(), &expected);

    scratch.ok(&["compare", "flickering", "smoothed", "--rank-by", "recall", "--report", "ranked.html"]);
    // Of 40 lesion frames, the mean of two leaves out the first, and the plain rule every other one.
    let expected = ["Leaderboard", "1. smoothed", "0.9750", "2. flickering", "0.5000", "+0.4750", "1 of 1"];
    assert_contains(browse(&scratch, "ranked.html")["text"].as_str().unwrap(), &expected);
}

#[test]
#[ignore = "needs real data and Chromium"]
fn galars_first_screen_says_that_ulcers_are_missed_and_hematin_floods() {
    let scratch = Scratch::new();
    scratch.ok(&crate::evaluate::galar("--report report.html"));
    let expected = [
        "ulcer (0 of 79 lesions)",
        "Most false events: hematin, with 1,096 a video",
        "643 of 1,083",
        "77 labelled videos with no score",
    ];
    assert_contains(browse(&scratch, "report.html")["first_screen"].as_str().unwrap(), &expected);
}

#[test]
#[ignore = "needs Chromium"]
fn one_miss_among_many_shows_and_a_class_counts_its_own_frames() {
    let scratch = Scratch::new();
    let row = |frame: usize| match frame % 3 {
        0 => format!("v,{frame},Polyp,north,0.{}\n", if frame == 0 { 1 } else { 9 }),
        _ => format!("v,{frame},Normal,north,0.1\n"),
    };
    scratch
        .write("p.csv", format!("video,frame,label,site,score\n{}", (0..7500).map(row).collect::<String>()));
    scratch.ok(&["eval", "p.csv", "--by", "site", "--report", "report.html"]);
    let seen = browse(&scratch, "report.html");
    assert_contains(seen["first_screen"].as_str().unwrap(), &["2,499 of 2,500"]);
    assert_contains(
        seen["text"].as_str().unwrap(),
        &["north\t2,499 of 2,500", "Polyp\t2,500\t0.9996", "Normal\t5,000\t–", "FROC"],
    );
}

#[test]
#[ignore = "needs Chromium"]
fn unlike_sides_a_lone_finding_and_no_lesions_are_drawn_as_they_are() {
    let scratch = Scratch::new();
    let write = |frames: usize| {
        let row = |frame| {
            if frame < 30 {
                format!("a,{frame},colon,0.9,0.1\n")
            } else {
                format!("a,{frame},ulcer,0.9,0.2\n")
            }
        };
        scratch.write(
            "p.csv",
            format!("video,frame,label,colon,ulcer\n{}", (0..frames).map(row).collect::<String>()),
        );
    };
    for (name, frames) in [("short", 31), ("long", 40)] {
        write(frames);
        scratch.ok(&words(&format!(
            "eval p.csv --multi-label --lesion ulcer --threshold ulcer=0.3 --name {name}"
        )));
    }
    scratch.ok(&words("compare short long --report report.html"));
    let expected = [
        "Baseline: not scored",
        "Candidate's threshold 0.3",
        "the two share 31 labelled frames",
        "On shared frames, baseline",
    ];
    assert_contains(browse(&scratch, "report.html")["text"].as_str().unwrap(), &expected);

    scratch.ok(&words("eval p.csv --multi-label --lesion none --report report.html"));
    let seen = browse(&scratch, "report.html");
    let text = seen["text"].as_str().unwrap();
    assert!(
        text.contains("Says: colon")
            && !text.to_lowercase().contains("any lesion")
            && !text.contains("Lesions found"),
        "{text}"
    );
}
