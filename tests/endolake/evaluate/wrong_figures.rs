//! Models and files that once got a pass, or a wrong figure.

use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::compare::difference;
use super::{HEADER, assert_metrics, assert_undefined, eval, group, video, words};
use crate::support::{Scratch, assert_close, assert_contains, column, project_file};

fn is_lesion(frame: usize) -> bool {
    (40..80).contains(&frame)
}

fn seven(score: impl FnMut(usize, usize) -> Option<f64>) -> String {
    videos(7, score)
}

/// Each has one polyp. A frame with no score is left out.
fn videos(count: usize, mut score: impl FnMut(usize, usize) -> Option<f64>) -> String {
    let frames = (0..count).flat_map(|video| (0..130).map(move |frame| (video, frame)));
    let rows = frames.filter_map(|(video, frame)| {
        let label = if is_lesion(frame) { "Polyp" } else { "Normal" };
        Some(format!("v{video},{frame},{label},{}\n", score(video, frame)?))
    });
    HEADER.to_owned() + &rows.collect::<String>()
}

fn faultless(_video: usize, frame: usize) -> Option<f64> {
    Some(if is_lesion(frame) { 0.9 } else { 0.1 })
}

fn with_false_alarms(video: usize, frame: usize) -> Option<f64> {
    if frame % 20 == 5 { Some(0.9) } else { faultless(video, frame) }
}

fn with_one_lesion(video: usize, frame: usize) -> Option<f64> {
    faultless(video, frame).filter(|_| video == 6 || !is_lesion(frame))
}

/// The same rows without one column.
fn without_column(csv: &str, dropped: usize) -> String {
    let line = |line: &str| {
        let cells = line.split(',').enumerate().filter(|(index, _)| *index != dropped);
        cells.map(|(_, cell)| cell).collect::<Vec<_>>().join(",") + "\n"
    };
    csv.lines().map(line).collect()
}

/// Stores predictions against all the labels of their videos.
fn store(scratch: &Scratch, name: &str, csv: &str, options: &str) -> Value {
    let count = csv.lines().skip(1).map(|row| row.split(',').next()).unique().count().max(7);
    scratch.write("labels.csv", without_column(&videos(count, faultless), 3));
    eval(scratch, &without_column(csv, 2), &format!("--labels labels.csv --name {name} {options}"))
}

/// What one gate says, and whether it passes.
fn judge(scratch: &Scratch, command: &str, gate: &str) -> (bool, String) {
    let finished = scratch.run(&[&words(command)[..], &["--format", "json", "--gate", gate]].concat());
    let all = finished.json();
    let result = &all["gates"][0];
    let has_open_check = column(&all["checks"], "level").contains(&json!("block"));
    assert_eq!(finished.code, Some(i32::from(result["passed"] == false || has_open_check)));
    (result["passed"] == true, result["why"].as_str().unwrap().to_owned())
}

#[track_caller]
fn assert_fails(scratch: &Scratch, command: &str, gate: &str, reasons: &[&str]) {
    let (passed, why) = judge(scratch, command, gate);
    assert!(!passed, "{gate}: {why}");
    assert_contains(&why, reasons);
}

#[test]
fn seven_lesions_out_of_seven_do_not_show_a_sensitivity_of_99_percent() {
    let scratch = Scratch::new();
    let result = store(&scratch, "old", &seven(faultless), "--bootstrap 20000");
    assert_close(&result["intervals"]["patient_sensitivity"][0], 0.025_f64.powf(1.0 / 7.0), 1e-9);
    // The added patient's part of the weight is Beta(1, 7), and Student's t for seven patients asks for a tail of 0.0072.
    let unseen = 1.0 - 0.0072_f64.powf(1.0 / 7.0);
    assert_close(&result["intervals"]["lesion_sensitivity"][0], 1.0 - unseen, 0.02);
    assert_close(&result["intervals"]["false_events_per_video"][1], unseen, 0.02);
    assert_close(
        &result["intervals"]["false_events"][1],
        7.0 * result["intervals"]["false_events_per_video"][1].as_f64().unwrap(),
        1e-5,
    );
    // 0.025^(1/n) reaches 0.99 at n = 368.
    let reasons = ["is 0.5904", "1.0000, would pass", "about 370 more patients"];
    assert_fails(
        &scratch,
        "eval predictions.csv --labels labels.csv",
        "patient_sensitivity.low>=0.99",
        &reasons,
    );

    store(&scratch, "new", &seven(|video, frame| Some(faultless(video, frame)?.min(0.6))), "");
    assert_fails(
        &scratch,
        "compare old new",
        "delta.patient_sensitivity.low>=-0.001",
        &["-0.4096", "would pass"],
    );
    for gate in ["delta.lesion_sensitivity.low>=-0.4", "delta.false_events_per_video.high<=0.4"] {
        assert_fails(&scratch, "compare old new", gate, &["would pass"]);
    }
}

