//! The box metrics against pycocotools.

use std::collections::BTreeMap;

use super::*;
use crate::support::{finish, project_file, python};

#[test]
#[ignore = "needs Python with pycocotools"]
fn random_boxes_with_ties_crowds_and_over_100_in_a_frame_agree() {
    let (scratch, script) = (Scratch::new(), project_file("tests/endolake/boxes/random_boxes.py"));
    let printed = finish(python().current_dir(scratch.path("")).arg(script)).expect_code(0).json();
    let cases: Vec<BTreeMap<String, BTreeMap<String, f64>>> = serde_json::from_value(printed).unwrap();
    assert_eq!(cases.len(), 8);
    for (seed, by_class) in cases.iter().enumerate() {
        eval(&scratch, &format!("found{seed}.json --labels truth{seed}.json --by finding --name e"));
        let rows = scratch.sql("SELECT coalesce(group_value, '') AS class, metric, value FROM metrics WHERE coalesce(group_by, 'finding') = 'finding'");
        for (class, metrics) in by_class {
            for (metric, expected) in metrics {
                let row = rows
                    .as_array()
                    .unwrap()
                    .iter()
                    .find(|row| row["class"] == *class && row["metric"] == *metric);
                let actual = row.and_then(|row| row["value"].as_f64()).unwrap_or(f64::NAN);
                assert!(
                    (actual - expected).abs() < 1e-9,
                    "seed {seed}, {metric} of `{class}`: {actual}, not {expected}"
                );
            }
        }
    }
}
