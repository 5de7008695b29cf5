use endolake_nn::candle_core::{DType, Device, Tensor};
use serde_json::json;

use super::{Tensors, file, four_frames, head, redness, unzipped};
use crate::support::{Scratch, assert_contains, project_file, words};

const RAW: &str = "--size 32 --mean 0,0,0 --std 1,1,1";
const TWO: &str = "--classes Normal,Polyp";
const RIGHT: [f32; 2] = [-1.0, 1.0];

/// What `infer` says, and the true positives and true negatives that `eval` then finds.
#[track_caller]
fn judge(scratch: &Scratch, model: &str, flags: &str) -> (String, [u64; 2]) {
    let said =
        scratch.ok(&words(&format!("infer --dataset d --model {model} --name m {RAW} {flags}"))).stderr;
    let metrics = &scratch.json(&words("eval --dataset d --model m"))["metrics"];
    (said, ["tp", "tn"].map(|name| metrics[name].as_f64().unwrap() as u64))
}

#[track_caller]
fn refusal(scratch: &Scratch, model: &str, flags: &str) -> String {
    scratch.error(&words(&format!("infer --dataset d --model {model} {flags}")))
}

fn ones(name: &str, shape: &[usize]) -> Tensors {
    [(name.to_owned(), Tensor::ones(shape, DType::F32, &Device::Cpu).unwrap())].into()
}

#[test]
fn synthetic_checkpoints_with_averages_nested_heads_and_prefixes_give_their_right_answers() {
    let (scratch, folder) = (Scratch::new(), project_file("tests/fixtures/checkpoints"));
    scratch.ok(&["ingest", &format!("{folder}/frames"), "--name", "d"]);
    for name in ["with_ema.pth", "nested_head.pth", "prefixed.ckpt"] {
        scratch.write(name, unzipped(&format!("checkpoints/{name}.gz")));
        let (said, counts) = judge(&scratch, name, TWO);
        assert_eq!((counts, said.contains("EMA")), ([2, 2], name == "with_ema.pth"), "{name}: {said}");
    }
}

#[test]
fn averaged_weights_come_first_and_a_choice_between_equals_is_the_users() {
    let (scratch, backbone) = (four_frames(), redness());
    let (right, wrong) = (head("fc", &RIGHT), head("fc", &[1.0, -1.0]));
    scratch.write(
        "ema.bin",
        file(&[("", &backbone), ("", &wrong), ("ema.module.", &backbone), ("ema.module.", &right)]),
    );
    let (said, counts) = judge(&scratch, "ema.bin", TWO);
    assert_eq!(counts, [2, 2]);
    assert_contains(
        &said,
        &["averaged (EMA) weights at `ema.module`", "preprocessing: the whole frame to 32×32, bilinear"],
    );
    assert_eq!(judge(&scratch, "ema.bin", &format!("{TWO} --prefix .")).1, [0, 0]);

    let unaveraged =
        [("non_ema.", &backbone), ("non_ema.", &wrong), ("model.", &backbone), ("model.", &right)];
    scratch.write("non.bin", file(&unaveraged));
    assert_eq!(judge(&scratch, "non.bin", TWO).1, [2, 2]);

    scratch.write(
        "two.bin",
        file(&[("student.", &backbone), ("student.", &wrong), ("teacher.", &backbone), ("teacher.", &right)]),
    );
    assert_contains(&refusal(&scratch, "two.bin", TWO), &["`student`, `teacher`", "`prefix`"]);
    assert_eq!(judge(&scratch, "two.bin", &format!("{TWO} --prefix teacher")).1, [2, 2]);
}

#[test]
fn a_single_logit_is_of_the_last_class_that_is_named_and_an_at_sign_is_part_of_a_file_name() {
    let (scratch, backbone) = (four_frames(), redness());
    scratch.write("polyp@1.bin", file(&[("", &backbone), ("", &head("fc", &[1.0]))]));
    scratch.write("normal.bin", file(&[("encoder.", &backbone), ("", &head("classifier.1", &[-1.0]))]));
    for (model, flags) in [
        ("polyp@1.bin", ""),
        ("polyp@1.bin", TWO),
        ("normal.bin", "--classes Normal"),
        ("normal.bin", "--classes Polyp,Normal"),
    ] {
        assert_eq!(judge(&scratch, model, flags).1, [2, 2], "{model} {flags}");
    }
    for _ in 0..2 {
        assert_eq!(
            scratch.json(&words(&format!("infer --dataset d --model polyp@1.bin {RAW}")))[0]["model"],
            "polyp"
        );
    }
}

