//! Frame and calibration metrics, against hand calculations.

use serde_json::json;

use super::{HEADER, assert_metrics, assert_undefined, eval, video, words};
use crate::support::{Scratch, assert_contains};

fn stills(rows: &[(f64, u8)]) -> String {
    rows.iter().fold("p_lesion,label\n".to_owned(), |csv, (p, label)| csv + &format!("{p},{label}\n"))
}

#[test]
fn a_probability_of_one_is_in_the_last_bin() {
    let result = eval(&Scratch::new(), &stills(&[(0.95, 1), (0.95, 1), (0.95, 1), (1.0, 0)]), "");
    assert_metrics(&result, &[("ece", 0.2125)], 1e-12);
}

#[test]
fn a_probability_of_zero_is_in_the_first_bin_and_has_a_finite_loss() {
    let result = eval(&Scratch::new(), &stills(&[(0.0, 1), (0.0, 0), (0.25, 0), (0.75, 1)]), "");
    let nll = -(1e-15_f64.ln() + 2.0 * 0.75_f64.ln()) / 4.0;
    // The entropies are 0, 0, h and h, and only the first frame is wrong.
    let certainty = 1.0 + 0.25 * 0.25_f64.log2() + 0.75 * 0.75_f64.log2();
    let expected = [
        ("ece", 0.375),
        ("ece_top_label", 0.375),
        ("nll", nll),
        ("brier", 1.125 / 4.0),
        ("uec", -(1.0_f64 / 3.0).sqrt()),
        ("uwds", (1.0 + 2.0 * certainty) / (2.0 + 2.0 * certainty)),
        ("auroc", 2.5 / 4.0),
        ("auprc", 0.75),
        ("precision", 1.0),
        ("recall", 0.5),
        ("f1", 2.0 / 3.0),
        ("balanced_accuracy", 0.75),
        ("review_fraction", 0.25),
    ];
    assert_metrics(&result, &expected, 1e-12);
}

#[test]
fn equal_scores_rank_no_better_than_chance() {
    let rows: Vec<_> = (0..10).map(|row| (0.3, u8::from(row == 0))).collect();
    let result = eval(&Scratch::new(), &stills(&rows), "");
    assert_metrics(&result, &[("auprc", 0.1), ("auroc", 0.5), ("f1", 0.0)], 1e-12);
    assert_undefined(&result, "precision", "no frame alerts");
    assert_undefined(&result, "uec", "the same on every frame");
    assert_undefined(&result, "tji_mean", "stills form no segments");
}

#[test]
fn a_video_of_normal_frames_has_no_auroc_and_leaves_the_pooled_one_alone() {
    let scratch = Scratch::new();
    let csv = HEADER.to_owned() + &video("a", "0011", "0010") + &video("b", "00", "01");
    assert_metrics(&eval(&scratch, &csv, "--name run"), &[("auroc", 5.0 / 8.0)], 1e-12);
    assert_eq!(
        scratch.sql(
            "SELECT group_value, value, why_undefined FROM metrics
             WHERE metric = 'auroc' AND group_by = 'video_id' ORDER BY 1"
        ),
        json!([
            {"group_value": "a", "value": 0.75, "why_undefined": null},
            {"group_value": "b", "value": null, "why_undefined": "there are no lesion frames"},
        ])
    );
}

#[test]
fn logits_rank_frames_whose_probabilities_are_all_one() {
    let result = eval(&Scratch::new(), "logit,label\n50,0\n60,1\n70,1\n", "");
    assert_metrics(&result, &[("auroc", 1.0), ("fp", 1.0)], 0.0);
}

