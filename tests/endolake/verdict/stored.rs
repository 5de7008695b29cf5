//! Verdicts in the lake, and what an earlier release stored without them.

use serde_json::json;

use super::{SENSITIVE, judged, open_codes, scores, study};
use crate::production::unpacked;
use crate::report::embedded_data;
use crate::support::{Scratch, assert_contains, column, words};

fn reported(scratch: &Scratch, arguments: &str) -> serde_json::Value {
    scratch.run(&words(&format!("report {arguments} -o r.html")));
    embedded_data(&scratch.read("r.html"))
}

#[test]
fn every_verdict_is_a_row_and_the_report_shows_the_latest() {
    let scratch = study();
    scratch.write("ten.csv", scores(|frame| (frame.video < 10).then_some(frame.is_lesion())));
    judged(&scratch, &format!("eval polyps_only.csv --labels labels.csv --name poor {SENSITIVE}"), "fail");
    judged(&scratch, &format!("eval ten.csv --labels labels.csv --name ten {SENSITIVE}"), "undecided");
    judged(&scratch, "eval good.csv --labels labels.csv --name good", "none");
    assert_eq!(reported(&scratch, "good")["verdict"], "none");
    judged(&scratch, "compare poor good --gate delta.recall>0", "pass");
    assert_eq!(
        scratch.sql(
            "SELECT evaluation, verdict, passed, failed_gates, open_checks FROM verdicts ORDER BY judged_at"
        ),
        json!([
            {"evaluation": "poor", "verdict": "fail", "passed": false, "failed_gates": ["lesion_sensitivity>=0.9"], "open_checks": []},
            {"evaluation": "ten", "verdict": "undecided", "passed": false, "failed_gates": [], "open_checks": ["unscored-videos"]},
            {"evaluation": "good", "verdict": "none", "passed": null, "failed_gates": [], "open_checks": []},
            {"evaluation": "good", "verdict": "pass", "passed": true, "failed_gates": [], "open_checks": []},
        ])
    );
    for (name, verdict, gate) in
        [("poor", "fail", "lesion_sensitivity>=0.9"), ("good", "pass", "delta.recall>0")]
    {
        let report = reported(&scratch, name);
        assert_eq!(
            (&report["verdict"], column(&report["gates"], "gate")),
            (&json!(verdict), vec![json!(gate)])
        );
    }
    assert_eq!(open_codes(&reported(&scratch, "ten")), ["unscored-videos"]);

    // Other scores under the same name do not inherit the pass.
    scratch.ok(&words("eval polyps_only.csv --labels labels.csv --name good"));
    assert_eq!(reported(&scratch, "good")["verdict"], "none");
}

#[test]
fn what_an_earlier_release_only_warned_of_stops_a_pass() {
    let scratch = unpacked("lake-1-series");
    assert_eq!(reported(&scratch, "nightly,v2")["verdict"], "fail");
    let again = judged(&scratch, "eval --dataset d --model net --threshold 0 --gate recall>=1", "undecided");
    assert_contains(&open_codes(&again).join(" "), &["unmatched-labels", "unverified-model"]);
    assert_eq!(reported(&scratch, "warned --gate recall>=1")["verdict"], "undecided");
}

#[test]
fn the_series_of_the_first_release_goes_on() {
    let scratch = unpacked("lake-1");
    let pipeline = "version = 1\n[evaluations.e]\npredictions = 'flicker.csv'\nbaseline = 'last-passed'\ngates = ['delta.auroc>=-0.9']";
    scratch.write("pipeline.toml", pipeline);
    judged(&scratch, "run", "pass");
    let history = scratch
        .sql("SELECT verdict, split_part(baseline, '@', 1) AS baseline FROM history ORDER BY sequence");
    assert_eq!(column(&history, "verdict"), ["pass", "pass"]);
    assert_eq!(history[1]["baseline"], "e");
}
