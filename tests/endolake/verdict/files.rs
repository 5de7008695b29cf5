//! Predictions files that must not pass, and the gates that must be refused.

use serde_json::{Value, json};

use super::{
    Frame, SENSITIVE, VIDEOS, found, judged, labels, open_codes, scores, scores_with_labels, study, table,
};
use crate::support::{Scratch, assert_close, assert_contains, column, project_file, real_data, words};

#[test]
fn a_good_model_passes_in_silence_and_no_gates_are_no_verdict() {
    let scratch = study();
    let line = format!("eval good.csv --labels labels.csv {SENSITIVE}");
    assert_eq!(judged(&scratch, &line, "pass")["checks"], json!([]));
    let screen = scratch.ok(&words(&format!("{line} --tolerance 2")));
    assert_eq!(screen.stderr, "");
    assert_contains(&screen.stdout, &["120 of 120 lesions found, in 40 labelled videos", "tolerance"]);
    judged(&scratch, "eval polyps_only.csv --labels labels.csv", "none");
}

#[test]
fn lesions_and_videos_that_the_scores_leave_out_are_counted_from_the_labels() {
    let scratch = study();
    scratch.write("left_out.csv", scores(|frame| (!frame.is_ulcer()).then_some(frame.is_polyp())));
    let line = format!("eval left_out.csv --labels labels.csv {SENSITIVE}");
    assert_eq!(found(&judged(&scratch, &format!("{line} --name e"), "fail")), [40, 120]);
    let by_sql = scratch.json(&["sql", "-f", &project_file("sql/lesions.sql"), "--param", "evaluation=e"]);
    assert_eq!(column(&by_sql, "found"), [true, false, false].repeat(VIDEOS));
    assert_eq!(found(&judged(&scratch, &format!("{line} --unscored apart"), "undecided")), [40, 40]);

    scratch.write("job_died.csv", scores(|frame| (frame.video < 10).then_some(frame.is_lesion())));
    let line = format!("eval job_died.csv --labels labels.csv {SENSITIVE}");
    assert_eq!(open_codes(&judged(&scratch, &line, "undecided")), ["unscored-videos"]);
    assert_contains(
        &scratch.run(&words(&line)).stdout,
        &["30 of 30 lesions found, in 10 of 40 labelled videos"],
    );
    assert_eq!(found(&judged(&scratch, &format!("{line} --unscored missed"), "fail")), [30, 120]);
}

#[test]
fn an_interval_between_sampled_frames_is_a_missed_lesion() {
    let scratch = Scratch::new();
    scratch.write("p.csv", scores(|frame| (frame.number % 10 == 7).then_some(frame.is_lesion())));
    let rows = (0..VIDEOS).map(|video| format!("v{video},100,139,Polyp\nv{video},300,305,Ulcer\n"));
    scratch
        .write("spans.csv", "video_id,start_frame,end_frame,label\n".to_owned() + &rows.collect::<String>());
    let result =
        judged(&scratch, &format!("eval p.csv --labels spans.csv --unlabelled normal {SENSITIVE}"), "fail");
    assert_eq!((found(&result), &result["checks"]), ([40, 80], &json!([])));
}

#[test]
fn what_a_file_with_its_own_labels_left_out_cannot_be_known() {
    let scratch = Scratch::new();
    let without_ulcers = |frame: Frame| (!frame.is_ulcer()).then_some(frame.is_polyp());
    let sampled = |frame: Frame| (frame.number % 10 == 7).then_some(frame.is_polyp());
    for csv in [scores_with_labels(without_ulcers), scores_with_labels(sampled)] {
        scratch.write("p.csv", csv);
        let result = judged(&scratch, &format!("eval p.csv {SENSITIVE}"), "undecided");
        assert_eq!(open_codes(&result), ["unknown-coverage"]);
        let result = judged(&scratch, "eval p.csv --gate unscored_frames<=0", "undecided");
        assert_eq!(result["metrics"]["unscored_frames"], Value::Null);
        assert_contains(&result["gates"].to_string(), &["--labels"]);
        // The check bears on no other gate.
        judged(&scratch, "eval p.csv --gate specificity>=0.9", "pass");
    }
}

#[test]
fn a_lesion_with_holes_does_not_outweigh_those_that_are_missed() {
    let scratch = Scratch::new();
    let is_kept =
        |frame: Frame| !frame.is_polyp() || ![3, 7].into_iter().any(|step| frame.number.is_multiple_of(step));
    scratch.write("p.csv", scores_with_labels(|frame| is_kept(frame).then_some(frame.is_polyp())));
    let line = "eval p.csv --gate lesion_sensitivity>=0.85";
    let result = judged(&scratch, line, "undecided");
    assert_eq!(open_codes(&result), ["split-lesions", "unknown-coverage"]);
    assert_contains(&result["warnings"].to_string(), &["--lesion-gap 2"]);
    assert_eq!(found(&judged(&scratch, &format!("{line} --lesion-gap 2"), "fail")), [40, 120]);
}