#[test]
fn the_false_alarms_of_a_model_that_always_alerts_are_not_better() {
    let scratch = Scratch::new();
    store(&scratch, "few", &seven(with_false_alarms), "");
    store(&scratch, "always", &seven(|_, _| Some(0.99)), "");
    let comparison = scratch.json(&words("compare few always"));
    assert_eq!(difference(&comparison, "specificity")["change"], "worse");
    for metric in ["false_alarms", "false_alarms_per_video", "false_events_per_video"] {
        let difference = difference(&comparison, metric);
        assert!(difference["high"].as_f64().unwrap() < 0.0 && difference["change"].is_null(), "{difference}");
    }
    assert_fails(
        &scratch,
        "compare few always",
        "delta.false_alarms_per_video<=1",
        &["100% of the normal frames alert"],
    );
    assert_contains(
        &scratch.error(&words("compare few always --rank-by false_events")),
        &["`always` alerts on most"],
    );
    assert_fails(&scratch, "compare few always", "false_events<=0", &["100% of the normal frames alert"]);
}

#[test]
fn lesions_that_a_file_leaves_out_are_counted() {
    let scratch = Scratch::new();
    store(&scratch, "whole", &seven(faultless), "");
    let apart = store(&scratch, "dropped", &seven(with_one_lesion), "--unscored apart");
    let expected = [("lesion_sensitivity", 1.0), ("unscored_lesions", 6.0), ("unscored_frames", 240.0)];
    assert_metrics(&apart, &expected, 0.0);
    let screen = scratch.ok(&words("eval predictions.csv --labels labels.csv --unscored apart")).stdout;
    assert_contains(&screen, &["1 of 1 lesion found", "Left out: 6 lesions with no score"]);
    let missed = store(&scratch, "missed", &seven(with_one_lesion), "");
    assert_metrics(
        &missed,
        &[("lesions", 7.0), ("lesion_sensitivity", 1.0 / 7.0), ("sensitivity_at_1", 1.0 / 7.0)],
        1e-12,
    );
    let stored = "SELECT (SELECT count(*) FROM lesions WHERE evaluation = 'missed' AND n_frames = 0) AS lesions, \
                  (SELECT lesion_sensitivity FROM sweep WHERE evaluation = 'missed' AND is_current) AS sweep";
    assert_eq!(scratch.sql(stored), json!([{"lesions": 6, "sweep": 1.0 / 7.0}]));

    // Whole videos too, and with the labels in the same file.
    eval(&scratch, &seven(|video, frame| faultless(video, frame).filter(|_| video > 1)), "--name fewer");
    for (name, lacking) in [("dropped", "6 whole lesions"), ("fewer", "2 whole lesions")] {
        let line = format!("compare whole {name} --gate delta.specificity>=0 --format json");
        let comparison = scratch.run(&words(&line)).expect_code(1).json();
        assert_eq!(comparison["verdict"], "undecided");
        assert_contains(&comparison["unlike"].to_string(), &["no score for", lacking]);
    }
    assert!(judge(&scratch, "compare dropped whole", "delta.specificity>=0").0);
}

/// The gates of each `gates = [...]` in a file, commented out or not, and of each command with `--gate`.
fn gate_sets(text: &str) -> Vec<Vec<String>> {
    let quoted =
        |text: &str, quote| text.split(quote).skip(1).step_by(2).map(str::to_owned).collect::<Vec<_>>();
    let lists = text.split("gates = [").skip(1).map(|rest| {
        let end = ["\"]", "\n]"].iter().filter_map(|end| rest.find(end)).min().unwrap();
        quoted(&rest[..=end], '"')
    });
    let text = text.replace("\\\n", "");
    let commands = text.lines().filter(|line| line.starts_with("endolake ") && line.contains("--gate '"));
    let sets = lists.chain(commands.map(|line| quoted(line, '\'')));
    // Drift is judged without labels.
    let sets = sets.filter(|gates| !gates.iter().all(|gate| gate.starts_with("drift.")));
    // A predictions file has no pixels to corrupt, so the gates on clean frames must do it alone.
    sets.map(|gates| gates.into_iter().filter(|gate| !gate.contains("stress=")).collect()).collect()
}

