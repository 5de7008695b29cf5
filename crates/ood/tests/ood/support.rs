//! Small synthetic inputs, and ways to fit and compare.

use endolake_image::Rgb;
use endolake_ood::{Detector, Fitter, Head, Kind, Matrix, Model, Samples, Settings};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

pub fn matrix<const WIDTH: usize>(rows: &[[f32; WIDTH]]) -> Matrix {
    Matrix::new(rows.as_flattened().to_vec(), WIDTH).unwrap()
}

/// Settings from `key=value` pairs with spaces between them.
pub fn settings(text: &str) -> Settings {
    let mut settings = Settings::default();
    for (key, value) in text.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        settings.set(key, value).unwrap();
    }
    settings
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (row, (found, expected)) in found.iter().zip(expected).enumerate() {
        let close = (found - expected).abs() <= tolerance * expected.abs().max(1.0);
        assert!(close, "row {row}: {found} is not {expected}");
    }
}

pub fn message<T: std::fmt::Debug>(result: anyhow::Result<T>) -> String {
    format!("{:#}", result.unwrap_err())
}

/// Features with the logits that a head gives them.
pub struct Set {
    pub features: Matrix,
    pub logits: Matrix,
}

impl Set {
    pub fn samples(&self) -> Samples<'_> {
        Samples::new(&self.features, &self.logits)
    }
}

/// A model and its training set.
pub struct Case {
    pub model: Model,
    pub train: Set,
    pub labels: Vec<u32>,
}

impl Case {
    pub fn new(weight: Matrix, bias: &[f32], features: Matrix, labels: &[u32]) -> Self {
        let head = Head::new(&weight, Some(bias)).unwrap();
        let logits = head.logits(&features).unwrap();
        Self {
            model: Model { head: Some(head), ..Model::default() },
            train: Set { features, logits },
            labels: labels.to_vec(),
        }
    }

    /// Three overlapping classes of non-negative features.
    pub fn clusters(rows: usize, width: usize) -> Self {
        let labels: Vec<u32> = (0..rows as u32).map(|row| row % 3).collect();
        let (weight, bias) = cluster_head(width);
        Self::new(weight, &bias, clusters(rows, width, 1.0, 1), &labels)
    }

    pub fn set(&self, features: Matrix) -> Set {
        let logits = self.model.head.as_ref().unwrap().logits(&features).unwrap();
        Set { features, logits }
    }

    pub fn fitter(&self) -> Fitter<'_> {
        Fitter::new(&self.model, self.train.samples(), Some(&self.labels)).unwrap()
    }

    pub fn fit(&self, kind: Kind, fixed: &str) -> anyhow::Result<Detector> {
        self.fitter().fit(kind, &settings(fixed))
    }

    pub fn score<const WIDTH: usize>(&self, kind: Kind, fixed: &str, query: [f32; WIDTH]) -> f64 {
        let query = self.set(matrix(&[query]));
        self.fit(kind, fixed).unwrap().score(query.samples()).unwrap()[0]
    }
}

pub fn cluster_head(width: usize) -> (Matrix, [f32; 3]) {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut weight = |at: usize| {
        (f32::from(at % width % 3 == at / width) + rng.random_range(-0.5..0.3)) * 4.0 / width as f32
    };
    let weight = Matrix::new((0..3 * width).map(&mut weight).collect(), width);
    (weight.unwrap(), [0.3, -0.2, 0.1])
}

/// Row i belongs to class i mod 3.
pub fn clusters(rows: usize, width: usize, noise: f32, seed: u64) -> Matrix {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let value = |at: usize| {
        let (row, column) = (at / width, at % width);
        let spread = noise * (0.3 + column as f32 / width as f32);
        let centre = 0.5 + f32::from(column % 3 == row % 3);
        (centre + spread * rng.sample::<f32, _>(StandardNormal)).max(0.0)
    };
    Matrix::new((0..rows * width).map(value).collect(), width).unwrap()
}

/// Noise over a colour that depends on the image's number mod 3.
pub fn images(count: usize, side: usize, noise: u8, seed: u64) -> Vec<Rgb> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let image = |number: usize| {
        let tint: [u8; 3] =
            std::array::from_fn(|channel| rng.random_range(0..40) + 60 * u8::from(channel == number % 3));
        let pixels = (0..side * side * 3).map(|at| tint[at % 3] + rng.random_range(0..=noise));
        Rgb { width: side, height: side, pixels: pixels.collect() }
    };
    (0..count).map(image).collect()
}

/// The detectors that any model's features and logits are enough for.
pub fn feature_kinds() -> impl Iterator<Item = Kind> {
    let usable = |kind: &Kind| !kind.needs_images() && *kind != Kind::ConfBranch;
    Kind::ALL.iter().copied().filter(usable)
}
