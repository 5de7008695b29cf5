//! Splits by video, by patient, by frame and as given.

use std::fmt::Write;

use serde_json::json;

use super::files::{rows, write_images};
use crate::support::{Scratch, assert_contains, words};

/// Synthetic videos of normal frames. Every fourth has ulcers too, and the first alone has polyps.
fn release(videos: usize) -> String {
    let mut table = "video,frame,label\n".to_owned();
    for video in 0..videos {
        for frame in 0..10 + video * 17 % 30 {
            let label = match (video, frame) {
                (0, 5..) => "Polyp",
                (_, ..5) if video % 4 == 1 => "Ulcer",
                _ => "Normal",
            };
            writeln!(table, "v{video},{frame},{label}").unwrap();
        }
    }
    table
}

#[test]
fn videos_stay_whole_and_classes_are_shared_out() {
    let scratch = Scratch::new();
    scratch.write("t.csv", release(40));
    for seed in 0..4 {
        let summary = scratch.json(&words(&format!("ingest t.csv --name s{seed} --split-seed {seed}")));
        for (split, share) in [("train", 0.7), ("validation", 0.1), ("test", 0.2)] {
            let actual = summary["splits"][split].as_f64().unwrap() / summary["frames"].as_f64().unwrap();
            assert!((actual - share).abs() < 0.1, "{summary}");
        }
    }
    let splits_of = |what| format!("SELECT count(DISTINCT split) AS n FROM frames GROUP BY dataset, {what}");
    assert_eq!(rows(&scratch, &format!("SELECT max(n) FROM ({})", splits_of("video_id"))), ["1"]);
    let by_class = "SELECT labels[1], split, count(DISTINCT dataset) FROM frames WHERE labels[1] != 'Normal' GROUP BY 1, 2 ORDER BY 1, 2";
    assert_eq!(
        rows(&scratch, by_class),
        ["Polyp train 4", "Ulcer test 4", "Ulcer train 4", "Ulcer validation 4"]
    );
}

#[test]
fn a_new_video_moves_few_others() {
    let scratch = Scratch::new();
    for videos in 30..=40 {
        scratch.write("t.csv", release(videos));
        scratch.ok(&words(&format!("ingest t.csv --name {videos}")));
    }
    let moved = "WITH v AS (SELECT DISTINCT CAST(dataset AS INT) AS size, video_id, split FROM frames) \
        SELECT count(*) FROM v a JOIN v b ON a.video_id = b.video_id AND a.size + 1 = b.size WHERE a.split != b.split";
    // Drawing afresh would move 46% of the 345 videos that these ten releases carry over.
    let moved: usize = rows(&scratch, moved)[0].parse().unwrap();
    assert!(moved < 345 / 10, "{moved} moves in ten releases");
}

#[test]
fn a_patients_videos_stay_together() {
    let scratch = Scratch::new();
    scratch.write("t.csv", release(30));
    let patients: String = (0..30).map(|video| format!("v{video},p{}\n", video % 10)).collect();
    scratch.write("p.csv", format!("video,patient\n{patients}"));
    for (by, code) in [("", 0), (" --split-by patient", 0), (" --split-by video", 1)] {
        let summary = scratch.json(&words(&format!("ingest t.csv p.csv --name d{by}")));
        assert_eq!(summary["splits"].as_object().unwrap().len(), 3);
        scratch.run(&words("audit d")).expect_code(code);
    }
}

#[test]
fn a_split_by_frame_takes_whole_counts_of_each_class() {
    let scratch = Scratch::new();
    let label = |frame| ["A", "B", "C"][usize::from(frame >= 55) + usize::from(frame >= 59)];
    let table: String = (0..60).map(|frame| format!("v,{frame},{}\n", label(frame))).collect();
    scratch.write("t.csv", format!("video,frame,label\n{table}"));
    scratch.ok(&words("ingest t.csv --name d --split-by frame"));
    assert_eq!(
        rows(&scratch, "SELECT labels[1], split, count(*) FROM frames GROUP BY 1, 2 ORDER BY 1, 2"),
        ["A test 11", "A train 39", "A validation 5", "B train 3", "B validation 1", "C train 1"]
    );
}

#[test]
fn given_splits_can_be_renamed_held_out_of_or_replaced() {
    let scratch = Scratch::new();
    let names: Vec<String> =
        (0..12).map(|n| format!("d/{}/Normal/{n}.png", if n < 10 { "train" } else { "valid" })).collect();
    write_images(&scratch, &names.iter().map(String::as_str).collect::<Vec<_>>());
    let splits =
        |options: &str| scratch.json(&words(&format!("ingest {options} --name d")))["splits"].clone();
    assert_eq!(splits("d"), json!({"train": 10, "validation": 2}));
    assert_eq!(splits("d/train d/valid"), json!({"train": 10, "validation": 2}));
    assert_eq!(
        splits("d --split-rename valid=test --split-validation 0.3"),
        json!({"train": 7, "validation": 3, "test": 2})
    );
    assert_eq!(splits("d --split-all test"), json!({"test": 12}));
    assert_contains(&scratch.error(&words("ingest d --name d --split-validation 0.3")), &["given already"]);

    scratch.write("a.csv", "filename,label\nv_1.jpg,Normal\nv_2.jpg,Normal");
    scratch.write("Val.csv", "filename,label\nw_1.jpg,Polyp");
    scratch.write("folds.csv", "path,fold\nx.jpg,0\ny.jpg,1");
    assert_eq!(splits("train=a.csv Val.csv"), json!({"train": 2, "validation": 1}));
    assert_eq!(splits("folds.csv --split-rename 0=train"), json!({"train": 1, "1": 1}));
    assert_contains(
        &scratch.error(&words("ingest train=a.csv test=a.csv --name d")),
        &["`v_1` in `test` and `train`"],
    );
}
