use std::fs;

use endolake_nn::Weights;
use serde_json::{Value, json};

use crate::models::{file, head, redness};
use crate::pipeline::{project, stages, videos_inferred};
use crate::report::embedded_data;
use crate::support::{Scratch, assert_contains, column, words};

const NIGHTLY: &str = r#"
version = 1

[datasets.ward]
releases = "releases/*/labels.csv"
metadata = "{release}/labels.csv"
images = "{release}/frames"
split = { all = "test" }

[models.net]
releases = "models/*.safetensors"
classes = ["Normal", "Polyp"]
size = 16
filter = "bilinear"
mean = [0.5, 0.5, 0.5]
std = [0.5, 0.5, 0.5]

[evaluations.nightly]
baseline = "last-passed"
model = "net"
dataset = "ward"
min_segment = 1
bootstrap = 0
gates = ["delta.recall>=0"]
report = "reports/report.html"
"#;

/// A model that alerts on every frame, or on none.
fn release_model(scratch: &Scratch, name: &str, lesion_logit: f32) {
    let weights = Weights::random(18, 2, 1).unwrap().with_head(&[0.0; 1024], &[0.0, lesion_logit]).unwrap();
    scratch.write(&format!("models/{name}.safetensors"), weights.to_safetensors().unwrap());
}

/// Videos of a normal frame and a polyp.
fn release_data(scratch: &Scratch, name: &str, videos: std::ops::Range<usize>) {
    let mut labels = "video_id,frame_number,label\n".to_owned();
    for video in videos {
        for (frame, class) in ["Normal", "Polyp"].into_iter().enumerate() {
            labels += &format!("v{video},{frame},{class}\n");
            scratch.write_png(&format!("releases/{name}/frames/v{video}_{frame}.png"), 4, |_, _| {
                [video as u8, frame as u8, 9]
            });
        }
    }
    scratch.write(&format!("releases/{name}/labels.csv"), labels);
}

/// The pairs that a run has evaluated anew.
fn run(scratch: &Scratch, code: i32) -> Vec<Value> {
    run_with(scratch, "", code)
}

fn start(scratch: &Scratch) -> Vec<Value> {
    run_with(scratch, "--accept no-baseline", 0)
}

fn run_with(scratch: &Scratch, options: &str, code: i32) -> Vec<Value> {
    let run = scratch.run(&words(&format!("run --format json {options}"))).expect_code(code).json();
    let steps = run["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["stage"] == "evaluate" && step["status"] == "computed")
        .map(|step| step["name"].clone())
        .collect()
}

fn history(scratch: &Scratch) -> Vec<Value> {
    let line = "concat_ws(' ', evaluation, passed, split_part(baseline, '@', 1))";
    column(&scratch.sql(&format!("SELECT trim({line}) AS line FROM history ORDER BY sequence")), "line")
}

#[test]
fn each_new_pair_is_judged_once_against_the_last_that_passed() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY);
    release_data(&scratch, "2026-01", 0..2);
    fs::create_dir_all(scratch.path("models")).unwrap();
    assert_contains(&scratch.error(&["run"]), &["`models.net`", "nothing matches"]);
    release_model(&scratch, "v8", 1.0);
    assert_eq!(start(&scratch), ["nightly,2026-01,v8"]);

    release_model(&scratch, "v9", -1.0);
    assert_eq!(run(&scratch, 1), ["nightly,2026-01,v9"]);
    // The newest release still fails, and is not judged again.
    assert!(run(&scratch, 1).is_empty());
    release_model(&scratch, "v10", 2.0);
    // A release without its labels is still being uploaded.
    scratch.write("releases/2026-03/frames/v0_0.png", "half");
    assert_eq!(run(&scratch, 0), ["nightly,2026-01,v10"]);

    // Other videos altogether, for the newest model alone.
    release_data(&scratch, "2026-02", 2..4);
    scratch.write("pipeline.toml", NIGHTLY.replace("size = 16", "size = 16\nkeep_latest = 1"));
    assert_eq!(run(&scratch, 0), ["nightly,2026-02,v10"]);
    assert_eq!(
        history(&scratch),
        [
            "nightly,2026-01,v8 true",
            "nightly,2026-01,v9 false nightly,2026-01,v8",
            "nightly,2026-01,v10 true nightly,2026-01,v8",
            "nightly,2026-02,v10 true nightly,2026-01,v10",
        ]
    );
    assert_eq!(
        column(&scratch.sql("SELECT * FROM history ORDER BY sequence"), "lesion_sensitivity"),
        [1.0, 0.0, 1.0, 1.0]
    );
    assert_eq!(fs::read_dir(scratch.path("reports")).unwrap().count(), 4);
    let report = embedded_data(&scratch.read("reports/report-nightly,2026-02,v10.html"));
    assert_eq!(column(&report["history"], "passed"), [true, false, true, true]);
    assert_contains(&report["warnings"].to_string(), &["not paired"]);
    assert_eq!(videos_inferred(&scratch), 4);
}

