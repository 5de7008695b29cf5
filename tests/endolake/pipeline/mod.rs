//! Pipelines, inference and the lake, on a few tiny synthetic videos and on real frames.

mod file;
mod infer;
mod lake;
mod logic;
mod multi_label;
mod real;
mod reuse;
mod routes;

use serde_json::Value;

use crate::support::Scratch;

pub const VIDEOS: usize = 4;
pub const FRAMES: usize = 8;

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
fit = { threshold = "youden" }

[evaluations.e]
model = "m"
min_segment = 2
"#;

/// Videos v0 and v1 train, v2 validates and v3 tests. The second half of each is a red polyp.
pub fn project() -> Scratch {
    let scratch = Scratch::new();
    let mut labels = "filename,label,split\n".to_owned();
    for (video, split) in ["train", "train", "validation", "test"].into_iter().enumerate() {
        for frame in 0..FRAMES {
            let class = if frame < FRAMES / 2 { "Normal" } else { "Polyp" };
            labels += &format!("v{video}_{frame}.png,{class},{split}\n");
            write_frame(&scratch, video, frame, 0);
        }
    }
    scratch.write("labels.csv", labels);
    scratch.write("pipeline.toml", PIPELINE);
    scratch
}

pub fn write_frame(scratch: &Scratch, video: usize, frame: usize, blue: u8) {
    let red = if frame < FRAMES / 2 { 40 } else { 220 };
    let green = |x: usize, y: usize| (60 + 20 * video + 3 * frame + (x * y) % 7) as u8;
    scratch.write_png(&format!("images/v{video}_{frame}.png"), 16, |x, y| [red, green(x, y), blue]);
}

/// The stages of a run that have this status.
pub fn stages<'a>(run: &'a Value, status: &str) -> Vec<&'a str> {
    let steps = run["steps"].as_array().unwrap().iter();
    steps.filter(|step| step["status"] == status).map(|step| step["stage"].as_str().unwrap()).collect()
}

/// How many times the network has been run over a video.
pub fn videos_inferred(scratch: &Scratch) -> usize {
    std::fs::read_dir(scratch.path(".endolake/data/features")).unwrap().count()
}
