use serde_json::json;

use super::{Scores, table, true_label, validation_and_test};
use crate::support::{Scratch, assert_close, assert_contains, column, words};

/// A frame for each truth, with its score in tenths.
fn video(name: &str, truths: &str, tenths: &str) -> String {
    let frames = truths.chars().zip(tenths.chars()).enumerate();
    let rows = frames.map(|(frame, (truth, score))| format!("{name},{frame},{truth},0.{score}\n"));
    "video,frame,label,score\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn each_goal_is_fitted_on_one_file_and_used_on_another_unless_a_flag_says_otherwise() {
    let scratch = Scratch::new();
    let settings =
        |flags: &str| scratch.json(&words(&format!("eval b.csv --fit f {flags}")))["settings"].take();
    scratch.write("a.csv", video("a", "11010100", "98765432"));
    scratch.write("b.csv", video("b", "0110", "1991"));
    for (goal, threshold) in [("youden", 0.8), ("f1", 0.4), ("sensitivity>=0.75", 0.6)] {
        scratch.ok(&words(&format!("fit a.csv --name f --threshold {goal}")));
        assert_eq!(settings("")["threshold"], threshold);
    }
    assert_eq!(settings("--threshold 0.3")["threshold"], 0.3);

    // A lone alert outscores the lesion. A live rule waits for a second frame, and a median needs no wait.
    scratch.write("a.csv", video("a", "00000000001111110000000", "00900000006666660000000"));
    scratch.ok(&words("fit a.csv --name f --rule lesion_sensitivity>=1"));
    assert_eq!([&settings("")["min_run"], &settings("")["median"]], [&json!(2), &json!(null)]);
    scratch.ok(&words("fit a.csv --name f --rule lesion_sensitivity>=1 --look-ahead"));
    let stored = scratch.sql("SELECT model, threshold, min_run, min_event FROM fits");
    assert_eq!(stored, json!([{"model": "f", "threshold": 0.6, "min_run": 1, "min_event": 4}]));
    assert_eq!(
        [&settings("")["min_event"], &settings("--min-event 1")["min_event"]],
        [&json!(4), &json!(null)]
    );
}

#[test]
fn each_finding_gets_its_threshold() {
    let scratch = Scratch::new();
    let rows = "video,frame,label,polyp,ulcer\nV,0,polyp,0.7,0.1\nV,1,ulcer,0.6,0.3\nV,2,stomach,0.1,0.2\n";
    scratch.write("a.csv", rows.replace('V', "a"));
    scratch.write("b.csv", rows.replace('V', "b"));
    scratch.ok(&words("fit a.csv --name f --multi-label --lesion polyp --lesion ulcer"));
    let result = scratch.json(&words("eval b.csv --fit f"));
    assert_eq!(result["settings"]["thresholds"], json!({"polyp": 0.7, "ulcer": 0.3}));
    assert_eq!([&result["metrics"]["macro_recall"], &result["metrics"]["macro_specificity"]], [1.0, 1.0]);
}

#[test]
fn a_temperature_brings_each_kind_of_score_to_its_frequency() {
    // Odds of 9 to 1 come true 3 times in 4, and 3 is the square root of 9.
    let sides = [["0.9", "0.1", "2.1972245773362196"], ["0.1", "0.9", "-2.1972245773362196"]];
    for (header, cells, flags) in [
        ("score", &[0][..], ""),
        ("logit", &[2], ""),
        ("Polyp,Normal", &[0, 1], ""),
        ("Polyp,Normal", &[0, 1], "--multi-label"),
    ] {
        let scratch = Scratch::new();
        for name in ["a", "b"] {
            let row = |frame: usize| {
                let label = if (frame < 4) != frame.is_multiple_of(4) { "Polyp" } else { "Normal" };
                let scores: Vec<_> = cells.iter().map(|&cell| sides[frame / 4][cell]).collect();
                format!("{name},{frame},{label},{}\n", scores.join(","))
            };
            scratch.write(
                &format!("{name}.csv"),
                format!("video,frame,label,{header}\n{}", String::from_iter((0..8).map(row))),
            );
        }
        let fit = scratch.json(&words(&format!("fit a.csv --name f --temperature {flags}")));
        assert_close(&fit[0]["temperature"], 2.0, 1e-3);
        assert_eq!(scratch.json(&words("eval b.csv --fit f --name e"))["metrics"]["recall"], 0.75);
        let scores =
            column(&scratch.sql("SELECT DISTINCT p_lesion FROM evaluated_frames ORDER BY 1"), "p_lesion");
        assert_close(&scores[0], 0.25, 1e-3);
        assert_close(&scores[1], 0.75, 1e-3);
    }
}

