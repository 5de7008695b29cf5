//! A model with a sigmoid for each class, from ingest to the verdict.

use endolake_nn::Weights;
use serde_json::json;

use crate::support::{Scratch, assert_close, assert_contains, column, words};

const PIPELINE: &str = r#"
version = 1

[datasets.d]
metadata = "labels.csv"
images = "images"
split = { by = "given" }
lesion = ["blood", "ulcer"]

[models.m]
dataset = "d"
size = 16
multi_label = true
train = TRAIN
fit = { threshold = "youden", temperature = true }

[evaluations.e]
model = "m"
gates = ["lesion_sensitivity[finding=*]>=1", "specificity[finding=*]>=1", "auroc[context=colon]>=1"]
"#;

/// Blood is red and an ulcer is blue, alone or together. One lesion of the test video has no pixels.
fn project(train: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut labels = "video_id,frame_number,split,colon,blood,ulcer\n".to_owned();
    for (video, split) in ["train", "train", "validation", "test"].into_iter().enumerate() {
        for frame in 0..16 {
            let (blood, ulcer) = (u8::from((4..12).contains(&frame)), u8::from(frame >= 8));
            labels += &format!("v{video},{frame},{split},1,{blood},{ulcer}\n");
            let green = |x: usize, y: usize| (60 + video + 4 * (frame % 4) + (x * y) % 7) as u8;
            let colour = |x, y| [30 + 200 * blood, green(x, y), 30 + 200 * ulcer];
            scratch.write_png(&format!("images/v{video}_{frame}.png"), 16, colour);
        }
    }
    scratch.write("labels.csv", labels + "v3,20,test,1,1,0\nv3,21,test,1,1,0\n");
    scratch.write("pipeline.toml", PIPELINE.replace("TRAIN", train));
    scratch
}

#[test]
fn a_head_learns_both_findings_and_each_gets_its_threshold() {
    let scratch = project(r#"{ layers = "head", l2 = 0.01 }"#);
    let run = scratch.run(&words("run pipeline.toml --format json")).expect_code(1).json();
    let result = &run["evaluations"]["e"];
    assert_eq!(column(&result["gates"], "passed"), [false, true, true]);
    assert_contains(&result["gates"][0]["why"].to_string(), &["1 of 2 groups", "`blood`"]);
    assert_eq!(result["roles"], json!({"lesion": ["blood", "ulcer"], "normal": [], "context": ["colon"]}));
    assert_eq!(
        ["macro_auroc", "unscored_lesions", "unscored_frames"].map(|name| &result["metrics"][name]),
        [1.0, 1.0, 2.0]
    );

    for (class, position, frames) in [("blood", 1, "BETWEEN 4 AND 11"), ("ulcer", 3, ">= 8")] {
        let weakest = format!(
            "SELECT min(probabilities[{position}]) AS p FROM predictions WHERE video_id = 'v2' AND frame_number {frames}"
        );
        let fitted = scratch.sql(&format!("SELECT threshold FROM fitted_thresholds WHERE class = '{class}'"));
        assert_eq!(fitted[0]["threshold"], scratch.sql(&weakest)[0]["p"]);
        assert_eq!(result["settings"]["thresholds"][class], fitted[0]["threshold"]);
    }
    let both =
        &scratch.sql("SELECT probabilities FROM predictions WHERE frame_key = 'v3_9'")[0]["probabilities"];
    assert!(both.as_array().unwrap().iter().all(|p| p.as_f64().unwrap() > 0.9), "{both}");
}

#[test]
fn the_whole_network_learns_by_binary_cross_entropy() {
    let scratch = project(
        r#"{ epochs = 8, batch_size = 8, learning_rate = 0.02, augment = false, mixup = { kind = "vanilla" } }"#,
    );
    let pipeline = scratch.read("pipeline.toml");
    scratch.write("pipeline.toml", pipeline.split("gates =").next().unwrap());
    let run = scratch.json(&words("run pipeline.toml"));
    assert_eq!(column(&run["evaluations"]["e"]["findings"], "group_value"), ["blood", "ulcer"]);
    assert_close(&run["evaluations"]["e"]["metrics"]["macro_auroc"], 1.0, 0.05);
    assert_contains(
        &scratch.error(&words("train --dataset d --name n --multi-label --steady")),
        &["`steady`", "softmax"],
    );
}

#[test]
fn imported_weights_give_sigmoids_and_the_largest_lesion_score() {
    let scratch = project("{}");
    let weights =
        Weights::random(18, 2, 1).unwrap().with_head(&[0.0; 3 * 512], &[9f32.ln(), 0.0, 3f32.ln()]).unwrap();
    scratch.write("net.safetensors", weights.to_safetensors().unwrap());
    let ingested = scratch.json(&words("ingest labels.csv images --name d --lesion blood --lesion ulcer"));
    assert_eq!(ingested["lesion"], json!(["blood", "ulcer"]));
    let model = "--model net.safetensors --size 16 --classes colon,blood,ulcer --multi-label --lesion blood --lesion ulcer";
    scratch.ok(&words(&format!("infer --dataset d {model}")));
    let row = &scratch.sql("SELECT p_lesion, probabilities FROM predictions LIMIT 1")[0];
    [0.9, 0.5, 0.75]
        .into_iter()
        .enumerate()
        .for_each(|(class, p)| assert_close(&row["probabilities"][class], p, 1e-6));
    assert_close(&row["p_lesion"], 0.75, 1e-6);
}
