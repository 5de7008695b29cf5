//! `endolake inspect`, and the line that every result opens with.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

#[test]
fn a_reading_is_shown_and_its_flags_give_the_same_result() {
    let line = |frame, p: f64, _| format!("clip,{frame},{:.1},{p},Oslo", 1.0 - p);
    let scratch = folder(&[("p.csv", &table("Video ID,frame,prob_Normal,prob_Polyp,the site", line))]);
    let opening = "Read p.csv (video=Video ID, frame, class=prob_Normal+prob_Polyp; left over: the site) \
                   and labels.csv (video=video_id, frame, label).";
    for command in ["inspect", "eval"] {
        let screen = scratch.ok(&[command, "p.csv", "--labels", "labels.csv"]).stdout;
        assert_eq!(screen.lines().next(), Some(opening));
    }
    let screen = scratch.ok(&words("inspect p.csv --labels labels.csv")).stdout;
    assert_contains(
        &screen,
        &["6 frames, 6 with a label: 1 video, 1 lesion", "--attribute 'the site'", "0.9000"],
    );
    let shown = scratch.json(&words("inspect p.csv --labels labels.csv"));
    assert_eq!(
        shown["classes"][1],
        json!({"class": "Polyp", "role": "lesion", "labelled_frames": 2, "has_scores": true})
    );
    let flags = shown["flags"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap());
    let outright =
        scratch.json(&words("eval p.csv --labels labels.csv").into_iter().chain(flags).collect_vec());
    assert_eq!(counts(&outright), USUAL);
    assert!(!outright["reading"].as_str().unwrap().contains("left over"));
    assert!(!scratch.path(".endolake").exists());

    let opening = "Read labels.csv (video=video_id, frame, label).\n";
    assert!(scratch.ok(&words("ingest labels.csv --name d")).stdout.starts_with(opening));
    scratch.ok(&words("eval scores.csv --labels labels.csv --report r.html"));
    assert_contains(&scratch.read("r.html"), &["score=p_lesion"]);
}

#[test]
fn labels_alone_and_files_that_would_be_refused_are_shown_too() {
    let own =
        table("label,score,truth", |_, p, is_polyp| format!("{},{p},{}", class(p > 0.5), class(is_polyp)));
    let scratch = folder(&[("own.csv", &own), ("other.csv", &LABELS.replace("clip", "v7"))]);
    let labels = scratch.json(&words("inspect labels.csv"));
    assert_eq!((&labels["counts"]["lesions"], &labels["rows"][0]["p_lesion"]), (&json!(1), &Value::Null));
    let doubted = scratch.json(&words("inspect own.csv"));
    assert_eq!((open_checks(&doubted), &doubted["flags"]), (vec!["columns"], &json!([])));
    let screen = scratch.ok(&words("inspect scores.csv --labels other.csv")).stdout;
    assert_contains(&screen, &["p_lesion  score", "no label matches"]);
}
