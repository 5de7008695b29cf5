use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::{column, project};
use crate::support::{Scratch, assert_close, assert_contains, words};

const TRAIN: &str =
    "train --dataset d --name m --classes Normal,Polyp --size 16 --batch-size 8 --learning-rate 0.001";

fn train(more: &str) -> Vec<&str> {
    TRAIN.split(' ').chain(more.split(' ')).collect()
}

fn ingested() -> Scratch {
    let scratch = project("");
    scratch.ok(&["ingest", "images", "--name", "d"]);
    scratch
}

fn manifests(scratch: &Scratch, kind: &str) -> Vec<Value> {
    let files =
        std::fs::read_dir(scratch.path(".endolake/manifests")).unwrap().map(|entry| entry.unwrap().path());
    let files = files.filter(|file| file.extension().is_some_and(|extension| extension == "json"));
    let manifests = files.map(|file| serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap());
    manifests.filter(|manifest| manifest["kind"] == kind).collect()
}

fn weights_checksum(scratch: &Scratch, model: &Value) -> Value {
    let manifest =
        manifests(scratch, "model").into_iter().find(|manifest| manifest["id"] == model[0]["artifact"]);
    let files = manifest.unwrap()["files"].take();
    files.as_array().unwrap().iter().find(|file| file["name"] == "model.safetensors").unwrap()["sha256"]
        .clone()
}

#[test]
fn a_killed_run_resumes_to_the_weights_of_an_unbroken_one() {
    let command = train("--epochs 3 --mixup vanilla");
    let (unbroken, broken) = (ingested(), ingested());
    let expected = weights_checksum(&unbroken, &unbroken.json(&command));

    let mut child = broken.command(&command).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("epoch 1 of 3")));
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(manifests(&broken, "checkpoint").len(), 1);

    let resumed = broken.ok(&[&command[..], &["--format", "json"]].concat());
    assert_contains(&resumed.stderr, &["on cpu", "resuming after epoch"]);
    assert_eq!(weights_checksum(&broken, &resumed.json()), expected);
    assert_eq!(manifests(&broken, "checkpoint"), [Value::Null; 0]);

    let query = "SELECT epoch, loss, validation_accuracy, kept FROM training_epochs ORDER BY validation_balanced_accuracy DESC, epoch DESC";
    let epochs = broken.sql(query);
    assert_eq!(epochs, unbroken.sql(query));
    assert_eq!(column(&epochs, "kept"), [true, false, false]);
}

#[test]
fn students_share_their_teacher_with_the_model_that_has_no_long_tail() {
    let scratch = ingested();
    let trainings = |more: &str| {
        let notes = scratch.ok(&train(&format!("--epochs 1 --mixup uncertainty-aware {more}"))).stderr;
        notes.matches("training with").count()
    };
    assert_eq!(trainings("--long-tail"), 2);
    assert_eq!(
        column(&scratch.sql("SELECT phase FROM training_epochs ORDER BY phase"), "phase"),
        ["student", "teacher"]
    );
    assert_eq!(
        scratch.sql("SELECT method FROM models"),
        json!([{"method": "uncertainty-aware mixup with long-tailed calibration"}])
    );
    assert_eq!(trainings("--long-tail-beta 0.05 --mixup-alpha 0.1 --l2 7"), 0);
    assert_eq!(trainings("--long-tail-beta 0.1"), 1);
    assert_eq!(trainings("--seed 1"), 0);
}

#[test]
fn divergence_stops_with_advice_and_stores_no_model() {
    let scratch = ingested();
    let command = "train --dataset d --name m --size 16 --batch-size 4 --learning-rate 1e30";
    assert_contains(
        &scratch.error(&command.split(' ').collect::<Vec<_>>()),
        &["diverged", "lower learning_rate"],
    );
    assert_eq!(scratch.sql("SELECT * FROM models"), json!([]));
}

