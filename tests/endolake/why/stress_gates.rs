//! A gate on a stress test passes only on what was tested.

use serde_json::Value;

use super::{PIPELINE, trained};
use crate::support::{Scratch, assert_contains, words};

const STRESS: &str = "stress --dataset d --model m --format json";

/// The verdict, and what the first gate found.
fn judged(scratch: &Scratch, line: &str) -> (String, String) {
    let found: Value = scratch.run(&words(line)).json();
    (found["verdict"].as_str().unwrap().to_owned(), found["gates"][0]["why"].as_str().unwrap().to_owned())
}

#[test]
fn a_gate_takes_the_worst_stress() {
    let scratch = trained();
    let gate = |gate: &str| {
        judged(&scratch, &format!("{STRESS} --corruption rotation:1 --corruption low_light:3 --gate {gate}"))
    };
    // With a quarter of the light, a polyp is less red than any normal frame was.
    let (verdict, why) = gate("delta.lesion_sensitivity[stress=*].low>=-0.1");
    assert_eq!(verdict, "fail");
    assert_contains(&why, &["in `low_light:3`, lesion_sensitivity went from 1.0000 to 0.0000"]);
    assert_eq!(gate("delta.lesion_sensitivity[stress=rotation:1]>=-0.1").0, "pass");
    assert_eq!(gate("macro_recall[stress=*:3]>=0.5").0, "fail");
    assert_contains(&gate("recall[site=*,stress=low_light:3]>=0.5").1, &["failed in 2 of 2 groups"]);
}

#[test]
fn what_was_not_tested_cannot_pass() {
    let scratch = trained();
    let line = |flags: &str| judged(&scratch, &format!("{STRESS} --corruption rotation:1 {flags}"));
    let on_burden = "--gate false_events_per_video[stress=*]<=100";
    let (verdict, why) = line(&format!("{on_burden} --sample 100"));
    assert_eq!(
        (&*verdict, &*why),
        ("undecided", "a sample cannot give false_events_per_video; set `sample` to `all`")
    );
    assert_eq!(line(on_burden).0, "pass");

    // Some of these samples lack the one video from the south.
    let by_site =
        (0..6).map(|seed| line(&format!("--gate recall[stress=*,site=*]>=0.1 --sample 4 --seed {seed}")));
    let undecided = by_site.filter(|(verdict, why)| {
        verdict == "undecided" && why.contains("`south`, recall is undefined: the sample has nothing")
    });
    assert!((1..6).contains(&undecided.count()));

    let unchanged =
        judged(&scratch, &format!("{STRESS} --corruption defocus:0 --gate recall[stress=*]>=0.1"));
    assert!(unchanged.0 == "undecided" && unchanged.1.contains("only strength 0"), "{unchanged:?}");

    scratch.ok(&words(&format!("{STRESS} --corruption rotation:1")));
    scratch.ok(&words("eval --dataset d --model m --name plain"));
    let later = |candidate: &str, gate: &str| {
        judged(&scratch, &format!("compare plain {candidate} --format json --gate {gate}"))
    };
    assert_eq!(later("stress", "recall[stress=*]>=0.1").0, "pass");
    assert_contains(&later("stress", "recall[stress=rotation]>=0.1").1, &["not tested under `rotation:2`"]);
    assert_contains(&later("stress", "recall[stress=*,site=*]>=0.1").1, &["run `endolake stress --by site`"]);
    for (candidate, gate) in
        [("plain", "recall[stress=*]>=0.1"), ("stress", "recall[stress=*]>=0.1 --labels-of baseline")]
    {
        let (verdict, why) = later(candidate, gate);
        assert!(verdict == "undecided" && why.contains("no stress test"), "{why}");
    }
}

#[test]
fn what_cannot_be_stressed_is_refused_before_any_work() {
    let scratch = Scratch::new();
    scratch.write("p.csv", "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\n");
    scratch.ok(&words("eval p.csv --name e"));
    for (line, refusal) in [
        ("eval p.csv --gate recall[stress=*]>=0.5", "`endolake stress` or a pipeline"),
        ("plan e --gate recall[stress=*].low>=0.5", "a plan cannot scale"),
        ("stress --dataset d --model m --corruption blur", "they are motion_blur, defocus"),
        ("stress --dataset d --model m --gate recall[stress=defocus:4]>=0.5", "no such strength"),
        ("stress --dataset d --model m --gate drift.ood_share[stress=*]<=0.5", "has no groups"),
        ("stress --dataset d --model m --gate delta.recall>=-0.1", "needs a baseline"),
        ("stress --dataset d --model m --sample half", "count of frames"),
        ("stress --dataset d --model m", "no model named `m`"),
        ("frames d --stress defocus", "name one with its strength"),
    ] {
        assert_contains(&scratch.error(&words(line)), &[refusal]);
    }
    for (keys, refusal) in [
        ("predictions = \"p.csv\"\nstress = true", "`stress` needs a `model`"),
        ("model = \"m\"\nstress = { corruption = \"defocus\" }", "Did you mean `corruptions`"),
        ("model = \"m\"\nstress = \"defocus\"", "`stress` is true, or a table"),
        ("model = \"m\"\nstress = false\ngates = [\"recall[stress=*]>=0.5\"]", "turns off"),
    ] {
        scratch.write("pipeline.toml", format!("{PIPELINE}[evaluations.e]\n{keys}"));
        assert_contains(&scratch.error(&["run"]), &[refusal]);
    }
}
