//! Boxes over time: what is judged, what a reader is shown, and what is stored.

use serde_json::json;

use super::*;
use crate::evaluate::large::assert_alike;
use crate::support::{assert_contains, column, project_file};

pub const RIGHT: &str = "32,32,96,96";
pub const WRONG: &str = "200,0,256,40";
pub const HEADER: &str = "video,frame,x1,y1,x2,y2,confidence\n";

/// Each video has 40 frames, with polyps at 10 to 14 and at 25 to 27.
pub fn truth_of(videos: &[&str]) -> String {
    let row = |(video, frame): (&&str, usize)| match frame {
        10..=14 | 25..=27 => format!("{video},{frame},polyp,{RIGHT}\n"),
        _ => format!("{video},{frame},normal,,,,\n"),
    };
    format!("video,frame,label,x1,y1,x2,y2\n{}", videos.iter().cartesian_product(0..40).map(row).join(""))
}

/// The first polyp is found and then lost to a box elsewhere. The second has only such boxes, and frame 35 a false one.
pub fn detections_of(video: &str) -> String {
    let right = [10, 11].map(|frame| (frame, RIGHT, 0.7));
    let wrong = [11, 12, 13, 25, 26, 27, 35].map(|frame| (frame, WRONG, 0.9));
    right
        .iter()
        .chain(&wrong)
        .map(|(frame, sides, confidence)| format!("{video},{frame},{sides},{confidence}\n"))
        .join("")
}

fn one_video() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("truth.csv", truth_of(&["v"]));
    scratch.write("found.csv", HEADER.to_owned() + &detections_of("v"));
    scratch
}

#[test]
fn a_box_elsewhere_finds_nothing_and_is_still_read() {
    let scratch = one_video();
    let result = eval(&scratch, "found.csv --labels truth.csv --context 0 --name d");
    let names = ["frames", "lesions", "lesions_found", "tp", "misplaced_frames", "false_events"];
    assert_eq!(counts(&result, names), [40, 2, 1, 2, 5, 1]);
    assert_close(&result["metrics"]["review_fraction"], 8.0 / 40.0, 1e-12);
    assert_close(&result["metrics"]["box_precision"], 2.0 / 9.0, 1e-12);
    assert_contains(
        scratch.sql("SELECT why_undefined FROM metrics WHERE metric = 'ece' AND group_by IS NULL")[0]["why_undefined"].as_str().unwrap(),
        &["not a probability"],
    );
    let runs = |table: &str| {
        column(
            &scratch
                .sql(&format!("SELECT [first_frame, last_frame] AS run FROM {table} ORDER BY first_frame")),
            "run",
        )
    };
    assert_eq!(runs("alert_events"), [json!([10, 13]), json!([25, 27]), json!([35, 35])]);
    assert_eq!(runs("misplaced_alerts"), [json!([12, 13]), json!([25, 27])]);
    assert_eq!(
        scratch
            .sql("SELECT side, confidence, matched_box, iou FROM boxes WHERE frame_number = 11 ORDER BY box"),
        json!([
            {"side": "true", "confidence": null, "matched_box": 1, "iou": 1.0},
            {"side": "predicted", "confidence": 0.7, "matched_box": 0, "iou": 1.0},
            {"side": "predicted", "confidence": 0.9, "matched_box": null, "iou": 0.0},
        ])
    );
    let of_file =
        scratch.json(&["sql", "-f", &project_file("sql/alert_events.sql"), "--param", "evaluation=d"]);
    assert_eq!(column(&of_file, "first_frame"), [10, 25, 35]);
}

#[test]
fn a_video_with_no_row_may_never_have_been_run() {
    let scratch = one_video();
    scratch.write("truth.csv", truth_of(&["v", "w"]));
    assert_eq!(open_checks(&eval(&scratch, "found.csv --labels truth.csv")), ["unscored-videos"]);
    let silent = eval(&scratch, "found.csv --labels truth.csv --unscored missed");
    assert_eq!(
        (counts(&silent, ["frames", "lesions", "lesions_found"]), open_checks(&silent)),
        ([80, 4, 1], vec![])
    );
    assert_close(&silent["metrics"]["box_recall"], 2.0 / 16.0, 1e-12);
}

#[test]
fn a_detector_that_saw_every_other_frame_gets_no_credit_for_the_rest() {
    let scratch = Scratch::new();
    scratch.write("truth.csv", truth_of(&["v", "w"]));
    let rows = ["v", "w"]
        .iter()
        .cartesian_product((0..40).step_by(2))
        .map(|(video, frame)| format!("{video},{frame},{RIGHT},0.9\n"));
    scratch.write("found.csv", HEADER.to_owned() + &rows.collect::<String>());
    assert_eq!(open_checks(&eval(&scratch, "found.csv --labels truth.csv")), ["unscored-frames"]);
}

#[test]
fn a_lesion_with_no_true_box_found_anywhere_and_keeps_the_gates_from_passing() {
    let scratch = one_video();
    let unbox = |truth: String, frame| {
        truth.replace(&format!("v,{frame},polyp,{RIGHT}"), &format!("v,{frame},polyp,,,,"))
    };
    scratch.write("truth.csv", (25..=27).fold(truth_of(&["v"]), unbox));
    let gated = "eval found.csv --labels truth.csv --gate lesion_sensitivity>=1 --format json";
    let result = scratch.run(&words(gated)).expect_code(1).json();
    assert_eq!(
        (counts(&result, ["lesions_found", "unboxed_lesions"]), open_checks(&result)),
        ([2, 1], vec!["unboxed-lesions"])
    );
    scratch.ok(&words(&format!("{gated} --accept unboxed-lesions")));
}

