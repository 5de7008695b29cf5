//! A rule that the report lists gives, through `eval`, the numbers beside it.

use endolake_metrics::definition;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::browse_with;
use crate::support::{Scratch, words};

const SHOWN: [&str; 5] = ["lesion_sensitivity", "false_alarms", "review_fraction", "fdl_mean", "tji_mean"];

/// Synthetic sigmoids that crowd towards 1, where two decimals tell no thresholds apart.
fn crowded_scores(seed: u64) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut csv = "video,frame,label,polyp,ulcer\n".to_owned();
    for (video, frame) in (0..4).flat_map(|video| (0..400).map(move |frame| (video, frame))) {
        let label = if frame % 80 < 40 { "normal" } else { ["polyp", "ulcer"][video % 2] };
        let [polyp, ulcer] = ["polyp", "ulcer"].map(|class| {
            let nines = if class == label {
                random.random_range(1.5..3.0) + (frame / 80) as f64 / 4.0
            } else {
                3.2 * random.random::<f64>().powi(30)
            };
            1.0 - 10_f64.powf(-nines)
        });
        csv += &format!("{seed}-{video},{frame},{label},{polyp},{ulcer}\n");
    }
    csv
}

/// Returns the flags that were listed.
fn replay(scratch: &Scratch, input: &str, own_rule: &str) -> Vec<String> {
    scratch.ok(&words(&format!("{input} {own_rule} --report report.html")));
    let seen = browse_with(scratch, "rules", "report.html");
    let rules: Vec<Vec<String>> = serde_json::from_value(seen["rules"].clone()).unwrap();
    rules.par_iter().for_each(|rule| {
        let metrics = &scratch.json(&words(&format!("{input} {}", rule[0])))["metrics"];
        let shown = SHOWN.map(|name| {
            metrics[name].as_f64().map_or("–".to_owned(), |value| definition(name).unwrap().show(value))
        });
        assert_eq!(shown, rule[1..], "{}", rule[0]);
    });
    rules.into_iter().map(|rule| rule[0].clone()).collect()
}

#[test]
#[ignore = "needs Chromium"]
fn every_listed_rule_replays_to_its_numbers() {
    let scratch = Scratch::new();
    scratch.write("test.csv", crowded_scores(1));
    let input = "eval test.csv --multi-label --bootstrap 0";
    let listed = replay(&scratch, input, "--threshold 0.999 --off-threshold 0.4995 --threshold ulcer=0.9995");
    assert_eq!(listed[0], "--threshold 0.999 --threshold=ulcer=0.9995 --off-threshold 0.4995");
    assert!(listed.len() > 1, "{listed:?}");

    // A fit would fill in whatever the flags leave open.
    scratch.write("validation.csv", crowded_scores(2));
    scratch.ok(&["fit", "validation.csv", "--multi-label", "--name", "f", "--rule", "lesion_sensitivity>=1"]);
    let listed = replay(&scratch, &format!("{input} --fit f"), "--min-run 1 --window 1 --threshold 0.9");
    assert!(listed.len() > 1, "{listed:?}");
}
