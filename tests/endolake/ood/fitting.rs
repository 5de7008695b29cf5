use serde_json::{Value, json};

use super::{column, computed, project, write_noisy};
use crate::support::{assert_close, assert_contains};

const FITTED: &str = "fit = { temperature = true }\n[ood.b]\nmodel = 'm'\ndetectors = ['vim', 'msp']\n[evaluations.e]\nmodel = 'm'\n";

#[test]
fn predictions_get_calibrated_probabilities_and_the_scores_of_the_benchmark() {
    let scratch = project(FITTED);
    let run = scratch.json(&["run"]);
    let vim = &run["ood"]["b"]["results"][0];
    assert_eq!([&vim["detector"], &vim["ood_set"]], ["vim", "near"]);
    assert_eq!([&vim["n_id"], &vim["n_ood"]], [16, 4]);
    assert_eq!([&vim["auroc"], &vim["ood_rejected"], &vim["id_accuracy"]], [1.0; 3]);

    let rejected = scratch.sql(
        "SELECT split, array_has(labels, 'Pylorus') AS unknown, avg(CAST(is_ood AS DOUBLE)) AS share, max(ood_score) AS top \
         FROM predictions JOIN frames USING (frame_key) WHERE split <> 'train' GROUP BY 1, 2 ORDER BY 1, 2",
    );
    assert_eq!(column(&rejected, "share"), [vim["id_rejected"].clone(), json!(1.0), json!(0.0), json!(1.0)]);
    // 95% of 16 validation frames rounds up to all of them.
    let fit = &scratch.sql("SELECT * FROM fits")[0];
    assert_eq!([&fit["ood_threshold"], &vim["threshold"]], [&rejected[2]["top"]; 2]);

    let frame = &scratch.sql("SELECT logits[2] - logits[1] AS gap, lesion_logit FROM predictions LIMIT 1")[0];
    let calibrated = frame["gap"].as_f64().unwrap() / fit["temperature"].as_f64().unwrap();
    assert_close(&frame["lesion_logit"], calibrated, 1e-3);

    let stored = scratch.sql("SELECT detector, tuned FROM ood_detectors ORDER BY detector DESC");
    assert_eq!(
        (stored.as_array().unwrap().len(), &stored[0]),
        (16, &json!({"detector": "vim", "tuned": ["d"]}))
    );
    let binned =
        scratch.sql("SELECT sum(frames) AS n FROM ood_histograms GROUP BY detector, ood_set ORDER BY n");
    assert_eq!(column(&binned, "n"), [4, 4, 16, 16]);
    assert_contains(
        &scratch.ok(&["run"]).stdout,
        &["OOD benchmark b", " near ", "fpr95_ood", "ViM", "100.00"],
    );

    let knn = ["run", "--set", "models.m.fit={ detector = 'knn', detectors = ['knn'], set = { knn.k = 1 } }"];
    assert_eq!(computed(&scratch.json(&knn)), ["fit", "infer", "evaluate"]);
    let nearest = scratch
        .sql("SELECT max(ood_score) AS top FROM predictions WHERE video_id = 'v0' AND frame_number < 16");
    assert_eq!(nearest, json!([{"top": 0.0}]));
    scratch.ok(&["run", "--set", "models.m.fit.detector=none"]);
    assert_eq!(scratch.sql("SELECT max(ood_score) AS top FROM predictions"), json!([{"top": Value::Null}]));
}

#[test]
fn test_frames_choose_nothing() {
    let scratch = project(&FITTED.replace("temperature = true", "temperature = true, detectors = ['vim']"));
    let chosen =
        |run: &Value| ["settings", "threshold"].map(|name| column(&run["ood"]["b"]["results"], name));
    let before = scratch.json(&["run"]);
    write_noisy(&scratch, "images/test/Normal/v2_0.png", [0, 220, 0], 1);
    write_noisy(&scratch, "images/test/Pylorus/v2_16.png", [90, 90, 90], 9999);
    let after = scratch.json(&["run"]);
    assert_eq!(computed(&after), ["ingest", "audit", "ood", "infer", "evaluate"]);
    assert_eq!(chosen(&after), chosen(&before));
    assert_ne!(after["ood"]["b"]["results"][0]["auroc"], 1.0);

    scratch.write("copy.toml", scratch.read("pipeline.toml") + "[datasets.copy]\nimages = 'images'\n");
    let set = "ood.b.sets.again={ dataset = 'copy', classes = ['Pylorus'] }";
    assert_contains(&scratch.error(&["run", "copy.toml", "--set", set]), &["`again`", "tuned on"]);
    let known = "ood.b.sets.near.classes=['Polyp']";
    assert_contains(&scratch.error(&["run", "--set", known]), &["knows the class `Polyp`"]);
}

#[test]
fn without_tuning_every_unknown_frame_may_be_judged() {
    let scratch = project(FITTED);
    let near = "ood.b.sets.near.splits=['validation', 'test']";
    let run = scratch.json(&["run", "--set", "ood.b.tune=false", "--set", near]);
    let unknown = "SELECT count(*) AS n FROM frames WHERE array_has(labels, 'Pylorus') AND split <> 'train'";
    assert_eq!(run["ood"]["b"]["results"][0]["n_ood"], scratch.sql(unknown)[0]["n"]);

    let vim = |run: &Value| run["ood"]["b"]["results"][0].clone();
    let untuned = || scratch.json(&["run", "--set", "ood.b.tune=false"]);
    let before = untuned();
    write_noisy(&scratch, "images/validation/Pylorus/v1_16.png", [90, 90, 90], 9999);
    let after = untuned();
    assert!(computed(&after).contains(&"ingest") && !computed(&after).contains(&"ood"));
    assert_eq!(vim(&after), vim(&before));
}

#[test]
fn a_file_that_judges_on_what_chose_or_has_a_mistake_is_refused() {
    let scratch = project(FITTED);
    for (change, expected) in [
        ("ood.b.sets.near.splits=['val']", "tuned on the split `validation`"),
        ("evaluations.e.split=validation", "fitted on this very split"),
        ("models.m.fit.split=test", "unknown key `models.m.fit.split`"),
        ("ood.b.split=validation", "unknown key `ood.b.split`"),
        ("ood.b.detectors=['vin']", "unknown detector `vin`"),
        ("ood.b.set.vim.dim=3", "ViM has vim.d"),
        ("ood.b.set.knn.k=3", "not among the detectors"),
        ("ood.b.sets.far.dataset=cifar", "no dataset `cifar`"),
        ("ood.b.sets.far.datset=d", "`dataset`"),
        ("models.m.fit.detector=odin", "needs images"),
    ] {
        assert_contains(&scratch.error(&["run", "--set", change]), &[expected]);
    }
    // Training the whole network chooses an epoch on validation, even with no `fit`.
    let scratch = project("[evaluations.e]\nmodel = 'm'\nsplit = 'validation'\n");
    assert_contains(&scratch.error(&["run", "--set", "models.m.train.layers=all"]), &["this very split"]);
}

#[test]
fn fit_warns_when_its_detector_takes_noise_for_a_frame() {
    let scratch = project("");
    let notes =
        |detector: &str| scratch.ok(&["run", "--set", &format!("models.m.fit.detector={detector}")]).stderr;
    // Noise is grey on the whole, so the logits take it for a normal frame. Its features are like no frame's.
    assert_contains(&notes("msp"), &["cannot tell plain noise from validation frames"]);
    assert!(!notes("mds").contains("noise"));
}