#[test]
fn settings_that_cannot_work_are_refused_before_any_work() {
    let scratch = project("");
    for (train, expected) in [
        ("{ epochs = 0 }", "`epochs`"),
        ("{ balance = 2 }", "`balance`"),
        ("{ balance = 1, steady = {} }", "give one of them"),
        ("{ batch_size = 1 }", "`batch_size`"),
        ("{ mixup = { alpha = 0.2 } }", "needs its `kind`"),
        ("{ mixup = { kind = 'vanila' } }", "`vanilla`"),
        ("{ mixup = { kind = 'uncertainty-aware', margin = 1.0 } }", "margin"),
        ("{ layers = 'head', long_tail = {} }", "layers = \"all\""),
        ("{ output = 'g-odin', mixup = { kind = 'vanilla' } }", "without mixup"),
        ("{ long_tail = { smoothing = 1.0 } }", "smoothing"),
        ("{ layers = 0 }", "`0` is not `all`, `head` or how many"),
        ("{ layers = 'last' }", "`last` is not `all`"),
        ("{ layers = 'head', optimizer = 'adamw' }", "not for a head"),
        ("{ epochs = 2, warmup = 2 }", "`warmup`"),
        ("{ layer_decay = 0 }", "layer_decay"),
        ("{ average = 1 }", "average"),
        ("{ augment = { colour = 0.9 } }", "`colour`"),
        ("{ augment = { rotation = true } }", "`rotate`"),
        ("{ augment = 'capsule' }", "true, false, or a table"),
    ] {
        assert_contains(&scratch.error(&["run", "--set", &format!("models.m.train={train}")]), &[expected]);
    }
    assert!(!scratch.path(".endolake").exists());
}

/// In each split, of 20 red frames 8 are polyps, and 20 grey ones are normal. To call red normal is more accurate,
/// at 0.8 against 0.7, and to call it a polyp is more balanced, at 0.8125 against 0.5.
fn long_tailed() -> Scratch {
    let scratch = Scratch::new();
    for (video, split) in ["train", "validation"].into_iter().enumerate() {
        for frame in 0..40 {
            let class = if frame < 8 { "Polyp" } else { "Normal" };
            let red = if frame < 20 { 200 } else { 90 };
            scratch.write_png(&format!("images/{split}/{class}/v{video}_{frame}.png"), 16, |_, _| {
                [red, 90, 90 + video as u8]
            });
        }
    }
    scratch.ok(&words("ingest images --name d --allow-leakage"));
    scratch
}

#[test]
fn balance_moves_every_kind_of_head_to_the_odds_of_even_classes() {
    let scratch = long_tailed();
    let p_of_red = |flags: &str| {
        scratch.ok(&words(&format!("train --dataset d --name m --size 16 {flags}")));
        scratch.ok(&words("infer --dataset d --model m"));
        scratch.sql("SELECT p_lesion FROM predictions WHERE video_id = 'v0' AND frame_number = 0")[0]["p_lesion"].take()
    };
    // Polyps weigh 2.5 and normal frames 0.625, so red is a polyp 20 to 7.5.
    for (flags, tolerance) in [
        ("--layers head --l2 0.001", 0.01),
        ("--layers head --l2 0.001 --multi-label", 0.01),
        ("--layers head --hidden 8 --epochs 60 --learning-rate 0.01", 0.05),
    ] {
        assert_close(&p_of_red(flags), 0.4, tolerance);
        assert_close(&p_of_red(&format!("{flags} --balance 1")), 20.0 / 27.5, tolerance);
    }
}

#[test]
fn the_kept_epoch_is_the_best_by_balanced_accuracy_unless_accuracy_is_asked_for() {
    let scratch = long_tailed();
    let kept = |flags: &str| {
        let training =
            "--size 16 --epochs 8 --batch-size 10 --learning-rate 0.001 --augment false --balance 1";
        scratch.ok(&words(&format!("train --dataset d --name m {training} {flags}")));
        scratch.sql("SELECT validation_accuracy AS plain, validation_balanced_accuracy AS balanced FROM training_epochs WHERE kept")
    };
    assert_eq!(kept(""), json!([{"plain": 0.7, "balanced": 0.8125}]));
    assert_eq!(kept("--best-epoch accuracy"), json!([{"plain": 0.8, "balanced": 0.5}]));
    kept("--best-epoch last");
    assert_eq!(scratch.sql("SELECT epoch FROM training_epochs WHERE kept"), json!([{"epoch": 8}]));
}