#[test]
fn what_only_looks_like_a_resnet_is_refused_or_doubted() {
    let (scratch, backbone, fc) = (four_frames(), redness(), head("fc", &RIGHT));
    let export = "torch.onnx.export(";
    for (extra, cause) in [
        (ones("layer1.0.se.fc1.weight", &[4, 64]), "an SE-ResNet"),
        (ones("global_pool.p", &[1]), "pools with `global_pool.p`"),
        (ones("layer1.0.conv1.weight", &[128, 64, 3, 3]), "another architecture"),
    ] {
        let mut changed = backbone.clone();
        changed.extend(extra);
        scratch.write("odd.bin", file(&[("", &changed), ("", &fc)]));
        assert_contains(&refusal(&scratch, "odd.bin", TWO), &[cause, export]);
    }
    scratch.write(
        "deep.bin",
        file(&[("", &backbone), ("", &ones("fc.0.weight", &[512, 512])), ("", &head("fc.3", &RIGHT))]),
    );
    assert_contains(&refusal(&scratch, "deep.bin", TWO), &["`fc.0.weight`, `fc.3.weight`", export]);
    scratch.write("dense.bin", file(&[("", &ones("features.denseblock1.denselayer1.norm1.weight", &[64]))]));
    assert_contains(&refusal(&scratch, "dense.bin", ""), &["a DenseNet", export]);

    scratch.write("saved/model.safetensors", file(&[("", &backbone), ("", &fc)]));
    for (config, cause) in [
        (json!({"architecture": "resnetblur18", "pretrained_cfg": {}}), "`resnetblur18`"),
        (
            json!({"architecture": "resnet18", "model_args": {"act_layer": "silu"}, "pretrained_cfg": {}}),
            "act_layer",
        ),
        (json!({"architecture": "resnet18", "global_pool": "max", "pretrained_cfg": {}}), "global_pool"),
        (json!({"architecture": "resnet18", "global_pool": ["max"], "pretrained_cfg": {}}), "`global_pool`"),
        (json!({"pretrained_cfg": {"input_size": "3,8,8", "crop_pct": 0.5}}), "`input_size`"),
        (json!({"architecture": "resnet50", "pretrained_cfg": {}}), "describes `resnet50`"),
        (
            json!({"architecture": "resnet18", "label_names": ["Polyp", "Normal"], "pretrained_cfg": {}}),
            "another order",
        ),
    ] {
        scratch.write("saved/config.json", config.to_string());
        assert_contains(&refusal(&scratch, "saved", TWO), &[cause]);
    }
    scratch.write("saved/config.json", "");
    assert_contains(&refusal(&scratch, "saved", TWO), &["config.json is empty"]);
    scratch.write("saved/config.json", "{\"learning_rate\": NaN}");
    assert_eq!(judge(&scratch, "saved", TWO).1, [2, 2]);

    scratch.write("extra.bin", file(&[("", &backbone), ("", &fc), ("", &ones("metric_fc.weight", &[3, 2]))]));
    judge(&scratch, "extra.bin", TWO);
    assert_contains(
        &scratch.json(&words("eval --dataset d --model m"))["warnings"].to_string(),
        &["`metric_fc.weight` went unused"],
    );
}

#[test]
fn a_folder_that_is_saved_again_is_not_taken_for_its_earlier_import() {
    let scratch = four_frames();
    let save =
        |signs| scratch.write("best/model.safetensors", file(&[("", &redness()), ("", &head("fc", signs))]));
    save(&RIGHT);
    for _ in 0..2 {
        scratch.ok(&words(&format!("infer --dataset d --model best {RAW} {TWO}")));
    }
    save(&[1.0, -1.0]);
    assert_contains(&refusal(&scratch, "best", TWO), &["./best"]);
    assert_eq!(judge(&scratch, "./best", TWO).1, [0, 0]);
}

#[test]
fn a_backbone_with_no_head_gives_features_and_no_verdict() {
    let scratch = four_frames();
    scratch.write("bare.bin", file(&[("", &redness())]));
    assert_contains(&refusal(&scratch, "bare.bin", TWO), &["no head"]);
    scratch.ok(&words(&format!("infer --dataset d --model bare.bin {RAW}")));
    let reds = super::vectors(&scratch, "features", "bare").into_iter().map(|row| (255.0 * row[0]).round());
    assert_eq!(Vec::from_iter(reds), [0.0, 10.0, 240.0, 250.0]);
    for command in ["eval", "fit"] {
        assert_contains(&scratch.error(&words(&format!("{command} --dataset d --model bare"))), &["no head"]);
    }
}

#[test]
fn settings_of_a_crop_are_checked() {
    let scratch = four_frames();
    scratch.write("m.bin", file(&[("", &redness())]));
    for (flags, cause) in [
        ("--crop 16", "needs a `resize`"),
        ("--resize 8 --crop 16", "does not fit"),
        ("--size 16 --resize 20", "goes with no"),
        ("--filter cubic", "bicubic"),
        ("--heads 2", "for a transformer"),
    ] {
        assert_contains(&refusal(&scratch, "m.bin", flags), &[cause]);
    }
}
