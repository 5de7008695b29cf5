//! `fit` on predictions files, smoothing, and pipelines of predictions.

mod fitting;
mod hidden_markov;
mod pipelines;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::Scratch;

const CLASSES: [&str; 3] = ["Normal", "Polyp", "Ulcer"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scores {
    One,
    Softmax,
    Sigmoids,
    Hard,
}

/// Six videos of 120 frames with a gap in the middle, in which each class lasts 15 frames and a sixth of the frames
/// are misjudged. `seed` names the videos too, and `label_of` changes the labels alone.
fn table(scores: Scores, seed: u64, label_of: fn(usize) -> &'static str) -> String {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let columns = match scores {
        Scores::One => "score",
        Scores::Hard => "prediction",
        _ => "Normal,Polyp,Ulcer",
    };
    let mut text = format!("video,frame,label,{columns}\n");
    for row in 0..720 {
        let class = [0, 1, 0, 2][row / 15 % 4];
        let seen = if random.random_bool(1.0 / 6.0) { random.random_range(0..3) } else { class };
        let weights =
            [0, 1, 2].map(|other| random.random_range(0.01..0.3) + if other == seen { 0.6 } else { 0.0 });
        let shares = weights.map(|weight| weight / weights.iter().sum::<f64>());
        let cells = match scores {
            Scores::One => (1.0 - shares[0]).to_string(),
            Scores::Softmax => shares.map(|share| share.to_string()).join(","),
            Scores::Sigmoids => weights.map(|weight| weight.to_string()).join(","),
            Scores::Hard => CLASSES[seen].to_owned(),
        };
        let frame = row % 120 + if row % 120 < 50 { 0 } else { 100 };
        text += &format!("s{seed}v{},{frame},{},{cells}\n", row / 120, label_of(class));
    }
    text
}

fn true_label(class: usize) -> &'static str {
    CLASSES[class]
}

fn validation_and_test(scores: Scores) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("validation.csv", table(scores, 1, true_label));
    scratch.write("test.csv", table(scores, 2, true_label));
    scratch
}
