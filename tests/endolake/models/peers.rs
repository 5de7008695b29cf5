//! From JPEG files to logits, against each model's own Python.

use std::fs;
use std::path::PathBuf;

use endolake_image::{Rgb, decode, encode_jpeg, encode_png};
use serde::Deserialize;
use serde_json::json;

use super::{doubts, vectors};
use crate::support::{Scratch, assert_contains, finish, project_file, python, real_data, words};

#[derive(Deserialize)]
pub struct Case {
    name: String,
    /// What follows `--model`.
    model: String,
    /// Logits, or of a model with no head its features.
    column: String,
    expected: Vec<Vec<f64>>,
    /// The same from Pillow's decoding of the JPEG files.
    from_jpeg: Vec<Vec<f64>>,
}

/// Ingests real frames, of which one is cut to an odd shape, and gives Python the very pixels that they decode to.
pub fn prepare(group: &str) -> (Scratch, Vec<Case>) {
    let mut scratch = Scratch::new();
    let folder = fs::read_dir(real_data("kvasir-capsule/frames/Polyp")).unwrap();
    let mut paths: Vec<PathBuf> = folder.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for (index, path) in paths.iter().step_by(11).take(5).enumerate() {
        let mut jpeg = fs::read(path).unwrap();
        if index == 0 {
            let Rgb { width, pixels, .. } = decode(&jpeg).unwrap();
            jpeg = encode_jpeg(&Rgb { width, height: 251, pixels: pixels[..width * 251 * 3].to_vec() }, 95)
                .unwrap();
        }
        scratch.write(&format!("png/{index}.png"), encode_png(&decode(&jpeg).unwrap()).unwrap());
        scratch.write(&format!("jpg/{index}.jpg"), jpeg);
    }
    scratch.ok(&words("ingest jpg --name d --stills"));
    let script = project_file("tests/endolake/models/save_models.py");
    finish(python().current_dir(scratch.path("")).args([&script, group])).expect_code(0);
    use_pythons_runtime(&mut scratch);
    let cases = serde_json::from_str(&scratch.read("cases.json")).unwrap();
    (scratch, cases)
}

/// As in a shell with the peers' environment activated, where the `onnxruntime` package is found by itself.
pub fn use_pythons_runtime(scratch: &mut Scratch) {
    let programs = PathBuf::from(python().get_program()).with_file_name("");
    scratch.set_variable("PATH", programs.to_str().unwrap());
    scratch.set_variable("ENDOLAKE_ONNXRUNTIME", "");
}

fn largest_difference(actual: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    assert_eq!([actual.len(), actual[0].len()], [5, expected[0].len()]);
    actual
        .concat()
        .iter()
        .zip(expected.concat())
        .map(|(actual, expected)| (actual - expected).abs())
        .fold(0.0, f64::max)
}

fn check_all(scratch: &Scratch, cases: &[Case], count: usize, tolerance: f64) {
    assert_eq!(cases.len(), count);
    for Case { name, model, column, expected, from_jpeg } in cases {
        scratch.ok(&words(&format!("infer --dataset d --name {name} --model {model}")));
        let actual = vectors(scratch, column, name);
        let [same, other] = [expected, from_jpeg].map(|peer| largest_difference(&actual, peer));
        println!(
            "{name}: {column} are off by {same:.1e} on the same pixels, and by {other:.1e} with Pillow's decoder"
        );
        assert!(same <= tolerance, "{name} is off by {same}");
    }
}

#[test]
#[ignore = "needs Python, real data and Hugging Face"]
fn published_models_agree_with_their_own_python() {
    let (scratch, cases) = prepare("published");
    check_all(&scratch, &cases, 7, 1e-3);
    let widths = ["efficientnet_b0", "convnext_tiny", "swin_tiny"]
        .map(|name| vectors(&scratch, "features", name)[0].len());
    assert_eq!(widths, [1280, 768, 768]);
}

#[test]
#[ignore = "needs Python and real data"]
fn checkpoints_agree_with_the_libraries_that_saved_them() {
    let (scratch, cases) = prepare("checkpoints");
    check_all(&scratch, &cases, 16, 2e-4);
    for (model, cause) in [
        ("blur.pth.tar", "`resnetblur50`"),
        ("swin.pt", "a Swin Transformer"),
        ("efficientnet.pt", "an EfficientNet"),
        ("convnext.pt", "a ConvNeXt"),
        ("resnext.pt", "another architecture"),
        ("qk_norm.pt", "no part of"),
        ("distilled.pt", "distilled"),
        ("oblong.pt", "give the `size`"),
        ("relu_vit", "hidden_act"),
    ] {
        assert_contains(
            &scratch.error(&["infer", "--dataset", "d", "--model", model]),
            &[cause, "torch.onnx.export("],
        );
    }
    let said = scratch.ok(&words("infer --dataset d --model pickled_ema.pt --size 32")).stderr;
    assert_contains(&said, &["seems to hold averaged weights at `ema`"]);

    scratch.ok(&words("export models -o vit.safetensors --name timm_mean"));
    scratch.ok(&words("infer --dataset d --model vit.safetensors --size 32"));
    scratch.ok(&words("infer --dataset d --model timm_mean --name plain --size 32"));
    assert_eq!(vectors(&scratch, "logits", "vit"), vectors(&scratch, "logits", "plain"));
}

