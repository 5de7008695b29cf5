//! Segments, events and groups, against hand calculations.

use serde_json::json;

use super::{HEADER, assert_metrics, assert_undefined, eval, video, words};
use crate::support::{Scratch, assert_contains};

fn example() -> String {
    HEADER.to_owned() + &video("v", "11111 00000", "01101 01101")
}

#[test]
fn the_documented_example_gives_its_figures() {
    let scratch = Scratch::new();
    let expected = [
        ("tji_mean", 750.0),
        ("tdp_mean", 0.4),
        ("fdl_mean", 1.0),
        ("fp_per_1000_mean", 600.0),
        ("fpd_mean", 1.5),
        ("vrbi_mean", 900.0),
        ("false_alarms", 2.0),
        ("false_alarms_min_2", 1.0),
        ("false_alarms_per_hour", 2.0 * 3600.0 / 5.0),
    ];
    assert_metrics(&eval(&scratch, &example(), "--min-segment 5 --capture-rate 2"), &expected, 1e-9);
    let by_frames = eval(&scratch, &example(), "--min-segment 5 --tji-denominator frames");
    assert_metrics(&by_frames, &[("tji_mean", 600.0)], 1e-9);
}

#[test]
fn the_screen_has_each_section_and_places_the_worst_segments() {
    let scratch = Scratch::new();
    scratch.write("p.csv", example() + &video("w", "11111", "00000"));
    let screen = scratch.ok(&words("eval p.csv --min-segment 5")).stdout;
    let squeezed = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    let parts = [
        "15 frames: 2 videos, 0 stills",
        "tp 3, fp 3, tn 2, fn 7",
        "Stability: 2 lesion segments of 5 frames or more, 1 missed",
        "Burden: 1 normal segment",
        "Calibration",
        "tji 750.0 v 0-4",
        "vrbi 900.0 v 5-9",
        "missed w 0-4",
    ];
    assert_contains(&squeezed, &parts);
    assert!(screen.lines().count() <= 55 && screen.lines().all(|line| line.len() <= 100), "{screen}");
}

#[test]
fn short_segments_leave_the_summaries_undefined_and_name_both_settings() {
    let result = eval(&Scratch::new(), &example(), "");
    assert_undefined(&result, "tji_mean", "min_segment 30, max_gap auto");
    assert_metrics(&result, &[("lesion_segments", 0.0), ("lesion_sensitivity", 1.0)], 0.0);
}

#[test]
fn a_frame_without_a_label_cuts_the_segment_but_not_the_alert() {
    let scratch = Scratch::new();
    let csv = HEADER.to_owned() + &video("v", "11-11", "11111");
    let result = eval(&scratch, &csv, "--min-segment 1 --min-run 3 --capture-rate 2 --name run");
    assert_metrics(
        &result,
        &[("frames", 4.0), ("lesion_segments", 2.0), ("missed_segments", 1.0), ("tp", 2.0)],
        0.0,
    );
    assert_eq!(result["counts"]["unlabelled"], 1);
    assert_eq!(
        scratch.sql(
            "SELECT first_frame, last_frame, lesion_frames, peak_p_lesion, end_seconds FROM alert_events"
        ),
        json!([{"first_frame": 2, "last_frame": 4, "lesion_frames": 2, "peak_p_lesion": 0.9, "end_seconds": 2.0}])
    );
}

#[test]
fn a_segment_goes_whole_to_its_most_frequent_class_and_value() {
    let csv = "video_id,frame_number,label,score,light\n\
               v,0,Ulcer,0.9,dim\nv,1,Ulcer,0.1,bright\nv,2,Polyp,0.9,dim\nv,3,Polyp,0.9,dim\nv,4,Normal,0.1,\n";
    let result = eval(&Scratch::new(), csv, "--min-segment 1 --by class --by light");
    let groups = result["groups"].as_array().unwrap().iter().map(|group| {
        let metric = |name: &str| &group["metrics"][name];
        json!([
            group["group_value"],
            metric("frames"),
            metric("videos"),
            metric("lesion_segments"),
            metric("tdp_mean")
        ])
    });
    let expected = [
        json!(["Normal", 1, 1, 0, null]),
        json!(["Polyp", 3, 1, 1, 0.5]),
        json!(["Ulcer", 3, 1, 0, null]),
        json!([null, 1, 1, 0, null]),
        json!(["bright", 1, 1, 0, null]),
        json!(["dim", 3, 1, 1, 0.5]),
    ];
    assert_eq!(groups.collect::<Vec<_>>(), expected);
}

#[test]
fn abstention_overrides_the_rule_and_leaves_the_raw_metrics_alone() {
    let scratch = Scratch::new();
    let csv = "video_id,frame_number,label,score,is_ood\nv,0,1,0.9,true\nv,1,0,0.2,true\nv,2,0,0.1,false\n";
    let raw = [("auroc", 1.0), ("uwds", 1.0)];
    let suppressed = eval(&scratch, csv, "--abstain suppress");
    assert_metrics(&suppressed, &[[("tp", 0.0), ("lesion_sensitivity", 0.0)], raw].concat(), 0.0);
    let reviewed = eval(&scratch, csv, "--abstain review");
    assert_metrics(&reviewed, &[[("tp", 1.0), ("false_alarms", 1.0)], raw].concat(), 0.0);
}

#[test]
fn a_video_name_stays_text_in_csv_and_markdown() {
    let scratch = Scratch::new();
    scratch.write("p.csv", HEADER.to_owned() + &video("=1+1", "10", "00") + &video("<script>|", "10", "00"));
    let printed =
        |format: &str| scratch.ok(&words(&format!("eval p.csv --by video --format {format}"))).stdout;
    assert_contains(&printed("csv"), &["\nvideo_id,'=1+1,frames,"]);
    assert_contains(&printed("markdown"), &[r"| \<script\>\| |"]);
}
