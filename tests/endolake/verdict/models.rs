//! A model passes only on frames that it has not seen, and only if it is the one that ships.

use super::{judged, open_codes};
use crate::models::{file, four_frames, head, redness};
use crate::pipeline::project;
use crate::support::{Scratch, assert_contains, words};

const RAW: &str = "--classes Normal,Polyp --size 32 --mean 0,0,0 --std 1,1,1";
const EVAL: &str = "eval --dataset d --model net --gate recall>=1";
const RIGHT: [f32; 2] = [-1.0, 1.0];

/// What the owner's code gives for the four frames: a softmax of ±(10 · red − 5), with red times `gain`.
fn write_reference(scratch: &Scratch, gain: f64) {
    let row = |(frame, red): (usize, f64)| {
        let class = if frame < 2 { "Normal" } else { "Polyp" };
        let p = 1.0 / (1.0 + (-2.0 * (10.0 * gain * red / 255.0 - 5.0)).exp());
        format!("/home/owner/frames/{class}/clip_{frame}.png,{:.5},{p:.5}\n", 1.0 - p)
    };
    let rows: String = [0.0, 10.0, 240.0, 250.0].into_iter().enumerate().map(row).collect();
    scratch.write("reference.csv", format!("path,Normal,Polyp\n{rows}"));
}

fn infer(flags: &str) -> String {
    format!("infer --dataset d --model net.safetensors {flags}")
}

#[test]
fn a_model_does_not_pass_on_its_training_frames() {
    let scratch = project();
    scratch.ok(&["run"]);
    let line = "eval --dataset d --model m --gate auroc>=0.9";
    assert_eq!(open_codes(&judged(&scratch, &format!("{line} --split train"), "undecided")), ["leakage"]);
    judged(&scratch, &format!("{line} --split test"), "pass");

    // The same pixels under other names, with no split to tell.
    for (frame, class) in [(0, "Normal"), (7, "Polyp")] {
        scratch.write(
            &format!("copies/{class}/new_{frame}.png"),
            std::fs::read(scratch.path(&format!("images/v0_{frame}.png"))).unwrap(),
        );
    }
    scratch.ok(&words("ingest copies --name copies --split-all test"));
    scratch.ok(&words("infer --dataset copies --model m"));
    assert_eq!(
        open_codes(&judged(&scratch, "eval --dataset copies --model m --gate auroc>=0.9", "undecided")),
        ["leakage"]
    );
}

#[test]
fn a_drawn_training_split_is_settled_by_saying_that_all_is_for_testing() {
    let scratch = four_frames();
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &RIGHT))]));
    let judge = |ingest: &str, verdict: &str| {
        scratch.ok(&words(ingest));
        scratch.ok(&words(&infer(&format!("{RAW} --filter bilinear"))));
        judged(&scratch, EVAL, verdict)
    };
    assert_contains(
        &judge("ingest frames --name d", "undecided")["warnings"].to_string(),
        &["--split-all test"],
    );
    judge("ingest frames --name d --split-all test", "pass");
}

#[test]
fn assumed_settings_stop_a_pass_until_they_are_stated_or_a_reference_agrees() {
    let scratch = four_frames();
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &RIGHT))]));
    scratch.ok(&words(&infer(&format!("{RAW} --filter bilinear"))));
    let stated = judged(&scratch, EVAL, "pass");

    scratch.ok(&words(&infer(RAW)));
    let assumed = judged(&scratch, EVAL, "undecided");
    assert_eq!(open_codes(&assumed), ["unverified-model"]);
    assert_contains(&assumed["warnings"].to_string(), &["`filter`", "--reference"]);
    write_reference(&scratch, 1.0);
    assert_eq!(
        judged(&scratch, &format!("{EVAL} --reference reference.csv"), "pass")["metrics"],
        stated["metrics"]
    );
    // The proof is stored, for these weights and settings alone.
    judged(&scratch, EVAL, "pass");
    scratch.ok(&words(&infer(&RAW.replace("32", "16"))));
    judged(&scratch, EVAL, "undecided");
}

#[test]
fn a_stale_head_beside_the_real_one_never_passes() {
    let scratch = four_frames();
    let heads = [head("fc", &RIGHT), head("classifier", &[1.0, -1.0])];
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &heads[0]), ("", &heads[1])]));
    let flags = format!("{RAW} --filter bilinear");
    scratch.ok(&words(&infer(&flags)));
    let result = judged(&scratch, EVAL, "undecided");
    assert_eq!(open_codes(&result), ["unverified-model"]);
    assert_contains(&result["warnings"].to_string(), &["classifier"]);

    // The owner's code runs `classifier`.
    write_reference(&scratch, 1.0);
    scratch.write(
        "reference.csv",
        scratch.read("reference.csv").replace("path,Normal,Polyp", "path,Polyp,Normal"),
    );
    let error = scratch.error(&words(&infer(&format!("{flags} --reference reference.csv"))));
    assert_contains(&error, &["differ from the reference", "No usual preprocessing"]);
    judged(&scratch, EVAL, "undecided");
}

#[test]
fn a_reference_that_disagrees_names_the_preprocessing_that_would_agree() {
    let scratch = four_frames();
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &[-0.1, 0.1]))]));
    let row = |(frame, red): (usize, f64)| {
        format!("clip,{frame},{}\n", 1.0 / (1.0 + (1.0 - 2.0 * red / 255.0).exp()))
    };
    let rows: String = [0.0, 10.0, 240.0, 250.0].into_iter().enumerate().map(row).collect();
    scratch.write("reference.csv", format!("video,frame,p_lesion\n{rows}"));
    let line = infer("--classes Normal,Polyp --size 32 --reference reference.csv");
    let error = scratch.error(&words(&line));
    let advice = error.split("They agree with ").nth(1).unwrap_or_else(|| panic!("{error}"));
    assert_contains(advice, &["--mean 0,0,0", "--std 1,1,1"]);
    scratch.ok(&words(&format!("{} {advice}", line.replace("--size 32", ""))));
    judged(&scratch, EVAL, "pass");
}

#[test]
fn a_reference_that_proves_nothing_is_refused() {
    let scratch = four_frames();
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &RIGHT))]));
    let line = infer(&format!("{RAW} --reference reference.csv"));
    write_reference(&scratch, 0.0);
    assert_contains(&scratch.error(&words(&line)), &["proves nothing"]);
    write_reference(&scratch, 1.0);
    scratch.write("reference.csv", scratch.read("reference.csv").replace("clip_3", "clip_9"));
    assert_contains(&scratch.error(&words(&line)), &["no pixels for", "clip_9"]);
}

#[test]
fn a_pipeline_takes_a_reference() {
    let scratch = four_frames();
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &RIGHT))]));
    let pipeline = "version = 1\ndatasets.d = { images = 'frames', split = { all = 'test' } }\n\
        models.net = { weights = 'net.safetensors', classes = ['Normal', 'Polyp'], size = 32, mean = [0, 0, 0], std = [1, 1, 1] }\n\
        evaluations.e = { model = 'net', dataset = 'd', gates = ['recall>=1'] }";
    scratch.write("pipeline.toml", pipeline);
    judged(&scratch, "run", "undecided");
    write_reference(&scratch, 1.0);
    judged(&scratch, "run --set models.net.reference=reference.csv", "pass");
}
