//! The papers' pipelines, at one epoch and 16 pixels, on a made-up miniature of Kvasir-Capsule and CIFAR-10.

use std::collections::BTreeSet;

use endolake_nn::Weights;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::{column, write_noisy};
use crate::support::{Scratch, assert_contains, project_file};

/// Each class as `metadata.csv` spells it. The first three are anatomy.
const CLASSES: [&str; 14] = [
    "Pylorus",
    "Ileocecal valve",
    "Ampulla of Vater",
    "Normal clean mucosa",
    "Reduced Mucosal View",
    "Angiectasia",
    "Ulcer",
    "Foreign Body",
    "Lymphangiectasia",
    "Erosion",
    "Blood - fresh",
    "Erythema",
    "Polyp",
    "Blood - hematin",
];

/// Ten videos with one frame of each class, but for two classes that occur in the first alone.
fn miniature() -> Scratch {
    let scratch = Scratch::new();
    let mut metadata =
        "filename;video_id;frame_number;finding_category;finding_class;x1;y1;x2;y2;x3;y3;x4;y4\r\n"
            .to_owned();
    for video in 0..10 {
        for (frame, class) in CLASSES.into_iter().enumerate().take(if video == 0 { 14 } else { 12 }) {
            let (name, category) =
                (format!("video{video}_{frame}.png"), if frame < 3 { "Anatomy" } else { "Luminal" });
            metadata += &format!("{name};video{video};{frame};{category};{class};;;;;;;\r\n");
            let folder = class[..1].to_owned() + &class[1..].to_lowercase();
            let colour = [frame % 3 * 100, frame / 3 * 50, 80].map(|channel| channel as u8);
            write_noisy(
                &scratch,
                &format!("data/kvasir-capsule/labelled_images/{folder}/{name}"),
                colour,
                14 * video + frame,
            );
        }
    }
    scratch.write("data/kvasir-capsule/metadata.csv", metadata);

    let record = |class: u8| {
        [class].into_iter().chain((0..3072).map(move |at: usize| (at * usize::from(class + 3)) as u8))
    };
    let records: Vec<u8> = (0..3).flat_map(record).collect();
    let mut header = tar::Header::new_gnu();
    header.set_size(records.len() as u64);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_data(&mut header, "cifar-10-batches-bin/test_batch.bin", &records[..]).unwrap();
    scratch.write("data/cifar-10-binary.tar.gz", archive.into_inner().unwrap().finish().unwrap());
    scratch
}

fn run_small(scratch: &Scratch, name: &str) -> Value {
    let pipeline = std::fs::read_to_string(project_file(&format!("pipelines/{name}"))).unwrap();
    let pipeline = pipeline.replace("epochs = 100", "epochs = 1").replace("epochs = 10", "epochs = 1");
    let pipeline =
        pipeline.replace("size = 224", "size = 16").replace("timm/resnet18.a1_in1k", "start.safetensors");
    let file = scratch.write(&format!("pipelines/{name}"), pipeline);
    scratch.json(&["run", file.to_str().unwrap()])
}

#[test]
#[ignore = "needs minutes: it trains 36 networks"]
fn both_endoood_pipelines_run_to_the_end() {
    let scratch = miniature();
    assert_eq!(run_small(&scratch, "endoood.toml")["ood"].as_object().unwrap().len(), 2 * 7);
    for split in ["frame", "video"] {
        let rows = scratch.sql(&format!("SELECT * FROM ood_metrics WHERE benchmark LIKE '%by={split}'"));
        let distinct = |name| column(&rows, name).iter().map(Value::to_string).collect::<BTreeSet<_>>().len();
        assert_eq!((distinct("detector"), distinct("ood_set")), (20, 2));
    }
    // By frame, each class of ten gives two to test, and all of an OOD class but one for validation is tested.
    let counts = scratch.sql(
        "SELECT DISTINCT ood_set, n_id, n_ood FROM ood_metrics WHERE benchmark LIKE '%by=frame' ORDER BY 1",
    );
    assert_eq!(
        counts,
        json!([{"ood_set": "far", "n_id": 18, "n_ood": 3}, {"ood_set": "near", "n_id": 18, "n_ood": 27}])
    );

    let ablation = run_small(&scratch, "endoood-mixup.toml");
    assert_eq!(ablation["ood"].as_object().unwrap().len(), 2 * 7);
    let steps = ablation["steps"].as_array().unwrap().iter();
    let reused = steps.filter(|step| step["stage"] == "train" && step["status"] == "reused");
    assert_eq!(reused.count(), 2);
}

#[test]
fn the_video_metrics_pipeline_runs_to_the_end() {
    let scratch = miniature();
    scratch
        .write("pipelines/start.safetensors", Weights::random(18, 5, 1).unwrap().to_safetensors().unwrap());
    let evaluations = &run_small(&scratch, "video-metrics.toml")["evaluations"];
    assert_eq!(evaluations["paper,by=frame"]["metrics"]["frames"], 12);
    assert_contains(&evaluations["paper,by=frame"]["warnings"].to_string(), &["video0"]);
    assert_contains(&evaluations["paper,by=video"]["warnings"].to_string(), &["Polyp"]);
}
