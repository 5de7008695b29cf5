use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use arrow::datatypes::Float64Type;
use endolake_nn::candle_core::{Device, Tensor, safetensors};
use parquet::arrow::ArrowWriter;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::column;
use crate::fuzz::mangle;
use crate::input::mangled::is_accepted;
use crate::support::{Scratch, assert_close, assert_contains};

#[derive(Clone)]
struct Row {
    split: &'static str,
    ood_set: Option<&'static str>,
    label: Option<i64>,
    features: Vec<f64>,
}

/// The head reads the first two features as logits, and the ID rows hardly use the third.
fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for split in ["train", "test"] {
        for at in 0..20 {
            let mut features = vec![0.0, 0.0, 0.01 * f64::from(at % 3)];
            features[at as usize % 2] = f64::from(20 - at);
            rows.push(Row { split, ood_set: None, label: Some(i64::from(at % 2)), features });
        }
    }
    // Against ID top logits of 1 to 20, two of these are doubtful and eighteen are plain.
    for top in [10.5, 10.5].into_iter().chain([0.5; 18]) {
        rows.push(Row { split: "test", ood_set: Some("near"), label: None, features: vec![top, 0.0, 9.0] });
    }
    rows
}

fn write(rows: &[Row], without: &str) -> Scratch {
    write_scored(rows, without, |row| row.features[..2].to_vec())
}

/// `scores` gives what stands in the column `logits`.
fn write_scored(rows: &[Row], without: &str, scores: fn(&Row) -> Vec<f64>) -> Scratch {
    let lists = |values: fn(&Row) -> Vec<f64>| -> ArrayRef {
        let lists = rows.iter().map(|row| Some(values(row).into_iter().map(Some)));
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))
    };
    let columns: [(&str, ArrayRef); 5] = [
        ("split", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.split)))),
        ("ood_set", Arc::new(StringArray::from_iter(rows.iter().map(|row| row.ood_set)))),
        ("label", Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.label)))),
        ("features", lists(|row| row.features.clone())),
        ("logits", lists(scores)),
    ];
    let batch = RecordBatch::try_from_iter(columns.into_iter().filter(|(name, _)| *name != without)).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let scratch = Scratch::new();
    scratch.write("f.parquet", writer.into_inner().unwrap());
    write_head(&scratch, &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0]);
    scratch
}

fn write_head(scratch: &Scratch, weight: &[f32]) {
    let weight = Tensor::from_slice(weight, (2, weight.len() / 2), &Device::Cpu).unwrap();
    safetensors::save(&HashMap::from([("fc.weight", weight)]), scratch.path("head.safetensors")).unwrap();
}

const WITH_HEAD: [&str; 4] = ["ood", "f.parquet", "--head", "head.safetensors"];

#[test]
fn a_file_gives_the_metrics_worked_by_hand() {
    let scratch = write(&rows(), "");
    let chosen = [&WITH_HEAD[..], &["--detectors", "MaxLogit,residual", "--set", "residual.d=2"]].concat();
    let results = &scratch.json(&chosen)["results"];
    assert_eq!(column(results, "detector"), ["maxlogit", "residual"]);
    for (metric, expected) in [("auroc", 0.95), ("fpr95_ood", 0.5), ("fpr95_id", 0.1), ("id_accuracy", 1.0)] {
        assert_close(&results[0][metric], expected, 1e-12);
    }
    assert_eq!(results[1]["auroc"], 1.0);
    assert_eq!(results[1]["settings"], "d=2");
    assert_contains(
        &scratch.ok(&chosen).stdout,
        &["MaxLogit            50.00     10.00   95.00", "20 frames of near"],
    );
    assert!(!scratch.path(".endolake").exists());

    let settings = serde_json::json!({"detectors": ["MaxLogit", "residual"], "set": {"residual.d": 2}});
    let from_rust =
        endolake::ood(scratch.path("f.parquet"), Some(&scratch.path("head.safetensors")), settings);
    assert_eq!(&from_rust.unwrap()["results"], results);
}

#[test]
fn detectors_run_on_what_the_file_has() {
    let count = |result: serde_json::Value| result["results"].as_array().unwrap().len();
    let scratch = write(&rows(), "");
    let whole = scratch.json(&WITH_HEAD);
    assert_eq!(write(&rows(), "logits").json(&WITH_HEAD), whole);
    assert_eq!(count(whole), 16);
    assert_eq!(count(write(&rows(), "label").json(&WITH_HEAD)), 12);
    assert_eq!(count(write(&rows(), "features").json(&WITH_HEAD[..2])), 4);
    assert_contains(&scratch.ok(&WITH_HEAD[..2]).stderr, &["skipped", "`vim`", "--head"]);
    assert_contains(&scratch.error(&["ood", "f.parquet", "--detectors", "vim"]), &["--head"]);
    assert_contains(&scratch.error(&["ood", "f.parquet", "--detectors", "odin"]), &["ODIN needs"]);

    write_head(&scratch, &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0]);
    assert_contains(&scratch.ok(&WITH_HEAD).stderr, &["is it this model's"]);
    write_head(&scratch, &[1.0; 8]);
    assert_contains(&scratch.error(&WITH_HEAD), &["width 3", "width 4"]);
}

