use serde_json::{Value, json};

use super::{CLASSES, Scores, table, true_label, validation_and_test};
use crate::support::{
    Scratch, assert_close, assert_contains, column, finish, project_file, python, real_data, words,
};

const KINDS: [Scores; 4] = [Scores::One, Scores::Softmax, Scores::Sigmoids, Scores::Hard];
const SMOOTHED: &str = "SELECT p_lesion, probabilities FROM evaluated_frames WHERE evaluation = 'e' ORDER BY video_id, frame_number";

fn fitted(scores: Scores) -> Scratch {
    let scratch = validation_and_test(scores);
    let flag = if scores == Scores::Sigmoids { "--multi-label" } else { "" };
    scratch.ok(&words(&format!("fit validation.csv --smooth --name f {flag}")));
    scratch
}

fn judged(scratch: &Scratch) -> Value {
    scratch.json(&words("eval test.csv --fit f --name e --min-segment 5 --bootstrap 0"))
}

#[test]
fn every_kind_of_score_gets_steadier_and_no_label_changes_a_smoothed_one() {
    for scores in KINDS {
        let scratch = fitted(scores);
        let flag = if scores == Scores::Sigmoids { "--multi-label" } else { "" };
        let raw =
            scratch.json(&words(&format!("eval test.csv --name raw --min-segment 5 --bootstrap 0 {flag}")));
        let smooth = judged(&scratch);
        let [before, after] = [&raw, &smooth].map(|result| result["metrics"]["tji_mean"].as_f64().unwrap());
        assert!(after < 0.7 * before, "{scores:?}: {before} to {after}");
        assert!(smooth["metrics"]["f1"].as_f64() > raw["metrics"]["f1"].as_f64(), "{scores:?}");
        assert_eq!([&raw["looks_ahead"], &smooth["looks_ahead"]], [false, true]);
        assert_contains(&smooth["limits"].to_string(), &["not for live use"]);
        let scores_of = |columns: &str, name: &str| {
            scratch.sql(&format!(
                "SELECT {columns} FROM evaluated_frames WHERE evaluation = '{name}' ORDER BY frame_key"
            ))
        };
        assert_eq!(
            scores_of("raw_p_lesion AS p_lesion, raw_probabilities AS probabilities", "e"),
            scores_of("p_lesion, probabilities", "raw")
        );
        assert_eq!(
            scratch.sql("SELECT DISTINCT looks_ahead FROM sweep WHERE evaluation = 'e'"),
            json!([{"looks_ahead": true}])
        );

        let expected = scratch.sql(SMOOTHED);
        let relabellings: [fn(usize) -> &'static str; 2] = [|class| ["Ulcer", "Normal", ""][class], |_| ""];
        for label_of in relabellings {
            scratch.write("test.csv", table(scores, 2, label_of));
            judged(&scratch);
            assert_eq!(scratch.sql(SMOOTHED), expected, "{scores:?}");
        }
    }
}

#[test]
#[ignore = "needs Python"]
fn the_posterior_is_that_of_numpy() {
    for scores in KINDS {
        let scratch = fitted(scores);
        judged(&scratch);
        let mut peer = python();
        peer.arg(project_file("tests/endolake/smoothing/forward_backward.py")).arg(format!("{scores:?}"));
        let expected = finish(peer.current_dir(scratch.path(""))).expect_code(0).json();
        let (found, expected) = (column(&scratch.sql(SMOOTHED), "p_lesion"), expected.as_array().unwrap());
        assert_eq!(found.len(), expected.len());
        found
            .iter()
            .zip(expected)
            .for_each(|(found, expected)| assert_close(found, expected.as_f64().unwrap(), 1e-9));
    }
}

#[test]
fn a_class_that_validation_lacks_and_a_still_keep_their_scores() {
    for scores in [Scores::Softmax, Scores::Sigmoids, Scores::Hard] {
        let scratch = validation_and_test(scores);
        scratch.write("validation.csv", table(scores, 1, |class| CLASSES[class % 2]));
        let flag = if scores == Scores::Sigmoids { "--multi-label" } else { "" };
        scratch.ok(&words(&format!("fit validation.csv --smooth --name f {flag}")));
        assert_contains(&judged(&scratch)["warnings"].to_string(), &["Ulcer", "are not smoothed"]);
        let changed = "SELECT bool_or(probabilities[2] <> raw_probabilities[2]) AS polyp, \
                       bool_or(probabilities[3] <> raw_probabilities[3]) AS ulcer FROM evaluated_frames";
        assert_eq!(scratch.sql(changed), json!([{"polyp": true, "ulcer": false}]), "{scores:?}");
    }
    let scratch = fitted(Scores::One);
    scratch.write("test.csv", "path,label,score\na.png,Normal,0.25\nb.png,Polyp,0.75\nv_1.png,Polyp,0.75\n");
    judged(&scratch);
    let stills = scratch.sql("SELECT p_lesion FROM evaluated_frames WHERE video_id IS NULL ORDER BY 1");
    assert_eq!(column(&stills, "p_lesion"), [0.25, 0.75]);
}

#[test]
fn labels_of_another_kind_than_the_classes_smooth_the_lesion_score() {
    let scratch = validation_and_test(Scores::Softmax);
    scratch.write("validation.csv", table(Scores::Softmax, 1, |class| ["0", "1", "1"][class]));
    let fit = scratch.json(&words("fit validation.csv --smooth --name f"));
    assert_contains(&fit.to_string(), &["normal and lesion"]);
    judged(&scratch);
    let errors = "SELECT max(abs(probabilities[2] + probabilities[3] - p_lesion)) AS sum, \
                  max(abs(probabilities[2] / probabilities[3] - raw_probabilities[2] / raw_probabilities[3])) AS odds \
                  FROM evaluated_frames";
    scratch.sql(errors)[0].as_object().unwrap().values().for_each(|error| assert_close(error, 0.0, 1e-9));
}

#[test]
fn the_chain_restarts_at_the_gaps_of_its_fit() {
    let scratch = fitted(Scores::One);
    judged(&scratch);
    let restarting = scratch.sql(SMOOTHED);
    scratch.ok(&words("eval test.csv --fit f --name e --max-gap none --bootstrap 0"));
    assert_eq!(scratch.sql(SMOOTHED), restarting);
    scratch.ok(&words("fit validation.csv --smooth --name f --max-gap none"));
    judged(&scratch);
    assert_ne!(scratch.sql(SMOOTHED), restarting);
}

#[test]
fn predictions_unlike_those_of_the_fit_are_refused_or_doubted() {
    let scratch = fitted(Scores::Softmax);
    let softmax = table(Scores::Softmax, 2, true_label);
    for (text, flag, expected) in [
        (table(Scores::One, 2, true_label), "", "have one score"),
        (table(Scores::Hard, 2, true_label), "", "are hard labels"),
        (softmax.clone(), "--multi-label", "several classes"),
        (softmax.replace("Ulcer", "Blood"), "", "the class `Ulcer`"),
        (softmax.clone(), "--lesion Polyp", "fit again"),
    ] {
        scratch.write("other.csv", text);
        assert_contains(&scratch.error(&words(&format!("eval other.csv --fit f {flag}"))), &[expected]);
    }
    scratch.write("test.csv", softmax.lines().step_by(2).collect::<Vec<_>>().join("\n"));
    assert_contains(&judged(&scratch)["warnings"].to_string(), &["frames 1 apart, and these are 2 apart"]);
    assert_contains(
        &scratch.error(&words("fit test.csv --smooth --max-gap 1 --name g")),
        &["labelled neighbours"],
    );
}

#[test]
#[ignore = "needs real data"]
fn on_cholec80_it_removes_four_changes_in_five_and_raises_accuracy() {
    let scratch = Scratch::new();
    finish(scratch.other_command("tar").args(["-xzf", &real_data("cholec80/phases.tar.gz")])).expect_code(0);
    let files = |first: usize| {
        let pair = |video| format!("phase/video{video}-phase.txt --labels gt-phase/video{video}-phase.txt ");
        String::from_iter((first..first + 20).map(pair))
            + "--header frame,prediction --labels-header frame,label"
    };
    scratch.ok(&words(&format!("fit {} --lesion none --smooth --name f", files(41))));
    let metrics = &scratch.json(&words(&format!("eval {} --fit f --bootstrap 0", files(61))))["metrics"];
    // As predicted, these videos have 890 changes and an accuracy of 0.880.
    assert!(metrics["class_changes"].as_f64().unwrap() <= 0.2 * 890.0, "{metrics}");
    assert!(metrics["multiclass_accuracy"].as_f64().unwrap() >= 0.91, "{metrics}");
}
