//! The pipelines that users start from raise no check on clean data.

use endolake_nn::Weights;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::models::{file, head, redness};
use crate::support::{Scratch, project_file};

/// Videos of 70 normal frames and 30 of a red polyp. No two frames look alike.
fn clean_data(videos: usize, folder: impl Fn(&str) -> String) -> Scratch {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(0));
    let mut metadata = "video_id,frame_number,label\n".to_owned();
    for (video, frame) in (0..videos).flat_map(|video| (0..100).map(move |frame| (video, frame))) {
        let (class, red) = if frame < 70 { ("Normal", 0) } else { ("Polyp", 250) };
        let greens: Vec<u8> = (0..256).map(|_| random.random()).collect();
        scratch.write_png(&format!("{}/v{video}_{frame}.png", folder(class)), 16, |x, y| {
            [red, greens[16 * y + x], 0]
        });
        metadata += &format!("v{video},{frame},{class}\n");
    }
    scratch.write("releases/1/metadata.csv", metadata);
    let weights = file(&[("", &redness()), ("", &head("fc", &[-1.0, 1.0]))]);
    ["v1", "v2"]
        .into_iter()
        .for_each(|name| _ = scratch.write(&format!("models/{name}.safetensors"), &weights));
    scratch
}

#[track_caller]
fn assert_passes_in_silence(scratch: &Scratch, pipeline: &str) {
    scratch.write("pipeline.toml", pipeline);
    let finished = scratch.ok(&["run", "--format", "json"]);
    assert!(!finished.stderr.contains("warning"), "{}", finished.stderr);
    let run = finished.json();
    assert_eq!(run["verdict"], "pass");
    run["evaluations"]
        .as_object()
        .unwrap()
        .values()
        .for_each(|result| assert_eq!(result["checks"], json!([])));
}

fn shipped(name: &str) -> String {
    std::fs::read_to_string(project_file(&format!("pipelines/{name}.toml"))).unwrap()
}

#[test]
fn the_nightly_pipeline() {
    let scratch = clean_data(40, |_| "releases/1/frames".to_owned());
    assert_passes_in_silence(&scratch, &shipped("nightly").replace("size = 224", "size = 16"));
}

#[test]
fn the_template_with_its_gates() {
    let scratch = clean_data(100, |class| format!("images/{class}"));
    scratch.write("start.safetensors", Weights::random(18, 2, 0).unwrap().to_safetensors().unwrap());
    let small = "\"start.safetensors\"\nsize = 16";
    let pipeline = shipped("template").replace("\"timm/resnet18.a1_in1k\"", small);
    assert_passes_in_silence(&scratch, &pipeline);
}
