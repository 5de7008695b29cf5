use endolake_nn::Weights;
use serde_json::{Value, json};

use super::{project, videos_inferred};
use crate::support::{Scratch, assert_close, assert_contains, finish};

/// Five frames of one video, and weights whose head ignores the features.
fn five_frames(bias: &[f32]) -> Scratch {
    let scratch = Scratch::new();
    for frame in 0..5 {
        scratch.write_png(&format!("images/Normal/v_{frame}.png"), 20, |x, y| {
            [(x * frame * 3) as u8, (y * 9) as u8, 70]
        });
    }
    let weights = Weights::random(18, 2, 1).unwrap().with_head(&vec![0.0; 512 * bias.len()], bias).unwrap();
    scratch.write("net.safetensors", weights.to_safetensors().unwrap());
    scratch.ok(&["ingest", "images", "--name", "d"]);
    scratch
}

const INFER: [&str; 7] = ["infer", "--dataset", "d", "--model", "net.safetensors", "--size", "24x16"];

#[test]
fn batch_size_and_threads_change_nothing() {
    let features = |batch_size: &str, threads: &str| -> Value {
        let scratch = five_frames(&[0.0, 1.0]);
        let mut command = scratch.command(&INFER);
        let inferred = finish(command.args(["--batch-size", batch_size]).env("RAYON_NUM_THREADS", threads))
            .expect_code(0);
        assert_contains(&inferred.stderr, &["on cpu"]);
        scratch.sql("SELECT frame_number, features FROM predictions JOIN features USING (frame_key, frame_number) ORDER BY 1")
    };
    let in_twos = features("2", "1");
    assert_eq!(in_twos.as_array().unwrap().len(), 5);
    assert_ne!(in_twos[0]["features"], in_twos[1]["features"]);
    assert_eq!(in_twos, features("5", "3"));
}

#[test]
fn bare_weights_give_a_lesion_probability_once_their_classes_are_named() {
    let scratch = five_frames(&[0.0, 2f32.ln(), 5f32.ln()]);
    let first_row = || {
        scratch.sql("SELECT model, p_lesion, probabilities, logits FROM predictions WHERE frame_number = 0")
            [0]
        .clone()
    };
    scratch.ok(&INFER);
    assert_eq!((&first_row()["model"], &first_row()["p_lesion"]), (&json!("net"), &Value::Null));

    scratch.ok(&[&INFER[..], &["--classes", "Polyp,Normal,Ulcer"]].concat());
    assert_close(&first_row()["p_lesion"], 6.0 / 8.0, 1e-6);
    assert_close(&first_row()["probabilities"][2], 5.0 / 8.0, 1e-6);
    assert_eq!(videos_inferred(&scratch), 1);

    assert_contains(
        &scratch.error(&[&INFER[..], &["--classes", "Normal,Polyp"]].concat()),
        &["3 outputs", "2 classes"],
    );
    assert_contains(&scratch.error(&[&INFER[..], &["--device", "cuda:99"]].concat()), &["cuda"]);
    assert_contains(&scratch.error(&["infer", "--dataset", "d", "--model", "nett"]), &["Did you mean `net`"]);
    assert_contains(
        &scratch.error(&["infer", "--dataset", "e", "--model", "net"]),
        &["no dataset named `e`"],
    );
}

#[test]
fn a_lone_output_is_a_lesion_logit() {
    let scratch = five_frames(&[3f32.ln()]);
    scratch.ok(&INFER);
    assert_close(&scratch.sql("SELECT max(p_lesion) AS p FROM predictions")[0]["p"], 0.75, 1e-6);
}

#[test]
fn the_commands_alone_make_what_a_pipeline_makes() {
    let scratch = project();
    let run = scratch.json(&["run"]);
    let artifact = |stage: &str| {
        &run["steps"].as_array().unwrap().iter().find(|step| step["stage"] == stage).unwrap()["artifact"]
    };
    let trained =
        scratch.json(&["train", "--dataset", "d", "--name", "again", "--size", "16", "--layers", "head"]);
    assert_eq!(&trained[0]["artifact"], artifact("train"));
    scratch.ok(&["fit", "--dataset", "d", "--model", "again", "--threshold", "youden"]);
    assert_eq!(
        scratch.sql("SELECT count(*) AS n, count(DISTINCT threshold) AS kinds FROM fits"),
        json!([{"n": 2, "kinds": 1}])
    );
    assert_eq!(
        &scratch.json(&["infer", "--dataset", "d", "--model", "again"])[0]["artifact"],
        artifact("infer")
    );

    // An older version stays within reach, and using it does not move the name.
    let newer = scratch.json(&[
        "train",
        "--dataset",
        "d",
        "--name",
        "again",
        "--size",
        "16",
        "--layers",
        "head",
        "--l2",
        "9",
    ]);
    let older = format!("again@{}", &artifact("train").as_str().unwrap()[..8]);
    assert_eq!(
        &scratch.json(&["infer", "--dataset", "d", "--model", &older])[0]["artifact"],
        artifact("infer")
    );
    let latest = scratch.sql(
        "SELECT artifact_id FROM models_history WHERE model = 'again' ORDER BY name_version DESC LIMIT 1",
    );
    assert_eq!(latest[0]["artifact_id"], newer[0]["artifact"]);
}

#[test]
fn a_fit_follows_its_weights_and_a_trained_model_keeps_its_name() {
    let scratch = project();
    scratch.ok(&["run"]);
    let infer = |model: &str, more: &[&str]| {
        scratch.run(&[&["infer", "--dataset", "d", "--model", model], more].concat())
    };
    infer("m", &["--normal", "Normal"]).expect_code(0);
    scratch.write("m.safetensors", Weights::random(18, 2, 5).unwrap().to_safetensors().unwrap());
    assert_contains(&infer("m.safetensors", &[]).expect_code(2).stderr, &["--name"]);
    assert_contains(&infer("m", &["--size", "20"]).expect_code(2).stderr, &["--name"]);
    assert_eq!(scratch.sql("SELECT count(*) AS n FROM models_history"), json!([{"n": 1}]));

    std::fs::rename(scratch.path("m.safetensors"), scratch.path("best.safetensors")).unwrap();
    let bare = ["--classes", "Normal,Polyp", "--size", "16"];
    scratch.ok(&[
        &["fit", "--dataset", "d", "--model", "best.safetensors", "--detector", "energy"],
        &bare[..],
    ]
    .concat());
    infer("best.safetensors", &bare).expect_code(0);
    assert_eq!(
        scratch.sql("SELECT count(ood_score) AS n FROM predictions WHERE model = 'best'"),
        json!([{"n": 32}])
    );
}
