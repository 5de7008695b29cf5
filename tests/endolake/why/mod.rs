//! Why a model fails: stress tests, picture quality, weak slices, suspect labels and similar frames.

mod labels;
mod pictures;
mod slices;
mod stress;
mod stress_gates;

use crate::support::Scratch;

const FRAMES: usize = 40;
/// The first three train, the next validates, and the rest are judged.
const VIDEOS: usize = 10;
const PIPELINE: &str = r#"
version = 1
[datasets.d]
metadata = "labels.csv"
images = "images"
split = { by = "given" }
[models.m]
dataset = "d"
size = 16
train = { layers = "head" }
fit = { threshold = "youden", detector = "knn", detectors = ["knn"] }
"#;

/// Two polyps in each video, with one normal frame between them.
fn is_polyp(frame: usize) -> bool {
    matches!(frame, 30..=32 | 34..=35)
}

/// A trained model `m` and its synthetic dataset `d`, whose polyps are redder than the rest. Only `v9` is from the south.
fn trained() -> Scratch {
    let scratch = Scratch::new();
    let mut labels = "filename,label,split,site\n".to_owned();
    for (video, frame) in (0..VIDEOS).flat_map(|video| (0..FRAMES).map(move |frame| (video, frame))) {
        let (class, red) = if is_polyp(frame) { ("Polyp", 200) } else { ("Normal", 120) };
        let split = ["train", "train", "train", "validation"].get(video).unwrap_or(&"test");
        labels +=
            &format!("v{video}_{frame}.png,{class},{split},{}\n", if video == 9 { "south" } else { "north" });
        let colour = |x: usize, y: usize| {
            [red + (frame * 7 + x) % 40, 60 + video * 13 % 20 + x * y % 7, 40 + frame + video]
                .map(|value| value as u8)
        };
        scratch.write_png(&format!("images/v{video}_{frame}.png"), 16, colour);
    }
    scratch.write("labels.csv", labels);
    scratch.write("pipeline.toml", PIPELINE);
    scratch.ok(&["run"]);
    scratch.ok(&["infer", "--dataset", "d", "--model", "m"]);
    scratch
}