/// The softmax of a quarter of the logits, which keeps their order and does not round to 1.
fn probabilities(row: &Row) -> Vec<f64> {
    let second = 1.0 / (1.0 + ((row.features[0] - row.features[1]) / 4.0).exp());
    vec![1.0 - second, second]
}

#[test]
fn probabilities_are_never_taken_for_logits() {
    let logarithms: fn(&Row) -> Vec<f64> = |row| probabilities(row).into_iter().map(f64::ln).collect();
    for scores in [probabilities, logarithms] {
        let scratch = write_scored(&rows(), "features", scores);
        let all = scratch.json(&WITH_HEAD[..2]);
        assert_eq!(column(&all["results"], "detector"), ["msp", "gen"]);
        assert_close(&all["results"][0]["auroc"], 0.95, 1e-12);
        assert_contains(&all["warnings"].to_string(), &["`maxlogit`, `energy`", "for lack of logits"]);
        assert_contains(
            &scratch.error(&["ood", "f.parquet", "--detectors", "energy"]),
            &["before the softmax"],
        );
    }

    let sigmoids: fn(&Row) -> Vec<f64> =
        |row| row.features[..2].iter().map(|logit| 1.0 / (1.0 + (-logit).exp())).collect();
    let of_logits = write(&rows(), "").json(&WITH_HEAD);
    for scores in [probabilities, sigmoids] {
        let with_head = write_scored(&rows(), "", scores).json(&WITH_HEAD);
        assert_eq!(with_head["results"], of_logits["results"]);
        assert!(!with_head["warnings"].to_string().contains("is it this model's"));
    }
    let scratch = write_scored(&rows(), "", sigmoids);
    assert_contains(&scratch.error(&WITH_HEAD[..2]), &["a sigmoid's probability", "--head"]);
    write_head(&scratch, &[0.0, 1.0, 0.0, 1.0, 0.0, 0.0]);
    assert_contains(&scratch.ok(&WITH_HEAD).stderr, &["is it this model's"]);

    let mixed =
        |row: &Row| if row.ood_set.is_some() { probabilities(row) } else { row.features[..2].to_vec() };
    assert_contains(&write_scored(&rows(), "", mixed).error(&WITH_HEAD), &["row 41", "logits elsewhere"]);
}

#[test]
fn only_near_validation_rows_tune() {
    let gamma = |set| {
        let copies = rows().into_iter().filter(|row| row.split == "test");
        let copies =
            copies.map(|row| Row { split: "validation", ood_set: row.ood_set.and(Some(set)), ..row });
        let scratch = write(&[rows(), copies.collect()].concat(), "");
        scratch.json(&["ood", "f.parquet", "--detectors", "gen"])["results"][0]["settings"].clone()
    };
    // With two classes every gamma ranks alike, so tuning takes the first of its grid.
    assert_eq!([gamma("near"), gamma("far")], ["gamma=0.01 m=2", "gamma=0.1 m=2"]);
}

#[test]
fn a_bad_file_is_refused_with_the_row() {
    type Harm = fn(&mut Vec<Row>);
    let cases: [(Harm, &[&str]); 8] = [
        (|rows| rows[4].features[2] = f64::NAN, &["row 5", "`features`", "NaN"]),
        (|rows| rows[30].features.push(1.0), &["row 31", "4 values"]),
        (|rows| rows[1].split = "holdout", &["row 2", "`holdout`"]),
        (|rows| rows[2].label = Some(-1), &["row 3", "`label` is -1"]),
        (|rows| rows[2].label = Some(2), &["label is 2", "2 classes"]),
        (|rows| rows[2].label = None, &["row 3 has no `label`"]),
        (|rows| rows.truncate(40), &["nothing to detect"]),
        (|rows| rows.retain(|row| row.split == "test"), &["`train`"]),
    ];
    for (harm, expected) in cases {
        let mut rows = rows();
        harm(&mut rows);
        assert_contains(&write(&rows, "").error(&WITH_HEAD), expected);
    }
    assert_contains(&write(&rows(), "ood_set").error(&WITH_HEAD), &["needs the columns"]);

    let scratch = write(&rows(), "");
    let (bytes, mut random) =
        (std::fs::read(scratch.path("f.parquet")).unwrap(), ChaCha8Rng::seed_from_u64(1));
    for _ in 0..30 {
        let mut bytes = bytes.clone();
        let at = random.random_range(0..bytes.len());
        bytes[at] = random.random();
        scratch.write("f.parquet", bytes);
        let run = scratch.run(&WITH_HEAD);
        assert!(matches!(run.code, Some(0 | 2)), "{}", run.stderr);
    }
}

#[test]
fn mangled_features_and_heads_are_used_or_refused() {
    let (scratch, mut random) = (write(&rows(), ""), ChaCha8Rng::seed_from_u64(3));
    let command = "ood f.parquet --head head.safetensors --detectors vim,knn --set vim.d=2 --set knn.k=2";
    assert!(is_accepted(&scratch, command));
    for file in ["f.parquet", "head.safetensors"] {
        let clean = std::fs::read(scratch.path(file)).unwrap();
        let is_used = |_: &usize| {
            scratch.write(file, mangle(&clean, &mut random));
            is_accepted(&scratch, command)
        };
        assert!((0..40).filter(is_used).count() < 40);
        scratch.write(file, clean);
    }
}
