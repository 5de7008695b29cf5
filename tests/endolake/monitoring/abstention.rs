use serde_json::json;

use super::{HEADER, video};
use crate::support::{Scratch, assert_close, assert_contains, column, words};

#[test]
fn each_way_to_abstain_gives_the_worked_values() {
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        HEADER.to_owned() + &video("v", "000000 111 0 11", "199111 991 1 91", "011010 010 0 10"),
    );
    let screen = scratch.ok(&words("eval p.csv --min-segment 3 --abstain suppress --name e")).stdout;
    assert_contains(&screen, &["Abstaining", "suppress (in use)"]);
    let rows = scratch.sql("SELECT * FROM abstention");
    assert_eq!(column(&rows, "abstain"), ["none", "suppress", "review"]);
    assert_eq!(column(&rows, "missed_lesions"), [0, 1, 0]);
    assert_eq!(column(&rows, "false_alarms"), [1, 0, 2]);
    let expected = [
        ("recall", [0.6, 0.2, 0.6]),
        ("review_fraction", [5.0 / 12.0, 1.0 / 12.0, 0.5]),
        // Two of six frames in one burst; none; three of six in two bursts.
        ("vrbi_mean", [2000.0 / 6.0 * 2.0, 0.0, 500.0 * 1.5]),
    ];
    let suppressed = scratch.json(&words("eval p.csv --min-segment 3 --abstain suppress"));
    for (name, values) in expected {
        column(&rows, name).iter().zip(values).for_each(|(found, value)| assert_close(found, value, 1e-9));
        assert_close(&suppressed["metrics"][name], values[1], 1e-9);
    }
}

#[test]
fn risk_and_coverage_give_the_worked_values() {
    let scratch = Scratch::new();
    scratch.write(
        "p.csv",
        "label,score,ood_score,is_ood\n1,0.99,3,1\n0,0.1,1,0\n0,0.7,1,0\n1,0.4,2,0\n,0.5,0,0\n",
    );
    scratch.ok(&words("eval p.csv --name e"));
    let curve = |score: &str| {
        let query = format!(
            "SELECT [coverage, risk, recall] AS point FROM risk_coverage WHERE score = '{score}' ORDER BY frames"
        );
        json!(column(&scratch.sql(&query), "point"))
    };
    assert_eq!(
        curve("entropy"),
        json!([[0.25, 0.0, 0.5], [0.5, 0.0, 0.5], [0.75, 1.0 / 3.0, 0.5], [1.0, 0.5, 0.5]])
    );
    assert_eq!(curve("ood_score"), json!([[0.5, 0.5, 0.0], [0.75, 2.0 / 3.0, 0.0], [1.0, 0.5, 0.5]]));
    assert_eq!(column(&scratch.sql("SELECT * FROM abstention"), "recall"), [0.5, 0.0, 0.5]);
}