#[test]
#[ignore = "needs Python and real data"]
fn a_transformers_configuration_is_followed_or_refused() {
    let (scratch, cases) = prepare("configurations");
    check_all(&scratch, &cases, 5, 2e-4);
    for (model, causes) in [
        ("own_pooling", ["`MeanVit`", "`pooling`"]),
        ("wider", ["`hidden_size` is 256", "keep the two apart"]),
        ("deeper", ["`num_hidden_layers` is 3", "keep the two apart"]),
        ("larger", ["`image_size` is 64×64", "positions for 32×32"]),
        ("dinov2", ["describes `dinov2`", "keep the two apart"]),
        ("timm_unstated", ["`embed_dim` is 384", "keep the two apart"]),
    ] {
        // The lake has a model called `own_pooling` by now.
        assert_contains(&scratch.error(&words(&format!("infer --dataset d --model ./{model}"))), &causes);
    }
    let doubts_of = |model: &str| {
        let labelled = super::four_frames();
        let path = scratch.path(model).display().to_string();
        labelled.ok(&[
            "infer",
            "--dataset",
            "d",
            "--model",
            &path,
            "--classes",
            "Normal,Polyp,Ulcer",
            "--pooling",
            "mean",
        ]);
        doubts(&labelled, model)
    };
    assert_contains(&doubts_of("own_pooling").unwrap(), &["`MeanVit`", "--reference"]);
    assert_eq!(["plain", "timm_saved"].map(doubts_of), [None, None]);
}

#[test]
#[ignore = "needs Python and real data"]
fn onnx_files_agree_with_pytorch_however_they_were_exported() {
    let (scratch, cases) = prepare("onnx");
    check_all(&scratch, &cases, 11, 1e-4);
    let widths = ["external", "nhwc", "softmax", "matmul", "no_linear"]
        .map(|name| vectors(&scratch, "features", name)[0].len());
    assert_eq!(widths, [96, 96, 96, 96, 3]);
    assert_eq!(scratch.sql("SELECT model FROM models WHERE multi_label"), json!([{"model": "sigmoid"}]));
    let recorded = scratch.sql("SELECT DISTINCT device, route FROM features");
    assert_eq!(recorded, json!([{"device": "cpu (ONNX Runtime 1.32.0, CPU provider)", "route": "onnx"}]));

    scratch.write("cut.onnx", &fs::read(scratch.path("softmax.onnx")).unwrap()[..2000]);
    fs::create_dir(scratch.path("alone")).unwrap();
    fs::copy(scratch.path("external.onnx"), scratch.path("alone/external.onnx")).unwrap();
    for (model, cause) in [
        ("cut.onnx", "cut short"),
        ("alone/external.onnx", "`external.onnx.data`, which must lie beside it"),
        ("two_heads.onnx", "`onnx_output`, among `first` (any × 3), `second`"),
        ("auxiliary.onnx", "`onnx_output`"),
        ("one_probability.onnx", "holds probabilities"),
        ("flips.onnx", "holds probabilities"),
        ("random.onnx", "other logits each time"),
        ("softmax.onnx --multi-label", "ends in a softmax"),
        ("softmax.onnx --onnx-input x", "`images`"),
        ("nhwc.onnx --size 64", "takes only 40×32"),
        ("softmax.onnx --device cuda", "onnxruntime-gpu"),
        ("softmax.onnx --precision f16", "precision of its file"),
    ] {
        assert_contains(&scratch.error(&words(&format!("infer --dataset d --model {model}"))), &[cause]);
    }

    // The same graph over other weights is another model, and a stored one needs its files no more.
    let infer = |model: &str| {
        scratch.json(&words(&format!("infer --dataset d --model {model}")))[0]["inferred_frames"].clone()
    };
    let mut data = fs::read(scratch.path("external.onnx.data")).unwrap();
    data[0] ^= 1;
    scratch.write("external.onnx.data", data);
    assert_eq!(infer("external.onnx --size 40x32"), 5);
    fs::remove_file(scratch.path("external.onnx.data")).unwrap();
    assert_eq!(infer("external --filter nearest"), 5);

    let without = |variable: &str| {
        let mut command = scratch.command(&words("infer --dataset d --model softmax --filter lanczos"));
        finish(command.env("PATH", "").env("ENDOLAKE_ONNXRUNTIME", variable))
    };
    assert_contains(&without("").expect_code(2).stderr, &["pip install onnxruntime"]);
    assert_contains(&without("cut.onnx").expect_code(2).stderr, &["ENDOLAKE_ONNXRUNTIME names no usable"]);
    let package =
        finish(python().args(["-c", "import onnxruntime; print(onnxruntime.__path__[0] + '/capi')"]));
    without(package.stdout.trim()).expect_code(0);
}