#[test]
fn class_probabilities_give_multiclass_metrics_without_the_frames_that_have_two_labels() {
    let scratch = Scratch::new();
    let csv = "video_id,frame_number,label,Normal,Polyp,Ulcer\n\
               v,0,Normal,0.75,0.125,0.125\n\
               v,1,Normal,0.25,0.5,0.25\n\
               v,2,Polyp,0.25,0.375,0.375\n\
               v,3,Ulcer,0.125,0.625,0.25\n\
               v,4,Polyp,1,0,0\n\
               v,4,Ulcer,1,0,0\n";
    let expected = [
        ("frames", 5.0),
        ("fn", 1.0),
        ("multiclass_balanced_accuracy", (0.5 + 1.0 + 0.0) / 3.0),
        ("multiclass_auroc", (3.5 / 4.0 + 1.0 / 3.0 + 1.5 / 3.0) / 3.0),
        ("ece_top_label", (0.25 + 0.5 + 0.625 + 0.625) / 4.0),
    ];
    assert_metrics(&eval(&scratch, csv, "--name run"), &expected, 1e-12);
    assert_eq!(
        scratch.sql(
            "SELECT (SELECT sum(frames) FROM confusion WHERE predicted_class = 'Polyp') AS given_polyp,
                    (SELECT specificity FROM class_metrics WHERE class = 'Polyp') AS specificity,
                    (SELECT value FROM metrics WHERE group_by = 'class' AND group_value = 'Ulcer' AND metric = 'frames') AS against_normal"
        ),
        json!([{"given_polyp": 3, "specificity": 1.0 / 3.0, "against_normal": 4.0}])
    );
}

#[test]
fn the_tables_for_plots_hold_the_hand_calculated_points() {
    let scratch = Scratch::new();
    eval(&scratch, &stills(&[(1.0, 1), (0.75, 0), (0.5, 1), (0.25, 0)]), "--name run --bins 2");
    let rows = |query: &str| scratch.ok(&["sql", query, "--format", "csv"]).stdout;
    assert_contains(
        &rows("SELECT threshold, recall, false_positive_rate, precision FROM curves ORDER BY point"),
        &["\n1.0,0.5,0.0,1.0\n0.75,0.5,0.5,0.5\n0.5,1.0,0.5,0.666", "\n0.25,1.0,1.0,0.5\n"],
    );
    assert_contains(
        &rows("SELECT p_from, frames, mean_p_lesion, lesion_share FROM calibration_bins ORDER BY bin"),
        &["\n0.0,1,0.25,0.0\n0.5,3,0.75,0.666"],
    );
    assert_contains(
        &rows("SELECT bin, frames, errors FROM uncertainty_bins ORDER BY bin"),
        &["\n0,1,0\n8,2,1\n9,1,0\n"],
    );
}

#[test]
fn nothing_is_stored_unless_asked() {
    let scratch = Scratch::new();
    for options in ["", "--report report.html"] {
        eval(&scratch, &stills(&[(0.2, 0), (0.8, 1)]), options);
        assert!(!scratch.path(".endolake").exists());
    }
    assert_contains(&scratch.read("report.html"), &["<html", "predictions.csv"]);
}

#[test]
fn a_stored_evaluation_records_its_input_and_follows_a_change_in_it() {
    let scratch = Scratch::new();
    assert_metrics(&eval(&scratch, &stills(&[(0.2, 0), (0.8, 1)]), "--name run"), &[("tp", 1.0)], 0.0);
    assert_metrics(&eval(&scratch, &stills(&[(0.2, 0), (0.4, 1)]), "--name run"), &[("tp", 0.0)], 0.0);
    for manifest in std::fs::read_dir(scratch.path(".endolake/manifests")).unwrap() {
        let manifest = std::fs::read_to_string(manifest.unwrap().path()).unwrap();
        assert_ne!(
            manifest.contains("predictions.csv"),
            manifest.contains(r#""kind": "verdict""#),
            "{manifest}"
        );
    }
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "label,score,site\nPolyp,0.5,a\nHealthy,0.1,b\n");
    let cases = [
        ("", "--normal"),
        ("--normal Healthy --by sight", "`site`"),
        ("--normal Healthy --abstain review", "is_ood"),
        ("--threshold 1.5", "`threshold`"),
        ("--threshold NaN", "`threshold`"),
        ("--off-threshold 0.7", "cannot be above"),
        ("--window 0", "`window`"),
        ("--report p.csv", "not replaced"),
        ("--bins 0", "`bins`"),
        ("--max-gap 0", "`max_gap`"),
        ("--capture-rate 0", "`capture_rate`"),
        ("--bootstrap 99999999", "at most"),
    ];
    for (options, expected) in cases {
        assert_contains(&scratch.error(&words(&format!("eval p.csv {options}"))), &[expected]);
    }
}
