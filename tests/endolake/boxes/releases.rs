//! A detector in `fit`, `compare` and pipelines.

use super::videos::{HEADER, RIGHT, WRONG, detections_of, truth_of};
use super::*;
use crate::support::{assert_contains, column};

const VIDEOS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// `good.csv` has a box on every lesion frame, `loose.csv` one with an IoU of 1/3, and `corner.csv` one elsewhere.
fn three_detectors() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("truth.csv", truth_of(&VIDEOS));
    for (name, sides) in [("good", RIGHT), ("loose", "64,32,128,96"), ("corner", WRONG)] {
        let rows = VIDEOS.iter().cartesian_product((10..=14).chain(25..=27));
        scratch.write(
            &format!("{name}.csv"),
            HEADER.to_owned() + &rows.map(|(video, frame)| format!("{video},{frame},{sides},0.9\n")).join(""),
        );
    }
    scratch
}

fn difference<'a>(comparison: &'a Value, metric: &str) -> [&'a Value; 2] {
    let row = comparison["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == metric).unwrap();
    [&row["baseline"], &row["candidate"]]
}

#[test]
fn boxes_that_move_into_a_corner_fail_the_comparison() {
    let scratch = three_detectors();
    for name in ["good", "corner"] {
        eval(&scratch, &format!("{name}.csv --labels truth.csv --name {name}"));
    }
    let run = scratch
        .run(&words("compare good corner --gate delta.box_ap>=-0.1 --format json"))
        .expect_code(1)
        .json();
    assert_eq!(run["verdict"], "fail");
    assert_eq!([difference(&run, "box_ap"), difference(&run, "lesion_sensitivity")], [[1.0, 0.0]; 2]);
}

#[test]
fn all_sides_are_judged_at_one_overlap_and_by_the_same_boxes() {
    let scratch = three_detectors();
    eval(&scratch, "loose.csv --labels truth.csv --name loose");
    eval(&scratch, "good.csv --labels truth.csv --min-iou 0.5 --name strict");
    assert_eq!(difference(&scratch.json(&words("compare loose strict")), "recall"), [0.0, 1.0]);
    assert_eq!(
        column(&scratch.json(&words("compare loose strict --rank-by recall"))["entries"], "value"),
        [1.0, 0.0]
    );

    scratch.write("moved.csv", truth_of(&VIDEOS).replace(RIGHT, WRONG));
    eval(&scratch, "corner.csv --labels moved.csv --name moved");
    assert_eq!(open_checks(&scratch.json(&words("compare loose moved"))), ["unlike"]);
    assert_eq!(
        difference(&scratch.json(&words("compare loose moved --labels-of baseline")), "recall"),
        [1.0, 0.0]
    );
}

#[test]
fn a_classifier_does_not_pass_against_a_detector_by_having_no_boxes() {
    let scratch = three_detectors();
    let rows = VIDEOS
        .iter()
        .cartesian_product(0..40)
        .map(|(video, frame)| format!("{video},{frame},0.{}\n", if frame == 10 { 9 } else { 1 }));
    scratch.write("scores.csv", format!("video,frame,score\n{}", rows.into_iter().join("")));
    eval(&scratch, "scores.csv --labels truth.csv --name classifier");
    eval(&scratch, "corner.csv --labels truth.csv --name corner");
    let run =
        scratch.run(&words("compare corner classifier --gate delta.recall>=0 --format json")).expect_code(1);
    assert_eq!(open_checks(&run.json()), ["unlike"]);
}

/// The polyp that is found has 0.7, and the surer boxes lie elsewhere.
fn with_validation() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("truth.csv", truth_of(&VIDEOS[..3]));
    scratch.write("validation_truth.csv", truth_of(&VIDEOS[3..]));
    for (name, videos) in [("found.csv", &VIDEOS[..3]), ("validation.csv", &VIDEOS[3..])] {
        scratch.write(name, HEADER.to_owned() + &videos.iter().map(|video| detections_of(video)).join(""));
    }
    scratch
}

#[test]
fn a_threshold_is_fitted_on_the_boxes_that_lie_right() {
    let scratch = with_validation();
    let fit = "fit validation.csv --labels validation_truth.csv --name f";
    scratch.ok(&words(&format!("{fit} --threshold sensitivity>=0.25 --min-iou 0.5")));
    let result = eval(&scratch, "found.csv --labels truth.csv --fit f");
    assert_eq!((counts(&result, ["tp"]), &result["settings"]["min_iou"]), ([6], &0.5.into()));
    assert_contains(
        &scratch.error(&words(&format!("{fit} --threshold sensitivity>=0.5"))),
        &["no box in the right place"],
    );
    for step in ["--temperature", "--smooth"] {
        assert_contains(&scratch.error(&words(&format!("{fit} {step}"))), &["not a probability"]);
    }
    scratch.write("scores.csv", "video,frame,score\na,0,0.1\n");
    assert_contains(
        &scratch.error(&words("eval scores.csv --labels truth.csv --fit f")),
        &["made for a detector's boxes"],
    );
}

#[test]
fn a_pipeline_fits_a_rule_and_gates_a_detector() {
    let scratch = with_validation();
    scratch.write(
        "p.toml",
        r#"version = 1
        [evaluations.nightly]
        predictions = "found.csv"
        labels = "truth.csv"
        frame_size = [256, 128]
        min_iou = 0.5
        fit = { predictions = "validation.csv", labels = "validation_truth.csv", rule = "lesion_sensitivity>=0.5", look_ahead = true }
        gates = ["box_ap_50>=0.5"]
        report = "report.html""#,
    );
    let run = scratch.run(&words("run p.toml --format json")).expect_code(1).json();
    // 21 wrong boxes come before the 6 right ones, which reach a recall of 6 / 24.
    assert_close(&run["evaluations"]["nightly"]["metrics"]["box_ap_50"], 26.0 / 101.0 * 6.0 / 27.0, 1e-12);
    assert_eq!(run["verdict"], "fail");
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM lesions WHERE first_frame = 25 AND found")[0]["n"], 0);
}