#[test]
fn judging_what_was_fitted_on_is_refused() {
    let scratch = validation_and_test(Scores::One);
    scratch.ok(&words("fit validation.csv --name f"));
    let validation = scratch.read("validation.csv");
    scratch.write("one.csv", validation.lines().take(2).collect::<Vec<_>>().join("\n"));
    assert_contains(
        &scratch.error(&words("eval test.csv one.csv --fit f")),
        &["1 video", "`s1v0`", "cannot be judged"],
    );
    scratch.write("renamed.csv", validation.replace("s1v", "other"));
    assert_contains(
        &scratch.ok(&words("eval renamed.csv --fit f")).stderr,
        &["leakage: `other0` has the very scores"],
    );

    let without_keys = |text: &str| {
        String::from_iter(text.lines().map(|line| line.splitn(3, ',').last().unwrap().to_owned() + "\n"))
    };
    scratch.write("rows.csv", without_keys(&validation));
    scratch.write("other-rows.csv", without_keys(&scratch.read("test.csv")));
    scratch.ok(&words("fit rows.csv --name rows"));
    scratch.ok(&words("eval other-rows.csv --fit rows --bootstrap 0"));
    for line in ["eval rows.csv --fit rows", "eval rows.csv --fit f", "eval validation.csv --fit rows"] {
        assert_contains(&scratch.error(&words(line)), &["these very scores"]);
    }
    scratch.write("hard.csv", table(Scores::Hard, 2, true_label));
    assert_contains(&scratch.error(&words("eval hard.csv --fit f")), &["are hard labels"]);

    scratch.write("stills.csv", "path,patient,label,score\na.png,p,0,0.1\nb.png,q,1,0.9\n");
    scratch.ok(&words("fit stills.csv --name g"));
    assert_contains(&scratch.error(&words("eval stills.csv --fit g")), &["2 stills"]);
    scratch.write("others.csv", "path,patient,label,score\nc.png,p,0,0.1\nd.png,r,1,0.9\n");
    assert_contains(&scratch.ok(&words("eval others.csv --fit g")).stderr, &["leakage", "1 patient"]);
}

#[test]
fn what_cannot_be_fitted_on_a_file_is_refused_with_its_cause() {
    let scratch = validation_and_test(Scores::Hard);
    scratch.write("scores.csv", table(Scores::Softmax, 1, true_label));
    scratch.write("unlabelled.csv", table(Scores::One, 1, |_| ""));
    for (line, expected) in [
        ("fit scores.csv", "--name"),
        ("fit scores.csv --name f --detector knn", "need features"),
        ("fit scores.csv --name f --size 32", "for weights"),
        ("fit scores.csv --name f --look-ahead", "for a `rule`"),
        ("fit scores.csv --name f --lesion none", "no threshold to fit"),
        ("fit unlabelled.csv --name f", "no frame has a label"),
        ("fit validation.csv --name f", "hard labels"),
        ("eval scores.csv --median 4", "odd count"),
    ] {
        assert_contains(&scratch.error(&words(line)), &[expected]);
    }
    assert!(!scratch.path(".endolake").exists());
    assert_contains(&scratch.error(&words("fit validation.csv --name f --temperature")), &["needs scores"]);
    scratch.ok(&words("fit validation.csv --name steady --smooth"));
    assert_contains(&scratch.error(&words("eval test.csv --fit stedy")), &["`steady`"]);
}
