use serde_json::json;

use super::{Scores, table, true_label, validation_and_test};
use crate::pipeline::{project, stages};
use crate::support::{Scratch, assert_contains, column, words};

const RELEASES: &str = r#"
version = 1

[evaluations.nightly]
releases = "runs/*/test.csv"
fit = { predictions = "{release}/validation.csv", smooth = true }
min_segment = 5
bootstrap = 0
baseline = "v1"
gates = ["auroc>=0.5", "delta.auroc>=-0.05"]
report = "reports/report.html"
"#;

#[test]
fn releases_of_predictions_are_fitted_judged_and_compared_once() {
    let scratch = Scratch::new();
    scratch.write("project/pipeline.toml", RELEASES);
    let release = |name: &str, test: String| {
        scratch.write(&format!("project/runs/{name}/validation.csv"), table(Scores::One, 1, true_label));
        scratch.write(&format!("project/runs/{name}/test.csv"), test);
    };
    let (run, good) = (words("run project/pipeline.toml --format json"), table(Scores::One, 2, true_label));
    release("v1", good.clone());
    let dry = scratch.ok(&[&run[..], &["--dry-run"]].concat()).json();
    assert_eq!(stages(&dry, "pending"), ["fit", "evaluate"]);
    let first = scratch.ok(&run).json();
    assert_eq!(stages(&first, "computed"), ["fit", "evaluate"]);
    let by_hand = "eval project/runs/v1/test.csv --fit nightly,v1 --min-segment 5 --bootstrap 0";
    assert_eq!(first["evaluations"]["nightly,v1"]["metrics"], scratch.json(&words(by_hand))["metrics"]);
    assert_contains(&scratch.read("project/reports/report-nightly,v1.html"), &["not for live use"]);

    let blind = |line: &str| {
        format!(
            "{},{}\n",
            line.rsplit_once(',').unwrap().0,
            if line.ends_with('e') { "score" } else { "0.5" }
        )
    };
    release("v2", good.lines().map(blind).collect());
    assert_eq!(stages(&scratch.run(&run).expect_code(1).json(), "computed"), ["fit", "evaluate", "compare"]);
    release("v10", good);
    scratch.ok(&run);
    assert_eq!(stages(&scratch.ok(&run).json(), "computed"), [""; 0]);
    let history = scratch.sql(
        "SELECT evaluation, passed, split_part(baseline, '@', 1) AS against FROM history ORDER BY sequence",
    );
    assert_eq!(column(&history, "evaluation"), ["nightly,v1", "nightly,v2", "nightly,v10"]);
    assert_eq!(column(&history, "passed"), [true, false, true]);
    assert_eq!(column(&history, "against")[1..], ["nightly,v1"; 2]);
}

#[test]
fn an_evaluation_takes_the_flags_of_eval_as_keys_and_names_a_wrong_one() {
    let scratch = validation_and_test(Scores::One);
    scratch.write("runs/v1.csv", "v,1,0.1\nv,2,0.9\n");
    scratch.write("labels.csv", "video,frame,truth\nv,1,clean\nv,2,Polyp\n");
    scratch.ok(&words("fit validation.csv --name stored --threshold 0.25"));
    scratch.write(
        "pipeline.toml",
        r#"version = 1
        [evaluations.e]
        releases = "runs"
        labels = "labels.csv"
        header = ["video", "frame", "score"]
        column = { label = "truth" }
        synonym = { clean = "Normal" }
        fit = "stored""#,
    );
    let judged = &scratch.json(&["run"])["evaluations"]["e,v1"];
    assert_eq!([&judged["metrics"]["auroc"], &judged["settings"]["threshold"]], [1.0, 0.25]);

    scratch.write("pipeline.toml", "version = 1\n[evaluations.e]\npredictions = 'test.csv'");
    for (change, expected) in [
        ("lables=a.csv", "`labels`"),
        ("model=m", "takes no `model`"),
        ("fit.smooth=true", "`evaluations.e.fit` needs the key `predictions`"),
        ("fit={ predictions = 'validation.csv', smoth = true }", "`smooth`"),
        ("fit={ predictions = 'test.csv' }", "cannot be judged on them"),
        ("fit=true", "the name of a stored fit"),
        ("scores=logits", "`logit`"),
    ] {
        assert_contains(&scratch.error(&["run", "--set", &format!("evaluations.e.{change}")]), &[expected]);
    }
}

#[test]
fn a_model_in_the_lake_is_smoothed_by_its_fit_in_run_and_in_eval() {
    let scratch = project();
    let run = scratch.json(&words("run --set models.m.fit.smooth=true"));
    let judged = &run["evaluations"]["e"];
    assert_eq!(judged["looks_ahead"], true);
    let scores = "SELECT bool_and(e.raw_p_lesion = p.p_lesion) AS kept, bool_and(e.p_lesion <> p.p_lesion) AS smoothed \
                  FROM evaluated_frames e JOIN predictions p USING (frame_key)";
    assert_eq!(scratch.sql(scores), json!([{"kept": true, "smoothed": true}]));

    let by_hand = scratch.json(&words("eval --dataset d --model m --min-segment 2"));
    assert_eq!(by_hand["settings"]["threshold"], scratch.sql("SELECT threshold FROM fits")[0]["threshold"]);
    assert_eq!(by_hand["metrics"], judged["metrics"]);
    assert_contains(&scratch.error(&words("eval --dataset d --model m --split all")), &["fitted on 1 video"]);
    scratch.write("p.csv", table(Scores::One, 1, true_label));
    assert_contains(&scratch.error(&words("eval p.csv --fit m")), &["belongs to a model"]);
}