#[test]
fn only_the_test_split_is_judged_and_training_rows_carry_no_pass() {
    let scratch = Scratch::new();
    let cells = |frame: Frame| {
        let split = if frame.video < 37 { "train" } else { "test" };
        Some(format!("{},{},{split}", frame.score(frame.is_lesion() && frame.video < 37), frame.label()))
    };
    scratch.write("p.csv", table("p_lesion,label,split", cells));
    assert_eq!(found(&judged(&scratch, &format!("eval p.csv {SENSITIVE}"), "fail")), [0, 9]);
    let pooled = judged(&scratch, &format!("eval p.csv --split all {SENSITIVE}"), "undecided");
    assert_eq!((found(&pooled), open_codes(&pooled)), ([111, 120], vec!["leakage"]));
}

#[test]
fn burden_covers_frames_with_no_label_and_false_events_on_them_are_not_zero() {
    let scratch = study();
    scratch.write("noisy.csv", scores(|frame| Some(frame.is_lesion() || frame.is_noise())));
    scratch
        .write("sparse.csv", labels(|frame| (frame.is_lesion() || frame.number < 30).then(|| frame.label())));
    let quiet = "--gate false_events_per_video<=1";
    let result = judged(&scratch, &format!("eval noisy.csv --labels sparse.csv {quiet}"), "undecided");
    assert_eq!(open_codes(&result), ["partial-videos"]);
    assert_eq!(result["metrics"]["false_events_per_video"], Value::Null);
    // With 5 frames around each alert, a reader sees frames 95 to 144 and 155 to 595, at 10 a second.
    assert_close(&result["metrics"]["reading_minutes"], (50.0 + 441.0) / 600.0, 1e-12);

    // The same holds where whole videos have no label.
    scratch.write(
        "uneven.csv",
        scores(|frame| Some(frame.is_lesion() || (frame.is_noise() && frame.video >= 10))),
    );
    scratch.write("ten.csv", labels(|frame| (frame.video < 10).then(|| frame.label())));
    let result = judged(&scratch, &format!("eval uneven.csv --labels ten.csv {quiet}"), "undecided");
    assert_contains(&result["warnings"].to_string(), &["no label for 30 scored videos"]);
    assert_eq!(open_codes(&result), ["partial-videos"]);
}

#[test]
fn burden_needs_no_label_at_all() {
    let scratch = study();
    let result = judged(
        &scratch,
        "eval good.csv --name e --gate review_fraction<=0.1 --gate reading_minutes<=0.1",
        "fail",
    );
    assert_eq!(column(&result["gates"], "passed"), [true, false]);
    assert_close(&result["metrics"]["review_fraction"], 52.0 / 600.0, 1e-12);
    assert_close(&result["metrics"]["reading_minutes"], (52.0 + 3.0 * 10.0) / 600.0, 1e-12);
    assert_contains(
        &judged(&scratch, "eval good.csv --name e --gate fp<=0", "undecided")["gates"].to_string(),
        &["no frame has a label"],
    );
}

#[test]
fn a_test_split_that_shares_patients_or_videos_with_training_carries_no_pass() {
    let scratch = study();
    let judge = |about: &dyn Fn(Frame) -> (usize, bool), verdict: &str| {
        let cells = |frame: Frame| {
            let (patient, is_test) = about(frame);
            Some(format!("{},p{patient},{}", frame.label(), if is_test { "test" } else { "train" }))
        };
        scratch.write("l.csv", table("label,patient_id,split", cells));
        judged(&scratch, &format!("eval good.csv --labels l.csv {SENSITIVE}"), verdict)["warnings"]
            .to_string()
    };
    assert_eq!(judge(&|frame| (frame.video, frame.video >= 30), "pass"), "[]");
    assert_contains(
        &judge(&|frame| (frame.video % 35, frame.video >= 30), "undecided"),
        &["shares 5 patients"],
    );
    assert_contains(
        &judge(&|frame| (frame.video, frame.number >= 200), "undecided"),
        &["shares 40 patients"],
    );
}

#[test]
fn a_fit_knows_its_patients_and_videos_however_they_are_spelt() {
    let scratch = Scratch::new();
    let write = |name: &str, video: &str, patient: &str| {
        scratch.write(
            name,
            format!(
                "video,frame,patient_id,label,score\n{video},0,{patient},0,0.1\n{video},1,{patient},1,0.9\n"
            ),
        )
    };
    write("validation.csv", "a", "1");
    scratch.ok(&words("fit validation.csv --name f"));
    for (video, patient, verdict) in [
        ("b", "10", "pass"),
        ("b", "1.0", "undecided"),
        ("b", "001", "undecided"),
        ("A.mp4", "2", "undecided"),
    ] {
        write("test.csv", video, patient);
        judged(&scratch, "eval test.csv --fit f --gate recall>=1", verdict);
    }
}

