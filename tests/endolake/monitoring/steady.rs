use serde_json::Value;

use crate::pipeline::project;
use crate::support::{Scratch, assert_contains, column, words};

const TRAIN: &str = "train --dataset d --name m --size 16 --batch-size 8 --learning-rate 0.001";

fn ingested() -> Scratch {
    let scratch = project();
    scratch.ok(&words("ingest images labels.csv --name d"));
    scratch
}

#[test]
fn weights_of_zero_are_plain_training_and_clips_join_mixup_and_calibration() {
    let scratch = ingested();
    let train = |options: &str| scratch.json(&words(&format!("{TRAIN} --epochs 1 {options}")))[0].clone();
    assert_eq!(train("--steady-jitter 0 --steady-burst 0"), train(""));
    let description = train("--steady --mixup uncertainty-aware --long-tail")["description"].to_string();
    assert_contains(&description, &["uncertainty-aware mixup with long-tailed calibration on steady clips"]);

    scratch.ok(&words("ingest images labels.csv --name stills --stills"));
    let refusals = [
        (format!("{TRAIN} --steady-clip 9"), "from 2 to `batch_size`"),
        (format!("{TRAIN} --steady-jitter=-1"), "0 or more"),
        (format!("{TRAIN} --steady --layers head"), "whole network"),
        (format!("{TRAIN} --steady").replace("--dataset d", "--dataset stills"), "needs neighbouring frames"),
        (format!("{TRAIN} --select-metric tji"), "Did you mean `tji_"),
        (format!("{TRAIN} --select-metric tji_mean"), "no lesion segment has 30 frames"),
    ];
    for (line, why) in refusals {
        assert_contains(&scratch.error(&words(&line)), &[why]);
    }
}

#[test]
fn the_kept_epoch_is_the_best_by_its_metric() {
    let scratch = ingested();
    scratch.ok(&words(&format!("{TRAIN} --epochs 4 --steady --select-metric nll --select-min-segment 2")));
    let epochs = scratch
        .sql("SELECT * FROM training_epochs ORDER BY validation_sensitivity >= 0.9 DESC NULLS LAST, validation_metric");
    assert_eq!(column(&epochs, "kept"), [true, false, false, false]);
    // With two classes, the log loss of the evaluation is the cross-entropy that the trainer works out by itself.
    let numbers = |name| column(&epochs, name).iter().map(Value::as_f64).collect::<Option<Vec<_>>>().unwrap();
    for (metric, loss) in numbers("validation_metric").into_iter().zip(numbers("validation_loss")) {
        assert!((metric - loss).abs() < 1e-6, "{metric} against {loss}");
    }
}

#[test]
fn frames_that_chose_the_epoch_count_as_seen_under_any_name() {
    let scratch = ingested();
    scratch.ok(&words(&format!("{TRAIN} --epochs 2")));
    scratch.ok(&words("ingest images labels.csv --name again --stills --split-all test"));
    let warnings = |dataset: &str| {
        scratch.ok(&words(&format!("infer --dataset {dataset} --model m")));
        scratch.ok(&words(&format!("eval --dataset {dataset} --model m"))).stderr
    };
    assert!(!warnings("d").contains("leakage"));
    assert_contains(
        &warnings("again"),
        &["trained on 16 labelled frames", "epoch was chosen on 8 labelled frames"],
    );
}
