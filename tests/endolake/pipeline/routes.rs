//! The routes and precisions of a GPU, on the CPU, and `doctor`.

use serde_json::json;

use super::{project, stages};
use crate::support::{Scratch, assert_close, assert_contains, column, finish, words};

fn lesion_probabilities(scratch: &Scratch) -> Vec<f64> {
    let rows = scratch.sql("SELECT p_lesion FROM predictions ORDER BY frame_key");
    column(&rows, "p_lesion").iter().map(|p| p.as_f64().unwrap()).collect()
}

#[test]
fn the_route_is_recorded_and_only_the_precision_makes_new_features() {
    let scratch = project();
    let run = |precision: &str, route: &str| {
        scratch.json(&words(&format!("run --set compute.route={route} --set compute.precision={precision}")))
    };
    let recorded =
        || scratch.sql("SELECT DISTINCT route, starts_with(device, 'cpu (') AS on_cpu FROM features");
    run("f32", "tuned");
    let expected = lesion_probabilities(&scratch);
    assert!(!stages(&run("f32", "plain"), "computed").contains(&"infer"));
    assert_eq!(recorded(), json!([{"route": "tuned", "on_cpu": true}]));

    for (precision, tolerance) in [("f16", 0.01), ("bf16", 0.05)] {
        assert!(stages(&run(precision, "plain"), "computed").contains(&"infer"));
        assert_eq!(recorded(), json!([{"route": "plain", "on_cpu": true}]));
        let actual = lesion_probabilities(&scratch);
        assert_ne!(actual, expected);
        actual
            .iter()
            .zip(&expected)
            .for_each(|(actual, expected)| assert_close(&json!(actual), *expected, tolerance));
    }
    assert_contains(&scratch.error(&words("infer --dataset d --model m --route fast")), &["tuned or plain"]);
}

#[test]
fn training_in_bf16_makes_another_model_and_f16_trains_in_f32() {
    let scratch = project();
    scratch.ok(&words("run --until datasets"));
    let command =
        |more: &str| format!("train --dataset d --name n --size 8 --epochs 1 --learning-rate 0.001 {more}");
    let train = |more: &str| scratch.json(&words(&command(more)))[0]["artifact"].take();
    let single = train("--precision f16");
    assert_eq!(train("--precision f32"), single);
    assert_contains(&scratch.error(&words(&command("--precision bf16"))), &["bf16 needs a GPU"]);
    assert_ne!(train("--precision bf16 --route plain"), single);
}

#[test]
fn doctor_checks_the_plain_route_and_needs_neither_a_gpu_nor_ffmpeg() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&words("doctor --device cpu --format json"));
    let found = finish(command.env("PATH", "")).expect_code(0).json();
    assert_eq!(found["passed"], true);
    assert_eq!(found["software"][1], json!({"name": "ffmpeg", "version": "none"}));
    assert_contains(&found["notes"].to_string(), &["apt install ffmpeg"]);
    assert_eq!(column(&found["routes"], "route"), ["tuned", "plain"]);
    let quantities = column(&found["routes"][1]["checks"], "quantity");
    assert!(
        ["logits", "input gradients", "weight updates"].iter().all(|name| quantities.contains(&json!(name)))
    );

    let timed = scratch.ok(&words("doctor --device cpu --route tuned --bench")).stdout;
    assert_contains(&timed, &["the reference", "f32 inference, batch", "f32 training, batch 16", "frames/s"]);
    assert_contains(&scratch.error(&words("doctor --device cuda:99")), &["cannot use cuda:99"]);
}
