//! What a stress test infers and measures.

use std::collections::BTreeMap;
use std::fs;

use arrow::array::{AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use endolake_frames::kind;
use endolake_image::{Rgb, encode_png};
use endolake_lake::Lake;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{PIPELINE, trained};
use crate::production::servers::{executor, scheduler};
use crate::support::{Scratch, assert_contains, column, finish, words};

const STRESS: &str = "stress --dataset d --model m";

/// By stress and metric, some columns of `stress_metrics` over all frames.
fn figures(scratch: &Scratch, name: &str, columns: &str, metrics: &str) -> Value {
    scratch.sql(&format!(
        "SELECT stress, metric, {columns} FROM stress_metrics WHERE evaluation = '{name}' AND group_by IS NULL AND {metrics} ORDER BY 1, 2"
    ))
}

/// Every stored frame's features as bits, without a stress and with one.
fn stored_features(scratch: &Scratch) -> [BTreeMap<String, Vec<u32>>; 2] {
    let lake = Lake::open(scratch.path(".endolake").to_str().unwrap(), &endolake_metrics::TABLES).unwrap();
    let mut sides = [BTreeMap::new(), BTreeMap::new()];
    for folder in fs::read_dir(scratch.path(&format!(".endolake/data/{}", kind::FEATURES))).unwrap() {
        let artifact = lake.artifact(folder.unwrap().file_name().to_str().unwrap()).unwrap();
        for batch in lake.read_batches(&artifact, "features", &[]).map(Result::unwrap) {
            let rows = batch["frame_key"]
                .as_string::<i32>()
                .iter()
                .zip(batch["features"].as_fixed_size_list().iter());
            sides[usize::from(artifact.recipe.inputs.contains_key("stress"))].extend(rows.map(
                |(key, values)| {
                    let bits = values
                        .unwrap()
                        .as_primitive::<arrow::datatypes::Float32Type>()
                        .values()
                        .iter()
                        .map(|value| value.to_bits())
                        .collect();
                    (key.unwrap().to_owned(), bits)
                },
            ));
        }
    }
    sides
}

fn assert_clean_to_the_bit(scratch: &Scratch, flags: &str, frames: usize) {
    let found = scratch.json(&words(&format!("{STRESS} --corruption *:0 --sample all {flags}")));
    let [clean, stressed] = stored_features(scratch);
    assert!(stressed.len() == frames && stressed.iter().all(|(key, bits)| clean[key] == *bits));
    assert_eq!(found["stress"].as_array().unwrap().len(), 7);
    for test in found["stress"].as_array().unwrap() {
        let overall =
            test["metrics"].as_array().unwrap().iter().filter(|row| row["group_by"].is_null()).collect_vec();
        assert_eq!(overall.len(), found["metrics"].as_object().unwrap().len());
        for row in overall {
            let name = row["metric"].as_str().unwrap();
            assert_eq!(
                [row["value"].as_f64(), row["clean"].as_f64()],
                [found["metrics"][name].as_f64(); 2],
                "{name}"
            );
            assert_eq!(row["low"], found["intervals"][name][0], "{name}");
        }
    }
}

#[test]
fn strength_0_gives_the_clean_result_to_the_bit() {
    let scratch = trained();
    scratch.ok(&words("fit --dataset d --model m --smooth --temperature --threshold youden"));
    assert_clean_to_the_bit(&scratch, "--window 2", 240);
}

#[test]
#[ignore = "needs ffmpeg"]
fn so_it_does_on_a_video_file() {
    let scratch = trained();
    let command = "-v error -f lavfi -i testsrc=size=48x32:rate=8:duration=5 -pix_fmt yuv420p clip.mp4";
    finish(scratch.other_command("ffmpeg").args(words(command))).expect_code(0);
    scratch.write("marks.csv", "video_id,start_frame,end_frame,label\nclip,0,19,Normal\nclip,20,39,Polyp\n");
    scratch.ok(&words("ingest clip.mp4 marks.csv --name d --split-all test"));
    assert_clean_to_the_bit(&scratch, "", 40);
}

/// Saves what `frames` gives under a stress as a dataset of its own.
fn ingest_stressed(scratch: &Scratch, flags: &str) {
    let stream = scratch.command(&words(&format!("frames d --split test {flags}"))).output().unwrap().stdout;
    for batch in StreamReader::try_new(&stream[..], None).unwrap().map(Result::<RecordBatch, _>::unwrap) {
        let keys = batch["keys"].as_struct();
        for (row, pixels) in batch["pixels"].as_binary::<i64>().iter().enumerate() {
            let class = keys["labels"].as_list::<i32>().value(row).as_string::<i32>().value(0).to_owned();
            let image = Rgb { width: 16, height: 16, pixels: pixels.unwrap().to_vec() };
            scratch.write(
                &format!("stressed/{class}/{}", keys["path"].as_string::<i32>().value(row)),
                encode_png(&image).unwrap(),
            );
        }
    }
    scratch.ok(&words("ingest stressed --name stressed --split-all test"));
}

#[test]
fn a_stress_gives_what_inferring_the_pictures_of_frames_gives() {
    let scratch = trained();
    scratch.ok(&words(&format!("{STRESS} --corruption colour_cast:3 --corruption debris:2 --seed 4")));
    for stress in ["colour_cast:3", "debris:2"] {
        ingest_stressed(&scratch, &format!("--stress {stress} --seed 4"));
        scratch.ok(&words("infer --dataset stressed --model m"));
        let plain = scratch.json(&words("eval --dataset stressed --model m --seed 4"));
        let rows = figures(&scratch, "stress", "value, delta", &format!("stress = '{stress}'"));
        for row in rows.as_array().unwrap() {
            assert_eq!(
                row["value"].as_f64(),
                plain["metrics"][row["metric"].as_str().unwrap()].as_f64(),
                "{row}"
            );
        }
        assert!(
            rows.as_array()
                .unwrap()
                .iter()
                .any(|row| row["metric"] == "brier" && row["delta"].as_f64() > Some(0.01)),
            "{rows}"
        );
        let test = &scratch.sql(&format!("SELECT ood_share FROM stress_tests WHERE stress = '{stress}'"))[0];
        assert_eq!(test["ood_share"], plain["counts"]["flagged_ood"].as_f64().unwrap() / 240.0);
    }
}

#[test]
fn a_sample_judges_its_lesions_as_the_whole_does() {
    let scratch = trained();
    // Without the frames around a lesion, or without the normal one between two, each of these would give other lesions.
    for rule in ["--window 3 --min-run 2", "--tolerance 2 --max-gap none", "--lesion-gap 1 --median 3"] {
        let of_lesions = |sample: &str| {
            let flags = "--corruption colour_cast --corruption low_light:1 --min-segment 2";
            let run = scratch.json(&words(&format!("{STRESS} {flags} --sample {sample} {rule}")));
            let metrics = "metric IN ('lesion_sensitivity', 'recall', 'tji_pooled', 'tji_mean')";
            (
                run["stress"][0]["frames"].as_u64().unwrap(),
                figures(&scratch, "stress", "clean, value, clusters", metrics),
            )
        };
        let ((sampled, of_sample), (all, of_all)) = (of_lesions("60"), of_lesions("all"));
        assert!((60..90).contains(&sampled) && all == 240, "{sampled}");
        assert_eq!(of_sample, of_all, "{rule}");
        assert!(!column(&of_all, "value").iter().all_equal());
    }
    // Some of the lesions, each of two or three frames, and never a part of one.
    for seed in 0..4 {
        scratch.ok(&words(&format!(
            "{STRESS} --corruption low_light:0 --sample 20 --by length:2:4 --seed {seed}"
        )));
        let by_length = "SELECT group_value FROM stress_metrics WHERE group_by LIKE 'length%' AND metric = 'lesion_sensitivity' AND value IS NOT NULL";
        assert_eq!(scratch.sql(by_length), json!([{"group_value": "2 to <4"}]));
    }
}

#[test]
fn rare_classes_that_are_found_do_not_hide_a_common_one_that_is_missed() {
    let scratch = trained();
    let rare = (0..8).map(|class| (format!("Rare{class}"), 5, 220));
    for (class, count, red) in rare.chain([("Pale".to_owned(), 360, 120), ("Normal".to_owned(), 40, 120)]) {
        for index in 0..count {
            let colour = |x: usize, y: usize| {
                [red + x + index % 16, 60 + x * y % 7, 60 + index / 16].map(|value| value as u8)
            };
            scratch.write_png(&format!("mixed/{class}/{index}.png"), 16, colour);
        }
    }
    scratch.ok(&words("ingest mixed --name mixed --stills --normal Normal --split-all test"));
    let whole = scratch
        .json(&words("stress --dataset mixed --model m --corruption rotation:1 --sample 80 --by class"));
    assert_eq!(whole["metrics"]["recall"], 0.1);
    // Of 40 lesions drawn plainly, over 10 are of a rare class once in a thousand times. All 40 rare ones would give 0.5.
    let pooled = figures(&scratch, "stress", "clean, value", "metric = 'recall'");
    assert!(["clean", "value"].iter().all(|side| pooled[0][side].as_f64().unwrap() <= 0.25), "{pooled}");
    let by_class = "SELECT clean, clusters FROM stress_metrics WHERE group_by = 'class' AND group_value LIKE 'Rare%' AND metric = 'recall'";
    assert_eq!(scratch.sql(by_class), json!(vec![json!({"clean": 1.0, "clusters": 5}); 8]));
}

#[test]
#[cfg(unix)]
fn a_frame_is_read_once_for_all_stresses_and_never_again() {
    let scratch = trained();
    scratch.ok(&words("eval --dataset d --model m"));
    let picture = fs::read(scratch.path("images/v5_31.png")).unwrap();
    fs::remove_file(scratch.path("images/v5_31.png")).unwrap();
    // A second reading would wait for ever.
    let pipe = scratch.pipe("images/v5_31.png");
    let writer = std::thread::spawn(move || fs::write(pipe, picture).unwrap());
    let first = scratch.ok(&words(&format!("{STRESS} --corruption *:2")));
    assert!(writer.is_finished());
    assert_contains(&first.stderr, &["inferring 1,680 pictures", "240 frames under 7 stresses"]);
    assert_contains(
        &first.stdout,
        &["Synthetic corruptions of all 240 labelled frames", "JPEG quality 25", "OOD notices"],
    );

    fs::remove_dir_all(scratch.path("images")).unwrap();
    let again = scratch.ok(&words(&format!("{STRESS} --corruption defocus:2 --threshold 0.9")));
    assert!(!again.stderr.contains("inferring"), "{}", again.stderr);
}

#[test]
fn a_cluster_gives_the_same_figures_and_slices() {
    let [alone, shared] = [(); 2].map(|()| trained());
    let (_scheduler, url) = scheduler(&shared);
    let _executor = executor(&shared, &url);
    let line = format!("{STRESS} --corruption low_light --sample 100 --by feature_cluster --threshold 0.001");
    let [expected, found] =
        [alone.json(&words(&line)), shared.json(&words(&format!("{line} --cluster {url}")))];
    for key in ["stress", "groups", "weak_slices"] {
        assert!(expected[key].is_array() && found[key] == expected[key], "{key}");
    }
}

#[test]
fn a_pipeline_pools_the_folds_and_holds_every_seed_to_the_gate() {
    let scratch = trained();
    let evaluation = r#"
        grid = { train.seed = [1, 2] }
        [evaluations.e]
        model = "m"
        stress = { corruptions = "rotation:1", sample = 120 }
        gates = ["recall[stress=low_light:3]>=0.5"]
    "#;
    let folded = PIPELINE
        .replace("by = \"given\"", "by = \"video\", folds = 2, validation = 0.2")
        .replace("\"head\"", "\"head\", hidden = 4");
    scratch.write("pipeline.toml", folded + evaluation);
    let run = scratch.run(&words("run --format json")).json();
    assert_eq!(column(&run["evaluations"]["e,seed=1"]["stress"], "stress"), ["low_light:3", "rotation:1"]);
    let values =
        ["e,seed=1", "e,seed=2"].map(|name| run["evaluations"][name]["gates"][0]["value"].as_f64().unwrap());
    let of_mean = &run["evaluations"]["e"]["gates"][0];
    assert_eq!(of_mean["value"], values[0].min(values[1]));
    assert_contains(of_mean["why"].as_str().unwrap(), &["2 stress tests", "of e,seed=", "on a sample of"]);
    // The videos of both folds have a lesion in the sample.
    let clusters = figures(&scratch, "e,seed=1", "clusters", "metric = 'lesion_sensitivity'");
    assert_eq!(column(&clusters, "clusters"), [10, 10]);

    let again = scratch.run(&words("run --format json")).json();
    assert!(column(&again["steps"], "status").iter().all(|status| status == "reused"), "{}", again["steps"]);
    assert_eq!(
        scratch.sql("SELECT max(name_version) AS last FROM stress_tests_history"),
        json!([{"last": 1}])
    );
}
