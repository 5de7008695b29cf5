//! Training, fitting and out-of-distribution detection, on tiny synthetic frames.

mod exported;
mod fine_tuning;
mod fitting;
mod papers;
mod training;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::support::{Scratch, column};

const PIPELINE: &str = r#"
version = 1

[datasets.d]
images = "images"

[models.m]
dataset = "d"
classes = ["Normal", "Polyp"]
size = 16
train = { layers = "head" }
"#;

/// One video a split, with 8 grey normal frames, 8 red polyps and 4 blue pylori.
fn project(more: &str) -> Scratch {
    let scratch = Scratch::new();
    for (video, split) in ["train", "validation", "test"].into_iter().enumerate() {
        for frame in 0..20 {
            let (class, colour) =
                [("Normal", [90, 90, 90]), ("Polyp", [190, 60, 60]), ("Pylorus", [0, 30, 220])][frame / 8];
            write_noisy(
                &scratch,
                &format!("images/{split}/{class}/v{video}_{frame}.png"),
                colour,
                100 * video + frame,
            );
        }
    }
    scratch.write("pipeline.toml", format!("{PIPELINE}{more}"));
    scratch
}

fn write_noisy(scratch: &Scratch, name: &str, colour: [u8; 3], seed: usize) {
    let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
    let noise: Vec<u8> = (0..256).map(|_| random.random_range(0..32)).collect();
    scratch.write_png(name, 16, |x, y| colour.map(|channel| channel + noise[16 * y + x]));
}

fn computed(run: &Value) -> Vec<&str> {
    let steps = run["steps"].as_array().unwrap().iter().filter(|step| step["status"] == "computed");
    steps.map(|step| step["stage"].as_str().unwrap()).collect()
}