#[test]
fn every_shipped_set_of_gates_rejects_four_bad_models() {
    let scratch = Scratch::new();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    store(&scratch, "baseline", &videos(40, with_false_alarms), "");
    store(&scratch, "good", &videos(40, faultless), "");
    let bad = [
        ("always", videos(40, |video, frame| Some(0.9 + faultless(video, frame)? / 10.0))),
        ("never", videos(40, |video, frame| Some(faultless(video, frame)? / 10.0))),
        ("random", videos(40, |_, _| Some(random.random()))),
        ("seldom", videos(40, |_, _| Some(random.random::<f64>() * 0.54))),
        ("dropped", videos(40, with_one_lesion)),
    ];
    bad.iter().for_each(|(name, csv)| _ = store(&scratch, name, csv, ""));

    let folders = ["pipelines", "docs"].map(|folder| std::fs::read_dir(project_file(folder)).unwrap());
    let files = folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .chain([project_file("README.md").into()]);
    let mut sets: Vec<_> = files
        .filter_map(|file| std::fs::read_to_string(file).ok())
        .flat_map(|text| gate_sets(&text))
        .collect();
    sets.sort();
    sets.dedup();
    assert!(sets.len() >= 5, "{sets:?}");
    for (name, is_good) in bad.iter().map(|(name, _)| (*name, false)).chain([("good", true)]) {
        for set in &sets {
            let gates = set.iter().flat_map(|gate| ["--gate", gate]);
            let command: Vec<_> = ["compare", "baseline", name].into_iter().chain(gates).collect();
            assert_eq!(scratch.run(&command).code, Some(i32::from(!is_good)), "`{name}` under {set:?}");
        }
    }
}

#[test]
fn a_false_alarm_belongs_to_the_organ_that_it_is_in() {
    let rows = (0..10).map(|frame| {
        let (organ, p) =
            (if frame < 4 { "stomach" } else { "colon" }, if frame == 0 || frame == 2 { 0.9 } else { 0.1 });
        format!("a,{frame},{organ},Normal,{p}\n")
    });
    let rows: String = rows.collect();
    let scratch = Scratch::new();
    let as_column =
        eval(&scratch, &format!("video_id,frame_number,organ,label,p_lesion\n{rows}"), "--by organ");
    let as_labels = format!("{HEADER}{}a,10,Polyp,0.1\n", rows.replace(",Normal", ""));
    for result in [as_column, eval(&scratch, &as_labels, "--lesion Polyp --by context")] {
        assert_metrics(group(&result, "stomach"), &[("false_alarms", 2.0), ("false_events", 2.0)], 0.0);
        assert_metrics(group(&result, "colon"), &[("false_alarms", 0.0), ("false_events", 0.0)], 0.0);
        assert_undefined(group(&result, "stomach"), "edit_score", "no probabilities");
    }
}

#[test]
fn touching_lesions_of_two_classes_are_two_lesions() {
    let scratch = Scratch::new();
    let csv = HEADER.to_owned()
        + "a,0,Normal,0\na,1,Ulcer,0.9\na,2,Ulcer,0.9\na,3,Polyp,0\na,4,Polyp,0\na,5,Normal,0\n";
    let result = eval(&scratch, &csv, "--by class");
    assert_metrics(group(&result, "Ulcer"), &[("lesions", 1.0), ("lesions_found", 1.0)], 0.0);
    assert_metrics(group(&result, "Polyp"), &[("lesions", 1.0), ("lesions_found", 0.0)], 0.0);
    assert_contains(
        &scratch.ok(&words("eval predictions.csv")).stdout,
        &["Lesions: Polyp, Ulcer.", "0 of 1"],
    );
    assert_eq!(eval(&scratch, &csv, "--by finding")["groups"], result["groups"]);
}

#[test]
fn a_lesion_class_that_looks_normal_or_misspelt_is_named() {
    let scratch = Scratch::new();
    let csv = |class: &str| format!("{HEADER}a,0,Normal,0.1\na,1,{class},0.1\na,2,Polyp,0.9\n");
    for (class, options, refusal) in [
        ("Pylorus", "--normal Pylorus", "`Normal` counts as a lesion, but looks normal"),
        ("Nromal", "", "`Nromal` counts as a lesion, but looks like `Normal` misspelt"),
    ] {
        scratch.write("p.csv", csv(class));
        assert_contains(&scratch.error(&words(&format!("eval p.csv {options}"))), &[refusal]);
    }
    let result = eval(&scratch, &csv("Ployp"), "--lesion Polyp");
    assert_eq!(result["roles"]["lesion"], json!(["Polyp"]));
    assert_contains(
        &result["warnings"].to_string(),
        &["`Ployp` counts as no lesion, but looks like `Polyp` misspelt"],
    );
}