#[test]
fn a_release_that_adds_one_video_to_a_hundred_and_relabels_another_infers_one() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY);
    release_model(&scratch, "v1", 1.0);
    release_data(&scratch, "1", 0..100);
    start(&scratch);
    assert_eq!(videos_inferred(&scratch), 100);

    release_data(&scratch, "2", 0..101);
    scratch.write(
        "releases/2/labels.csv",
        scratch.read("releases/2/labels.csv").replace("v7,0,Normal", "v7,0,Polyp"),
    );
    assert_contains(&scratch.ok(&["run"]).stderr, &["inferring 2 frames"]);
    assert_eq!(videos_inferred(&scratch), 101);
    let found =
        scratch.sql("SELECT value FROM metrics WHERE metric = 'tp' AND group_by IS NULL ORDER BY evaluation");
    assert_eq!(found, json!([{"value": 100.0}, {"value": 102.0}]));
    assert!(stages(&scratch.json(&["run"]), "computed").is_empty());
}

#[test]
fn an_evaluation_that_changes_in_place_can_be_its_own_series() {
    let scratch = project();
    scratch.write(
        "pipeline.toml",
        scratch.read("pipeline.toml") + "baseline = 'last-passed'\ngates = ['delta.fp<=0']\n",
    );
    assert_contains(&scratch.ok(&words("run --accept no-baseline")).stdout, &["skipped"]);
    scratch.run(&words("run --set evaluations.e.threshold=0")).expect_code(1);
    scratch.ok(&words("run --set evaluations.e.threshold=1"));
    assert_eq!(history(&scratch), ["e true", "e false e", "e true e"]);
    assert_eq!(scratch.sql("SELECT count(DISTINCT baseline) AS n FROM history"), json!([{"n": 1}]));
    assert_contains(&scratch.error(&words("run --set datasets.d.releases=images")), &["{release}"]);
    assert_contains(
        &scratch.error(&words("run --set datasets.d.release=images")),
        &["Did you mean `releases`"],
    );
}

#[test]
fn a_rollback_is_held_to_what_it_replaces_and_an_old_release_never_to_its_successor() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY);
    release_data(&scratch, "d", 0..2);
    release_model(&scratch, "v1", -1.0);
    release_model(&scratch, "v2", 1.0);
    start(&scratch);
    assert_eq!(history(&scratch).len(), 2);
    scratch.write(
        "releases/d/labels.csv",
        scratch.read("releases/d/labels.csv").replace("v0,0,Normal", "v0,0,Polyp"),
    );
    run(&scratch, 0);
    assert_eq!(history(&scratch)[2..], ["nightly,d,v1 true", "nightly,d,v2 true nightly,d,v1"]);

    let in_place = project();
    in_place.write(
        "pipeline.toml",
        in_place.read("pipeline.toml") + "baseline = 'last-passed'\ngates = ['delta.fp<=0']\n",
    );
    for (threshold, code) in [(0, 0), (1, 0), (0, 1)] {
        in_place
            .run(&words(&format!("run --accept no-baseline --set evaluations.e.threshold={threshold}")))
            .expect_code(code);
    }
}

