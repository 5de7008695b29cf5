//! The same frames, scored several times.

use serde_json::json;

use super::{HEADER, eval, video};
use crate::support::{Scratch, assert_close, assert_contains, column, words};

/// Twenty videos with a lesion each. Each seed misses it in so many.
fn seeds(misses: &[usize]) -> String {
    let rows = misses.iter().enumerate().flat_map(|(seed, misses)| {
        (0..20).map(move |number| {
            video(&format!("{seed},v{number}"), "01", if number < *misses { "11" } else { "19" })
        })
    });
    format!("seed,{HEADER}{}", rows.collect::<String>())
}

#[test]
fn the_result_is_the_mean_with_an_interval_over_patients_and_repeats() {
    let scratch = Scratch::new();
    let one = eval(&scratch, &seeds(&[4]), "--attribute seed");
    let alike = eval(&scratch, &seeds(&[4, 4, 4]), "--repeats seed");
    for metric in ["lesion_sensitivity", "patient_sensitivity", "auroc", "false_events_per_video"] {
        (0..2).for_each(|end| {
            assert_close(
                &alike["intervals"][metric][end],
                one["intervals"][metric][end].as_f64().unwrap(),
                1e-6,
            )
        });
    }
    assert_eq!((&alike["metrics"]["lesions"], &alike["counts"]["frames"]), (&json!(20), &json!(40)));

    let varied = eval(&scratch, &seeds(&[2, 4, 6]), "--repeats Seed");
    assert_close(&varied["metrics"]["patient_sensitivity"], 0.8, 1e-12);
    assert_close(&varied["sd"]["patient_sensitivity"], 0.1, 1e-12);
    // Clopper and Pearson's low end for 16 of 20 is 0.563386, and Student's t for three repeats 4.302653.
    let reach = (0.8_f64 - 0.563386).hypot(4.302653 * 0.1 / 3_f64.sqrt());
    assert_close(&varied["intervals"]["patient_sensitivity"][0], 0.8 - reach, 1e-5);
    assert!(!scratch.path(".endolake").exists());
}

#[test]
fn a_stored_mean_is_gated_compared_ranked_and_reported() {
    let scratch = Scratch::new();
    eval(&scratch, &seeds(&[0, 1]), "--repeats seed --name old");
    eval(&scratch, &seeds(&[12, 13, 14]), "--repeats seed --name new --report r.html");
    assert_contains(&scratch.read("r.html"), &["means over 3 repeats"]);
    let stored = scratch.sql("SELECT evaluation, value FROM metrics WHERE metric = 'lesions_found' AND group_by IS NULL AND evaluation LIKE 'old%' ORDER BY 1");
    assert_eq!(
        (json!(column(&stored, "evaluation")), json!(column(&stored, "value"))),
        (json!(["old", "old,seed=0", "old,seed=1"]), json!([19.5, 20.0, 19.0]))
    );

    let compared = scratch.run(&words("compare old new --gate delta.lesion_sensitivity>=0 --gate lesion_sensitivity[video=v12]>=0.3 --report c.html --format json")).expect_code(1).json();
    assert_close(&compared["gates"][0]["value"], 0.35 - 0.975, 1e-12);
    assert_close(&compared["gates"][1]["value"], 1.0 / 3.0, 1e-12);
    let board = scratch.json(&words("compare new old old,seed=0 --rank-by lesions_found"));
    assert_eq!(column(&board["entries"], "value"), [20.0, 19.5, 7.0]);
    scratch.ok(&words("gc"));
    scratch.ok(&words("verify"));
    assert_contains(&scratch.error(&["sql", "SELECT * FROM recut('new', 0.5, 1)"]), &["`new,seed=0`"]);
}

#[test]
fn repeats_of_other_frames_or_labels_are_refused() {
    let (scratch, csv) = (Scratch::new(), seeds(&[0, 1]));
    for (csv, refusal) in [
        (csv.replace("1,v0,1,1,0.1\n", ""), "only the baseline has"),
        (csv.replace("1,v0,1,1,", "1,v0,1,0,"), "the labels differ on 1 frame"),
        (csv.replace("1,v0,1,", ",v0,1,"), "names no repeat"),
        (seeds(&[0]), "has 1 value"),
        (csv.replace("seed,", "run,"), "no column `seed`"),
    ] {
        scratch.write("p.csv", csv);
        assert_contains(&scratch.error(&words("eval p.csv --repeats seed")), &[refusal]);
    }
}

#[test]
fn a_repeat_with_nothing_to_judge_does_not_hide_the_others() {
    // The first seed blinks on the long lesion, and the second misses it.
    let rows =
        [("0,v", "99191919"), ("1,v", "99111111")].map(|(name, tenths)| video(name, "11011111", tenths));
    let scratch = Scratch::new();
    scratch.write("p.csv", format!("seed,{HEADER}{}", rows.concat()));
    let command = "eval p.csv --repeats seed --gate tji_pooled[length=*]<=200 --gate lesion_sensitivity>=0.7 --format json";
    let result = scratch.run(&words(command)).expect_code(1).json();
    assert_eq!(result["verdict"], "undecided");
    assert_contains(&result["gates"][1]["why"].to_string(), &["a mean over repeats with an SD of 0.3536"]);
}

#[test]
fn a_worst_case_is_that_of_any_repeat() {
    // The seeds leave six and four of the seven normal frames alone.
    let rows =
        [("0,v", "91111119"), ("1,v", "91191919")].map(|(name, tenths)| video(name, "00000001", tenths));
    let scratch = Scratch::new();
    scratch.write("p.csv", format!("seed,{HEADER}{}", rows.concat()));
    let command = "eval p.csv --repeats seed --gate specificity_worst>=0.7 --format json";
    let result = scratch.run(&words(command)).expect_code(1).json();
    assert_close(&result["metrics"]["specificity"], 5.0 / 7.0, 1e-12);
    assert_close(&result["metrics"]["specificity_worst"], 4.0 / 7.0, 1e-12);
    assert_contains(&result["gates"][0]["why"].to_string(), &["the worst of repeats"]);
}

#[test]
fn more_patients_are_not_promised_to_settle_a_difference_between_repeats() {
    let scratch = Scratch::new();
    eval(&scratch, &seeds(&[2, 6]), "--repeats seed --name old");
    eval(&scratch, &seeds(&[1, 7]), "--repeats seed --name new");
    let command = "compare old new --gate delta.lesion_sensitivity.low>=-0.05 --format json";
    let result = scratch.run(&words(command)).expect_code(1).json();
    assert!(result["gates"][0]["why"].as_str().unwrap().ends_with("would pass"));
}