#[test]
fn the_mean_of_scores_that_are_at_the_threshold_is_at_the_threshold() {
    let rows: String = (0..40).map(|frame| format!("a,{frame},Polyp,0.7\n")).collect();
    for window in [3, 7, 30] {
        let options = format!("--window {window} --threshold 0.7");
        let result = eval(&Scratch::new(), &format!("{HEADER}{rows}a,40,Normal,0.1\n"), &options);
        assert_metrics(&result, &[("recall", 1.0), ("tji_mean", 0.0)], 0.0);
    }
}

#[test]
fn sigmoids_and_their_logits_are_sent_to_multi_label() {
    let scratch = Scratch::new();
    let table = |off: &str, on: &str| {
        format!(
            "video_id,frame,stomach,erosion,polyp\nc,1,{on},{off},{off}\nc,2,{on},{off},{off}\nc,3,{on},{on},{off}\nc,4,{on},{off},{on}\n"
        )
    };
    scratch.write("truth.csv", table("0", "1"));
    scratch.write("sigmoids.csv", table("0.018", "0.953"));
    scratch.write("logits.csv", table("-4", "3"));
    let command = |options: &str| format!("eval {options} --labels truth.csv --normal stomach");
    assert_contains(&scratch.error(&words(&command("sigmoids.csv"))), &["--multi-label"]);
    assert_contains(&scratch.ok(&words(&command("logits.csv --scores logit"))).stderr, &["--multi-label"]);
    for options in ["sigmoids.csv --multi-label", "logits.csv --scores logit --multi-label"] {
        assert_metrics(
            &scratch.json(&words(&command(options))),
            &[("tp", 2.0), ("tn", 2.0), ("macro_f1", 1.0)],
            0.0,
        );
    }
}

#[test]
fn one_name_can_be_the_score_in_one_file_and_the_label_in_the_other() {
    let scratch = Scratch::new();
    scratch.write("truth.csv", "video_id,frame_number,blood,polyp\na,1,0,0\na,2,1,0\na,3,1,1\na,4,0,1\n");
    let csv = "video_id,frame_number,blood,polyp\na,1,0.1,0.1\na,2,0.9,0.2\na,3,0.8,0.9\na,4,0.1,0.7\n";
    let result = eval(&scratch, csv, "--labels truth.csv --column score=blood --column label=blood");
    assert_metrics(&result, &[("tp", 2.0), ("tn", 2.0)], 0.0);
}

#[test]
fn a_gate_on_groups_holds_in_each_and_one_that_judged_nothing_fails() {
    let scratch = Scratch::new();
    let at = |site: &str, rows: String| rows.replace('\n', &format!(",{site}\n"));
    let north = at("north wing", video("a", "0011", "0011"));
    let csv = |south| at("site", HEADER.to_owned()) + &north + &at("<50", video("b", "0011", south));
    eval(&scratch, &csv("0011"), "--name old");
    eval(&scratch, &csv("0001"), "--name new");
    for command in ["eval predictions.csv", "compare old new"] {
        assert!(judge(&scratch, command, "recall [Site = north wing] >= 1").0);
        assert!(judge(&scratch, command, "recall[site=*]>=0.5").0);
        assert!(judge(&scratch, command, "lesion_sensitivity[finding=*]>=1").0);
        assert_fails(&scratch, command, "recall[site=<50]>=0.8", &["recall is 0.5000"]);
        assert_fails(&scratch, command, "recall[site=*]>=0.8", &["failed in 1 of 2 groups", "in `<50`"]);
        assert_fails(&scratch, command, "recall[site=north]>=0.1", &["judged nothing", "`north wing`"]);
        assert_fails(&scratch, command, "missed_segments<=0", &["judged nothing", "long enough"]);
        assert_fails(&scratch, command, "false_alarms[class=lesion]<=0", &["judged nothing"]);
    }
    assert!(judge(&scratch, "compare old new", "delta.recall[site=north wing]>=0").0);
    assert_fails(
        &scratch,
        "compare old new",
        "delta.recall[site=*]>=0",
        &["in `<50`", "from 1.0000 to 0.5000"],
    );
    assert_contains(&scratch.ok(&words("compare old new --by site")).stdout, &["By site", "north wing"]);
    assert_contains(
        &scratch.ok(&words("compare old new --by site --format csv")).stdout,
        &["site,<50,recall,1.0,0.5,-0.5"],
    );
    for (gate, expected) in [("recall[sight=*]>=1", "`site`"), ("recall[site]>=1", "recall[site=north]")] {
        assert_contains(&scratch.error(&["eval", "predictions.csv", "--gate", gate]), &[expected]);
    }
}