#[test]
fn a_failure_outlasts_a_broken_run_and_a_damaged_history() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY);
    release_data(&scratch, "d", 0..2);
    release_model(&scratch, "v1", 1.0);
    start(&scratch);
    release_model(&scratch, "v2", -1.0);
    release_model(&scratch, "v3", 2.0);
    let obstacle = scratch.path("reports/report-nightly,d,v3.html");
    fs::create_dir(&obstacle).unwrap();
    assert_contains(&scratch.error(&["run"]), &["cannot write"]);
    fs::remove_dir(obstacle).unwrap();
    run(&scratch, 1);

    release_model(&scratch, "v4", -2.0);
    scratch.write("pipeline.toml", NIGHTLY.replace("size = 16", "size = 16\nkeep_latest = 1"));
    run(&scratch, 1);
    let files = scratch.json(&words("tables history --files"));
    fs::remove_file(files[0]["path"].as_str().unwrap()).unwrap();
    scratch.run(&words("verify --repair")).expect_code(1);
    run(&scratch, 1);
    assert_eq!(history(&scratch)[3], "nightly,d,v4 false nightly,d,v3");
}

#[test]
fn a_release_of_a_model_or_of_data_that_cannot_be_read_does_not_stop_the_others() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY);
    release_data(&scratch, "1", 0..2);
    release_model(&scratch, "v1", 1.0);
    scratch.write("models/v2.safetensors", "cut off");
    release_data(&scratch, "2", 2..4);
    scratch.write("releases/2/frames/v2_0.png", "cut off");
    let screen = scratch.run(&words("run --accept no-baseline")).expect_code(1).stdout;
    assert_eq!(screen.matches("unreadable").count(), 2, "{screen}");
    assert_eq!(history(&scratch), ["nightly,1,v1 true"]);
}

#[test]
fn the_model_in_use_is_watched_for_drift_and_no_data_release_stands_in_for_it() {
    let scratch = Scratch::new();
    let named = NIGHTLY
        .replace("last-passed", "v1")
        .replace("delta.recall>=0", "delta.recall>=0\", \"drift.alert_share<=0.1");
    scratch.write(
        "pipeline.toml",
        named.replace("0.5, 0.5, 0.5]\nstd = [0.5, 0.5, 0.5", "0, 0, 0]\nstd = [1, 1, 1"),
    );
    scratch.write("models/v1.safetensors", file(&[("", &redness()), ("", &head("fc", &[-1.0, 1.0]))]));
    // The red of a frame is its video's number.
    release_data(&scratch, "1", 0..2);
    assert_eq!(scratch.json(&["run"])["verdict"], "none");
    release_data(&scratch, "2", 250..252);
    let run = scratch.run(&words("run --format json")).expect_code(1).json();
    let gates = &run["evaluations"]["nightly,2,v1"]["gates"];
    assert_eq!((column(gates, "judged"), &gates[1]["value"]), (vec![json!(false), json!(true)], &json!(1.0)));

    assert_contains(&scratch.error(&words("run --set evaluations.nightly.baseline='1'")), &["`1`"]);
}

#[test]
fn a_model_knows_its_classes_however_the_labels_spell_them() {
    let scratch = Scratch::new();
    scratch.write("pipeline.toml", NIGHTLY.replace("\"Polyp\"", "\"foreign_body\""));
    release_data(&scratch, "d", 0..2);
    scratch.write(
        "releases/d/labels.csv",
        scratch.read("releases/d/labels.csv").replace("Polyp", "Foreign Body"),
    );
    release_model(&scratch, "v1", 1.0);
    start(&scratch);
    let found = scratch.sql("SELECT sum(frames) AS n FROM confusion WHERE true_class = predicted_class");
    assert_eq!(found, json!([{"n": 2}]));
}