#[test]
fn an_interval_with_no_class_is_not_normal() {
    let scratch = study();
    let rows =
        (0..VIDEOS).map(|video| format!("v{video},100,139,Polyp\nv{video},300,305,\nv{video},450,455,\n"));
    scratch
        .write("spans.csv", "video_id,start_frame,end_frame,label\n".to_owned() + &rows.collect::<String>());
    let line = format!("eval polyps_only.csv --labels spans.csv --unlabelled normal {SENSITIVE}");
    assert!(open_codes(&judged(&scratch, &line, "undecided")).contains(&"unmatched-labels"));
}

#[test]
fn two_models_on_different_labels_are_not_alike() {
    let scratch = study();
    scratch.write("other.csv", labels(|frame| Some(if frame.is_polyp() { "Polyp" } else { "Normal" })));
    scratch.ok(&words("eval good.csv --labels labels.csv --name old"));
    scratch.ok(&words("eval polyps_only.csv --labels other.csv --name new"));
    let line = "compare old new --gate delta.lesion_sensitivity>=0";
    assert_eq!(open_codes(&judged(&scratch, line, "undecided")), ["unlike"]);

    let settled = judged(&scratch, &format!("{line} --labels-of baseline"), "fail");
    scratch.ok(&words("eval polyps_only.csv --labels labels.csv --name new"));
    let clean = judged(&scratch, line, "fail");
    assert_eq!((&settled["metrics"], open_codes(&settled)), (&clean["metrics"], vec![]));
    assert_close(&settled["gates"][0]["value"], -2.0 / 3.0, 1e-12);
}

#[test]
fn a_wider_tolerance_on_one_side_wins_no_comparison() {
    let scratch = study();
    scratch.write("late.csv", scores(|frame| Some(frame.is_polyp() || [307, 457].contains(&frame.number))));
    scratch.ok(&words("eval late.csv --labels labels.csv --name strict"));
    scratch.ok(&words("eval late.csv --labels labels.csv --name lenient --tolerance 3"));
    let result = judged(&scratch, "compare strict lenient --gate delta.lesion_sensitivity>0", "fail");
    assert_eq!(result["gates"][0]["value"], 0.0);
}

#[test]
fn a_gate_that_cannot_fail_or_rewards_being_worse_is_refused() {
    let scratch = study();
    let line = "eval polyps_only.csv --labels labels.csv --gate";
    for (gate, cause) in [
        ("lesion_sensitivity<=0.9", "rewards being worse"),
        ("lesion_sensitivity.high>=0.9", ".low"),
        ("false_events.low<=3", ".high"),
        ("ece<=5", "cannot fail"),
        ("recall>=0", "cannot fail"),
    ] {
        assert_contains(&scratch.error(&words(&format!("{line} {gate}"))), &[cause]);
    }
    judged(&scratch, &format!("{line} frames<=24000 --gate frames>=24000"), "pass");
    assert_contains(
        &scratch.error(&words(&format!("{line} specificity.low>=0.5 --bootstrap 999"))),
        &["1000 draws"],
    );
}

#[test]
fn a_gate_on_a_bare_value_says_whether_its_interval_would_pass() {
    let scratch = study();
    // All found in 40 videos gives a lower end of 0.025^(1/40) = 0.912.
    let line =
        "eval good.csv --labels labels.csv --gate lesion_sensitivity>=0.9 --gate lesion_sensitivity>=0.95";
    let whys = column(&judged(&scratch, line, "pass")["gates"], "why");
    assert_eq!(
        whys.iter().map(|why| why.to_string().contains("would fail")).collect::<Vec<_>>(),
        [false, true],
        "{whys:?}"
    );
}

#[test]
#[ignore = "needs real data"]
fn galars_organs_are_not_taken_for_lesions() {
    let [predictions, truth] =
        ["predictions", "truth"].map(|name| real_data(&format!("galar/{name}.json.gz")));
    let line = format!("eval {predictions} --labels {truth} {SENSITIVE}");
    assert_contains(&Scratch::new().error(&words(&line)), &["--lesion", "stomach"]);
}

#[test]
#[ignore = "needs real data"]
fn the_manuals_flags_settle_the_checks_on_public_data() {
    let scratch = Scratch::new();
    let galar = scratch.json(&crate::evaluate::galar("--only-videos 40 --only-videos 43 --only-videos 54"));
    assert_eq!((found(&galar), open_codes(&galar)), ([643, 1083], vec![]));
    let [predictions, truth] = ["predictions/eAI_predicted_val_dataset", "truth/validation_data"]
        .map(|name| real_data(&format!("capsule-vision-2024/{name}.xlsx")));
    let challenge = scratch.json(&["eval", &predictions, "--labels", &truth, "--stills"]);
    assert_eq!(open_codes(&challenge), [""; 0]);
}
