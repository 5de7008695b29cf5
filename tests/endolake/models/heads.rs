use serde_json::json;

use super::vectors;
use crate::pipeline::project;
use crate::support::{assert_contains, words};

#[test]
fn a_head_with_a_hidden_layer_trains_on_stored_features_and_is_fitted_exported_and_judged() {
    let scratch = project();
    scratch.ok(&words("run pipeline.toml"));
    scratch.ok(&words("train --dataset d --name mlp --weights m --layers head --hidden 12 --mixup vanilla --learning-rate 0.01"));
    assert_contains(&scratch.error(&words("eval --dataset d --model mlp")), &["run `endolake infer`"]);
    assert_eq!(scratch.json(&words("infer --dataset d --model mlp"))[0]["inferred_frames"], 0);

    // A later fit counts without another `infer`.
    scratch.ok(&words("fit --dataset d --model mlp --detector vim --set vim.d=4"));
    let judged = |flags: &str| {
        scratch.json(&words(&format!("eval --dataset d --model mlp {flags}")))["metrics"].clone()
    };
    let test = judged("--name held-out --report r.html --gate auroc>=1");
    assert_eq!(
        [&test["frames"], &judged("--split train")["frames"], &judged("--split all")["frames"]],
        [8, 16, 32]
    );
    let scored =
        scratch.sql("SELECT count(ood_score) AS n FROM evaluated_frames WHERE evaluation = 'held-out'");
    assert_eq!(scored, json!([{"n": 8}]));
    scratch.run(&words("eval --dataset d --model mlp --gate tp>=5")).expect_code(1);
    assert_contains(&scratch.error(&words("eval --dataset d --model mlp --split tset")), &["`test`"]);
    assert_contains(
        &scratch.error(&words("eval --dataset d --model mlp --labels labels.csv")),
        &["cannot be used with"],
    );

    scratch.ok(&words("export models -o mlp.safetensors --name mlp"));
    scratch.ok(&words("infer --dataset d --model mlp.safetensors --name again --size 16"));
    assert_eq!(vectors(&scratch, "logits", "again"), vectors(&scratch, "logits", "mlp"));
    let moved = scratch.ok(&words("infer --dataset d --model mlp.safetensors --name mlp --size 8"));
    assert_contains(&moved.stderr, &["its earlier fit does not count"]);
}
