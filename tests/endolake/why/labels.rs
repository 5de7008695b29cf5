//! Suspect labels in the review queue.

use std::fs;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{SeedableRng, seq};
use rand_chacha::ChaCha8Rng;

use super::trained;
use crate::support::{Scratch, assert_close, column, finish, project_file, python, real_data, words};

const SUSPECTS: &str = "FROM review_queue WHERE reason = 'suspect_label' ORDER BY priority";

/// A character a frame: its label, and its probability in tenths.
fn suspects(labels: &str, tenths: &str, flags: &str) -> Vec<(String, f64)> {
    let scratch = Scratch::new();
    let row = |(frame, (label, tenth)): (usize, (char, char))| format!("v,{frame},{label},0.{tenth}\n");
    let rows: String = labels.chars().zip(tenths.chars()).enumerate().map(row).collect();
    scratch.write("p.csv", "video,frame,label,p_lesion\n".to_owned() + &rows);
    scratch.ok(&words(&format!("eval p.csv --name e {flags}")));
    let found = scratch.sql(&format!(
        "SELECT concat(start_frame, '-', end_frame) AS frames, round(label_doubt, 3) AS doubt {SUSPECTS}"
    ));
    let entry = |row: &serde_json::Value| {
        (row["frames"].as_str().unwrap().to_owned(), row["doubt"].as_f64().unwrap())
    };
    found.as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn the_doubt_adds_the_models_log_odds_to_those_of_the_frames_around() {
    let expect = |entries: &[(&str, f64)]| {
        entries.iter().map(|(frames, doubt)| (frames.to_string(), *doubt)).collect_vec()
    };
    // Frame 6 has ln(4/6) + ln(11/1) against it, and frames 19 and 20 ln(9/1). The edges of the lesion have nothing.
    let (labels, tenths) =
        ("1111110111111 0000000000000".replace(' ', ""), "9999994999999 1111119911111".replace(' ', ""));
    assert_eq!(suspects(&labels, &tenths, ""), expect(&[("19-20", 2.197), ("6-6", 1.992)]));
    // A score that does not alert agrees with a normal label.
    assert_eq!(suspects(&labels[13..], &tenths[13..], "--threshold 0.95"), []);
    assert_eq!(suspects("000000000000", "111188881111", ""), []);
}

#[test]
fn frames_that_were_never_scored_do_not_make_their_labels_suspect() {
    let scratch = Scratch::new();
    let rows = |frames: std::ops::Range<usize>, cell: &dyn Fn(usize) -> String| {
        frames.map(|frame| format!("v,{frame},{}\n", cell(frame))).join("")
    };
    scratch.write(
        "labels.csv",
        "video,frame,label\n".to_owned() + &rows(0..40, &|frame| usize::from(frame >= 20).to_string()),
    );
    scratch.write(
        "p.csv",
        "video,frame,p_lesion\n".to_owned()
            + &rows(0..30, &|frame| if frame >= 20 { "0.9" } else { "0.1" }.to_owned()),
    );
    let found = scratch.json(&words("eval p.csv --labels labels.csv --unscored missed --name e"));
    assert_eq!(found["metrics"]["fn"], 10);
    assert_eq!(scratch.sql(&format!("SELECT * {SUSPECTS}")), serde_json::json!([]));
}

#[test]
fn similar_frames_of_other_videos_vote_on_a_label() {
    let scratch = trained();
    // A whole lesion, which its neighbours in time cannot tell.
    scratch.write("fixes.csv", "video_id,start_frame,end_frame,label\nv6,30,35,Normal\n");
    scratch.ok(&words("ingest images labels.csv --name d --corrections fixes.csv"));
    scratch.ok(&words("infer --dataset d --model m"));
    scratch.ok(&words("eval --dataset d --model m"));
    let found =
        scratch.sql(&format!("SELECT concat_ws(' ', video_id, start_frame, end_frame) AS place {SUSPECTS}"));
    assert_eq!(
        column(&found, "place").iter().map(|place| place.as_str().unwrap()).sorted().collect_vec(),
        ["v6 30 32", "v6 34 35"]
    );

    let by_sql = "WITH f AS (SELECT frame_key, f.video_id, features, labels FROM features f JOIN frames USING (dataset, frame_key)), \
        near AS (SELECT b.labels FROM f a, f b WHERE a.frame_key = 'v4_31' AND b.video_id <> 'v4' ORDER BY cosine_distance(a.features, b.features) LIMIT 10) \
        SELECT count(*) FILTER (WHERE labels = ['Polyp']) / 10.0 AS share FROM near";
    let stored =
        scratch.sql("SELECT similar_lesion_share AS share FROM evaluated_frames WHERE frame_key = 'v4_31'");
    assert_close(&stored[0]["share"], scratch.sql(by_sql)[0]["share"].as_f64().unwrap(), 1e-6);
    assert!(stored[0]["share"].as_f64() < Some(1.0));
}

#[test]
#[ignore = "needs real data, a download and Python"]
fn on_crohnipi_the_queue_starts_with_as_many_flipped_labels_as_cleanlab_does() {
    let scratch = Scratch::new();
    let pipeline = format!(
        "version = 1\n[datasets.d]\nimages = {:?}\nmetadata = \"labels.csv\"\nnormal = [\"N\"]\nsplit = {{ folds = \"Fold\" }}\n\
         [models.m]\ndataset = \"d\"\nweights = \"timm/resnet18.a1_in1k\"\ntrain = {{ layers = \"head\" }}\n\
         [evaluations.e]\nmodel = \"m\"\nbootstrap = 0",
        real_data("crohnipi/imgs")
    );
    scratch.write("pipeline.toml", pipeline);
    let table = fs::read_to_string(real_data("crohnipi/CrohnIPI_description.csv")).unwrap();
    let rows = table.lines().skip(1).map(|line| line.split(',').collect_array::<3>().unwrap()).collect_vec();
    let lesions = rows.iter().map(|row| row[1]).filter(|class| *class != "N").collect_vec();
    for seed in 1..=3 {
        let (mut random, mut rows) = (ChaCha8Rng::seed_from_u64(seed), rows.clone());
        let flipped =
            seq::index::sample(&mut random, rows.len(), (0.03 * rows.len() as f64).round() as usize)
                .into_vec();
        for &row in &flipped {
            rows[row][1] = if rows[row][1] == "N" { lesions.choose(&mut random).unwrap() } else { "N" };
        }
        scratch.write(
            "labels.csv",
            "filename,label,Fold\n".to_owned() + &rows.iter().map(|row| row.join(",")).join("\n"),
        );
        scratch.ok(&["run"]);
        let count_flips = |ranked: &[serde_json::Value]| {
            assert!(ranked.len() >= flipped.len());
            let is_flipped = |key: &&serde_json::Value| {
                flipped.iter().any(|&row| key.as_str().unwrap().ends_with(rows[row][0]))
            };
            ranked[..flipped.len()].iter().filter(is_flipped).count()
        };
        let ours =
            count_flips(&column(&scratch.sql("SELECT path FROM review_queue ORDER BY priority"), "path"));

        let scores = scratch.sql(
            "SELECT frame_key, is_lesion, p_lesion, probabilities, class_index FROM evaluated_frames e \
             JOIN class_metrics c ON e.labels[1] = c.class ORDER BY 1",
        );
        let scores = scratch.write("scores.json", scores.to_string());
        let rankings =
            finish(python().arg(project_file("tests/endolake/why/rank_with_cleanlab.py")).arg(scores))
                .expect_code(0)
                .json();
        let theirs = rankings
            .as_object()
            .unwrap()
            .iter()
            .map(|(way, keys)| (way, count_flips(keys.as_array().unwrap())))
            .collect_vec();
        println!("seed {seed}: of {} flips, the queue has {ours}, and cleanlab {theirs:?}", flipped.len());
        assert!(theirs.len() == 6 && theirs.iter().all(|(_, found)| ours >= *found));
    }
}