#[test]
fn so_does_one_that_is_found_only_where_it_has_none() {
    let scratch = one_video();
    scratch.write("truth.csv", truth_of(&["v"]).replace(&format!("v,26,polyp,{RIGHT}"), "v,26,polyp,,,,"));
    assert_eq!(open_checks(&eval(&scratch, "found.csv --labels truth.csv")), ["unboxed-lesions"]);
    scratch.write("truth.csv", truth_of(&["v"]).replace(&format!("v,12,polyp,{RIGHT}"), "v,12,polyp,,,,"));
    assert_eq!(open_checks(&eval(&scratch, "found.csv --labels truth.csv")), [""; 0]);
}

#[test]
fn no_rule_carries_a_wrong_box_into_a_lesion_or_hides_its_false_alerts() {
    let scratch = one_video();
    scratch.write(
        "found.csv",
        HEADER.to_owned() + &(0..40).map(|frame| format!("v,{frame},{WRONG},0.9\n")).join(""),
    );
    for (rule, false_frames) in [
        ("--window 3", 32),
        ("--median 7", 32),
        ("--close-gaps 5", 32),
        ("--min-event 20", 32),
        ("--min-run 12", 22),
    ] {
        let result = eval(&scratch, &format!("found.csv --labels truth.csv {rule} --name d"));
        assert_eq!(counts(&result, ["lesions_found", "tp", "fp"]), [0, 0, false_frames], "{rule}");
        let swept = scratch.sql("SELECT max(recall) AS recall, count(*) > 100 AS is_whole FROM sweep");
        assert_eq!(swept, json!([{"recall": 0.0, "is_whole": true}]));
    }
}

#[test]
fn a_rule_bridges_a_dropout_between_boxes_that_lie_right() {
    let scratch = one_video();
    scratch.write(
        "found.csv",
        HEADER.to_owned() + &[10, 11, 13, 14].map(|frame| format!("v,{frame},{RIGHT},0.9\n")).join(""),
    );
    assert_eq!(counts(&eval(&scratch, "found.csv --labels truth.csv --close-gaps 1"), ["tp", "fp"]), [5, 0]);
}

#[test]
fn thresholds_by_class_keep_the_place() {
    let scratch = one_video();
    let rows = format!("v,10,ulcer,{WRONG},0.9\nv,10,polyp,{RIGHT},0.4\nv,25,ulcer,{RIGHT},0.6\n");
    scratch.write("found.csv", format!("video,frame,class,x1,y1,x2,y2,confidence\n{rows}"));
    for (threshold, expected) in
        [("ulcer=0.5", [1, 1]), ("polyp=0.3", [2, 0]), ("ulcer=0.2", [1, 1]), ("ulcer=0.7", [0, 1])]
    {
        let result = eval(&scratch, &format!("found.csv --labels truth.csv --threshold {threshold}"));
        assert_eq!(counts(&result, ["tp", "misplaced_frames"]), expected, "{threshold}");
    }
}

#[test]
fn by_finding_the_class_must_be_right_too() {
    let scratch = one_video();
    scratch.write(
        "found.csv",
        format!("video,frame,class,x1,y1,x2,y2,confidence\nv,10,polyp,{RIGHT},0.9\nv,25,ulcer,{RIGHT},0.9\n"),
    );
    let result = eval(&scratch, "found.csv --labels truth.csv --name d");
    assert_eq!(counts(&result, ["lesions_found"]), [2]);
    let found = scratch.sql("SELECT found FROM lesions WHERE finding = 'polyp' ORDER BY first_frame");
    assert_eq!(column(&found, "found"), [true, false]);
}

#[test]
fn a_few_videos_at_a_time_give_what_all_give_at_once() {
    let mut scratches = [Scratch::new(), Scratch::new()];
    scratches[1].set_variable("ENDOLAKE_PART_FRAMES", "50");
    let videos = ["a", "b", "c", "d", "e", "f", "g", "silent"];
    let [whole, parted] = scratches.map(|scratch| {
        let rows = videos[..7].iter().zip(1..8).map(|(video, n)| detections_of(video).replace("0.7", &format!("0.9{n}")));
        scratch.write("found.csv", HEADER.to_owned() + &rows.rev().join(""));
        scratch.write("truth.csv", truth_of(&videos));
        scratch.ok(&words("eval found.csv --labels truth.csv --unscored missed --by video_id --name d"));
        scratch.ok(&words("eval found.csv --labels truth.csv --unscored missed --threshold 0.91 --name e"));
        json!([
            scratch.sql("SELECT metric, value, low, high FROM metrics WHERE evaluation = 'd' ORDER BY group_by, group_value, metric"),
            scratch.sql("SELECT * FROM boxes WHERE evaluation = 'd' ORDER BY frame_key, box"),
            scratch.json(&words("compare d e"))["metrics"],
        ])
    });
    assert_alike(&parted, &whole);
    let has_interval = |row: &Value| {
        row["metric"] == "box_ap" && row["low"].as_f64() < row["value"].as_f64() && row["low"].is_f64()
    };
    assert!(whole[0].as_array().unwrap().iter().any(has_interval));
}
