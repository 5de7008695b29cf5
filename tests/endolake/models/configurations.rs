//! Every setting beside a checkpoint is used, refused, or named by `unverified-model`.

use serde_json::{Value, json};

use super::hub::{config, weights};
use super::{doubts, four_frames};
use crate::support::{Scratch, assert_contains, words};

const INFER: &str = "infer --dataset d --model ./net";

/// Saves a ResNet-18 with timm's configuration, in which `changes` replace the keys at the top.
fn save(scratch: &Scratch, changes: &Value) {
    let mut all: Value = serde_json::from_slice(&config(1.0)).unwrap();
    changes.as_object().unwrap().iter().for_each(|(key, value)| all[key] = value.clone());
    scratch.write("net/config.json", all.to_string());
    scratch.write("net/model.safetensors", weights());
}

fn accuracy(scratch: &Scratch, flags: &str) -> Value {
    scratch.ok(&words(&format!("{INFER} {flags}")));
    scratch.json(&words("eval --dataset d --model net"))["metrics"]["accuracy"].clone()
}

#[test]
fn a_key_that_nothing_reads_stops_a_pass_and_one_of_training_does_not() {
    let scratch = four_frames();
    let doubts_after = |flags: &str| {
        scratch.ok(&words(&format!("{INFER} {flags}")));
        doubts(&scratch, "net")
    };
    save(&scratch, &json!({"num_classes": 2, "num_features": 512, "model_args": {"drop_path_rate": 0.1}}));
    assert_eq!(doubts_after(""), None);
    let offset = json!({"input_size": [3, 16, 16], "mean": [0, 0, 0], "std": [1, 1, 1], "label_offset": 1});
    for (changes, key) in [
        (json!({"temperature": 2}), "`temperature` in config.json"),
        (json!({"pretrained_cfg": offset}), "`label_offset`"),
        (json!({"problem_type": "regression"}), "`problem_type`"),
        (json!({"architectures": ["GemResNet"]}), "`GemResNet`"),
    ] {
        save(&scratch, &changes);
        assert_contains(&doubts_after("").unwrap(), &[key]);
    }

    // No setting swaps the channels, so stating them all does not settle this.
    let all = "--size 16 --filter bilinear --mean 0,0,0 --std 1,1,1 --classes Normal,Polyp";
    save(&scratch, &json!({}));
    for flips in [true, false] {
        let processor =
            json!({"image_processor_type": "MobileViTImageProcessor", "do_flip_channel_order": flips});
        scratch.write("net/preprocessor_config.json", processor.to_string());
        assert_contains(&scratch.error(&words(INFER)), &["MobileViTImageProcessor", "`mean`"]);
        assert_eq!(
            doubts_after(all).map(|said| said.contains("`do_flip_channel_order`")),
            flips.then_some(true)
        );
    }
    scratch.write(
        "net/preprocessor_config.json",
        r#"{"image_processor_type": "ViTImageProcessor", "size": 24}"#,
    );
    assert_contains(&scratch.error(&words(INFER)), &["16×16", "24×24", "`size`"]);

    std::fs::remove_file(scratch.path("net/preprocessor_config.json")).unwrap();
    scratch.write("net/config.json", r#"{"lr": NaN, "batch_size": 8}"#);
    assert_eq!(doubts_after(all), None);
    scratch.write("net/config.json", r#"{"lr": NaN, "colour_order": "BGR"}"#);
    assert_contains(&doubts_after(all).unwrap(), &["`colour_order`", "move it away"]);
}

#[test]
fn sizes_that_contradict_the_tensors_are_refused() {
    let scratch = four_frames();
    for (changes, cause) in [
        (json!({"num_classes": 3}), "`num_classes` is 3, but the head has 2"),
        (json!({"num_features": 2048}), "`num_features` is 2048, but the tensors have 512"),
        (json!({"model_args": {"in_chans": 1}}), "`in_chans` is 1"),
        (json!({"architecture": null, "model_type": "resnet", "depths": [3, 4, 6, 3]}), "have [2,2,2,2]"),
    ] {
        save(&scratch, &changes);
        assert_contains(&scratch.error(&words(INFER)), &[cause, "keep the two apart"]);
    }
}

#[test]
fn class_names_are_used_wherever_they_stand_and_gaps_are_the_users_to_fill() {
    let scratch = four_frames();
    let inner = json!({"input_size": [3, 16, 16], "mean": [0, 0, 0], "std": [1, 1, 1], "label_names": ["Normal", "Polyp"]});
    for changes in [
        json!({"label_names": {"0": "Normal", "1": "Polyp"}}),
        json!({"label_names": null, "pretrained_cfg": inner}),
        json!({"label_names": null, "id2label": {"0": "LABEL_0", "1": "LABEL_1"}, "label2id": {"Polyp": 1, "Normal": 0}}),
    ] {
        save(&scratch, &changes);
        assert_eq!(accuracy(&scratch, ""), 1.0, "{changes}");
        assert_contains(
            &scratch.error(&words(&format!("{INFER} --classes Lesion,Normal"))),
            &["another order"],
        );
    }
    for (id2label, label2id, cause) in [
        (json!({"0": "Normal", "1": "Polyp"}), json!({"Normal": 1, "Polyp": 0}), "`label2id`"),
        (json!({"0": "Normal", "1": "LABEL_1"}), json!(null), "`0: Normal`"),
        (json!({"1": "Normal", "2": "Polyp"}), json!(null), "`2: Polyp`"),
    ] {
        save(&scratch, &json!({"label_names": null, "id2label": id2label, "label2id": label2id}));
        assert_contains(&scratch.error(&words(INFER)), &[cause, "`classes`"]);
        assert_eq!(accuracy(&scratch, "--classes Normal,Polyp"), 1.0);
    }
    assert_contains(&scratch.error(&words(&format!("{INFER} --classes Polyp,Normal"))), &["another order"]);
}