#[test]
fn a_video_with_no_events_is_judged() {
    let scratch = Scratch::new();
    let polyp = r#"[{"start": 0, "end": 9, "label": []}, {"start": 10, "end": 19, "label": ["polyp"]}]"#;
    let file = |a, b| {
        format!(r#"{{"videos": [{{"video_id": "a", "events": {a}}}, {{"video_id": "b", "events": {b}}}]}}"#)
    };
    scratch.write("truth.json", file(polyp, polyp));
    for (events, found) in [(polyp, 1.0), ("[]", 0.0)] {
        let result = eval(&scratch, &file(events, "[]"), "--labels truth.json");
        assert_metrics(&result, &[("frames", 40.0), ("lesions", 2.0), ("lesions_found", found)], 0.0);
    }
}

#[test]
fn ids_of_overlapping_lesions_are_not_guessed_at() {
    let scratch = Scratch::new();
    let mut rows = ["v,5,29,Ulcer,1", "v,0,4,Normal,", "v,10,14,Polyp,2", "v,22,25,Polyp,3"];
    for _ in 0..2 {
        scratch.write(
            "truth.csv",
            format!("video_id,start_frame,end_frame,label,lesion_id\n{}\n", rows.join("\n")),
        );
        let result = eval(
            &scratch,
            "video_id,start_frame,end_frame,label\nv,10,19,Polyp\n",
            "--labels truth.csv --by finding",
        );
        assert_metrics(group(&result, "Polyp"), &[("lesions", 2.0), ("lesions_found", 1.0)], 0.0);
        assert_metrics(group(&result, "Ulcer"), &[("lesions", 1.0)], 0.0);
        assert_contains(&result["warnings"].to_string(), &["`lesion_id` is not used"]);
        rows.reverse();
    }
}

#[test]
fn frames_left_out_of_a_lesion_do_not_make_many_of_it() {
    let scratch = Scratch::new();
    let with_holes = |video, frame| match video {
        0 => faultless(video, frame).filter(|_| !is_lesion(frame) || frame % 3 != 0),
        _ => Some(0.1),
    };
    assert_metrics(
        &store(&scratch, "e", &seven(with_holes), ""),
        &[("lesions", 7.0), ("lesions_found", 1.0)],
        0.0,
    );
    let lesions = scratch.json(&["sql", "-f", &project_file("sql/lesions.sql"), "--param", "evaluation=e"]);
    assert_eq!(column(&lesions, "n_frames"), [27, 40, 40, 40, 40, 40, 40]);
}

#[test]
fn a_class_with_no_scored_frame_keeps_its_lesions() {
    let scratch = Scratch::new();
    scratch.write("truth.csv", "video_id,frame,label\nv,0,Normal\nv,1,Polyp\nv,2,Normal\nv,3,Ulcer\n");
    let csv = "video_id,frame,Normal,Polyp,Ulcer\nv,0,0.8,0.1,0.1\nv,1,0.1,0.8,0.1\nv,2,0.8,0.1,0.1\n";
    assert_metrics(&eval(&scratch, csv, "--labels truth.csv"), &[("macro_unscored_lesions", 0.5)], 0.0);
    let command = "eval predictions.csv --labels truth.csv";
    assert_fails(
        &scratch,
        command,
        "lesion_sensitivity[class=*]>=1",
        &["failed in 1 of 2 groups", "`Ulcer`"],
    );
}

#[test]
fn predicted_classes_of_another_kind_than_the_labels_give_no_class_metrics() {
    let scratch = Scratch::new();
    let result = eval(&scratch, "label,prediction\n0,Normal\n1,Polyp\n1,Ulcer\n", "");
    assert_metrics(&result, &[("accuracy", 1.0)], 0.0);
    assert_undefined(&result, "mcc", "the labels' classes");

    scratch.write("indices.csv", "label,prediction\nNormal,0\nPolyp,2\nUlcer,0\n");
    assert_contains(&scratch.error(&words("eval indices.csv")), &["--synonym 0=CLASS"]);
    let named = scratch.json(&words("eval indices.csv --synonym 0=Normal --synonym 2=Polyp"));
    assert_metrics(&named, &[("multiclass_accuracy", 2.0 / 3.0)], 1e-12);
}
