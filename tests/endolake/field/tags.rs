//! `eval --tag`.

use serde_json::json;

use super::{eval, folder, refusal, scores_of};
use crate::support::{assert_contains, column, words};

#[test]
fn each_version_of_a_name_joins_its_tags() {
    let scratch = folder(&[("wide.csv", &scores_of(&["clip"], 6, 0..5))]);
    // The scores of the last two epochs are the same.
    for (epoch, file) in [(9, "wide.csv"), (10, "scores.csv"), (11, "scores.csv")] {
        let result = eval(
            &scratch,
            &format!("{file} --labels labels.csv --name run --tag epoch={epoch} --tag note=it's=007"),
        );
        assert_eq!(result["tags"], json!({"epoch": epoch.to_string(), "note": "it's=007"}));
    }
    let curve = scratch.sql(
        "SELECT t.number, m.value FROM metrics_history m JOIN tags_history t USING (evaluation, name_version)
         WHERE t.tag = 'epoch' AND m.metric = 'fp' AND m.group_by IS NULL ORDER BY t.number",
    );
    assert_eq!(column(&curve, "number"), [9.0, 10.0, 11.0]);
    assert_eq!(column(&curve, "value"), [3.0, 1.0, 1.0]);
    assert_eq!(
        scratch.sql("SELECT tag, value, number FROM tags ORDER BY tag"),
        json!([{"tag": "epoch", "value": "11", "number": 11.0}, {"tag": "note", "value": "it's=007", "number": null}])
    );

    eval(&scratch, "wide.csv --labels labels.csv --name plain");
    for command in ["compare plain run", "report run --output run.html", "gc", "verify"] {
        scratch.ok(&words(command));
    }
    eval(&scratch, "scores.csv --labels labels.csv --name run");
    assert_eq!(scratch.sql("SELECT tag FROM tags"), json!([]));
}

#[test]
fn a_tag_has_one_key_and_one_value() {
    let scratch = folder(&[]);
    for (tags, problem) in
        [("epoch", "not KEY=VALUE"), ("=3", "not KEY=VALUE"), ("a=1 --tag a=2", "`a` is given twice")]
    {
        assert_contains(
            &refusal(&scratch, &format!("scores.csv --labels labels.csv --tag {tags}")),
            &[problem],
        );
    }
}
