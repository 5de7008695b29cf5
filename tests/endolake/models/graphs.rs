//! ONNX files with metadata, a normalisation of their own, or probabilities for outputs, worked by hand.

use endolake_frames::kind;
use endolake_lake::{Lake, Recipe};
use serde_json::json;

use super::peers::use_pythons_runtime;
use super::{doubts, four_frames, vectors};
use crate::support::{Scratch, assert_contains, finish, project_file, python, words};

const TWO: &str = "--classes Normal,Polyp";
const PLAIN: &str = "--size 32 --filter bilinear --mean 0,0,0 --std 1,1,1";
const WITH_ENERGY: &str = r#"version = 1
datasets.more = { images = "more", allow_leakage = true, split = { by = "frame", validation = 0.3, test = 0.3 } }
models.merged = { weights = "merged.onnx", dataset = "more", classes = ["Normal", "Polyp"], fit = { detector = "energy" } }
"#;

fn with_graphs() -> Scratch {
    let mut scratch = four_frames();
    let script = project_file("tests/endolake/models/save_graphs.py");
    finish(python().current_dir(scratch.path("")).arg(script)).expect_code(0);
    use_pythons_runtime(&mut scratch);
    scratch
}

/// Every graph gives a polyp the log-odds 10 · red − 5, for a red from 0 to 1. Returns what `infer` says.
#[track_caller]
fn check_scores(scratch: &Scratch, model: &str, flags: &str) -> String {
    let said = scratch.ok(&words(&format!("infer --dataset d --name m --model {model} {flags}"))).stderr;
    let logits = vectors(scratch, "logits", "m");
    assert_eq!(logits.len(), 4);
    for (row, red) in logits.iter().zip([0.0, 10.0, 240.0, 250.0]) {
        assert!((row[1] - row[0] - (10.0 * red / 255.0 - 5.0)).abs() < 1e-3, "{model}: {row:?} for {red}");
    }
    said
}

#[track_caller]
fn refusal(scratch: &Scratch, model: &str) -> String {
    scratch.error(&words(&format!("infer --dataset d --model {model}")))
}

#[test]
#[ignore = "needs Python"]
fn metadata_is_used_refused_or_named() {
    let scratch = with_graphs();
    assert_contains(&check_scores(&scratch, "ultralytics.onnx", ""), &["the shorter side to 32"]);
    assert_eq!(scratch.sql("SELECT classes FROM models"), json!([{"classes": ["Normal", "Polyp"]}]));
    assert_eq!(doubts(&scratch, "m"), None);
    for model in ["ultralytics.onnx", "m"] {
        assert_contains(&refusal(&scratch, &format!("{model} --classes Polyp,Normal")), &["another order"]);
    }
    assert_contains(&refusal(&scratch, "detector.onnx"), &["`task` `detect`"]);

    check_scores(&scratch, "bgr.onnx", PLAIN);
    assert_contains(&doubts(&scratch, "m").unwrap(), &["`Image.BitmapPixelFormat` in its metadata"]);
}

#[test]
#[ignore = "needs Python"]
fn a_graph_that_normalises_its_input_gets_no_second_normalisation() {
    let scratch = with_graphs();
    for (model, range) in [("rescales.onnx", 255), ("subtracts.onnx", 255), ("standardises.onnx", 1)] {
        assert_contains(&check_scores(&scratch, model, TWO), &[&format!("so it takes 0 to {range}")]);
    }
    scratch.ok(&words(&format!("infer --dataset d --name m --model rescales.onnx {TWO} {PLAIN}")));
    let advice = "--mean 0,0,0 --std 0.003921569,0.003921569,0.003921569";
    assert_contains(&doubts(&scratch, "m").unwrap(), &["a second time", advice]);
    check_scores(&scratch, "m", advice);
    assert_eq!(doubts(&scratch, "m"), None);
}

#[test]
#[ignore = "needs Python"]
fn probabilities_get_no_second_activation() {
    let scratch = with_graphs();
    for model in ["merged.onnx", "function.onnx", "by_hand.onnx"] {
        assert_contains(&check_scores(&scratch, model, &format!("{TWO} {PLAIN}")), &["log-probabilities"]);
    }
    for model in ["sigmoid_function.onnx", "merged_sigmoids.onnx", "tanh.onnx", "percent.onnx"] {
        assert_contains(&refusal(&scratch, model), &["holds probabilities", "export the logits"]);
    }
    assert_contains(&refusal(&scratch, "over_batch.onnx"), &["does not run over an image's classes"]);

    for frame in 0..20 {
        let (class, red) = [("Normal", frame), ("Polyp", 200 + frame)][usize::from(frame % 2)];
        scratch.write_png(&format!("more/{class}/v{frame}_0.png"), 32, |_, _| [red, 0, 0]);
    }
    scratch.write("pipeline.toml", WITH_ENERGY);
    assert_contains(&scratch.run(&["run"]).expect_code(2).stderr, &["Energy needs logits"]);
}

#[test]
#[ignore = "needs Python"]
fn a_folder_whose_external_data_changed_is_never_served_from_the_lake() {
    let scratch = with_graphs();
    let infer = |model: &str| {
        scratch.ok(&words(&format!("infer --dataset d --model {model} {TWO} {PLAIN}")));
        scratch.json(&words("eval --dataset d --model saved"))["metrics"]["tp"].clone()
    };
    assert_eq!([infer("saved"), infer("saved")], [2.0, 2.0]);
    std::fs::copy(scratch.path("blind/model.onnx.data"), scratch.path("saved/model.onnx.data")).unwrap();
    assert_contains(&refusal(&scratch, "saved"), &["other weights", "./saved"]);
    assert_eq!(infer("./saved"), 0.0);
}

#[test]
#[ignore = "needs Python"]
fn a_graph_that_an_earlier_release_imported_runs_and_is_doubted_until_it_is_given_again() {
    let scratch = with_graphs();
    check_scores(&scratch, "ultralytics.onnx", "");
    let lake = Lake::open(scratch.path(".endolake").to_str().unwrap(), &endolake_metrics::TABLES).unwrap();
    let model = lake.resolve(kind::MODEL, "m").unwrap();
    let early = lake.build(Recipe::new(kind::MODEL, "2").input("weights", "a hash"), |draft| {
        draft.write_blob("model.safetensors", &lake.read_blob(&model, "model.safetensors")?)?;
        Ok(model.details.clone())
    });
    lake.set_name("m", &early.unwrap().artifact).unwrap();

    check_scores(&scratch, "m", "");
    assert_contains(&doubts(&scratch, "m").unwrap(), &["an earlier release", "its file again"]);
    check_scores(&scratch, "ultralytics.onnx", "");
    assert_eq!(doubts(&scratch, "m"), None);
}
