//! The easiest test of a detector: frames of plain noise, which no capsule takes.

use anyhow::Result;
use endolake_image::Rgb;
use endolake_nn::{Classifier, Preprocessing, Weights};
use endolake_ood::{Detector, Samples};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::infer::Compute;
use crate::model::Model;

const FRAMES: usize = 10;

/// The backbone's features of frames whose every byte is drawn evenly, row-major.
pub fn features(model: &Model, weights: &Weights, compute: &Compute) -> Result<Vec<f32>> {
    let preprocessing @ &Preprocessing { width, height, .. } = &model.card.usage.preprocessing;
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let frames = [(); FRAMES].map(|()| {
        let mut pixels = vec![0; 3 * width * height];
        random.fill_bytes(&mut pixels);
        Rgb { width, height, pixels }
    });
    let backend = compute.for_inference(model.card.architecture.as_ref())?.swap_remove(0);
    let mut classifier = Classifier::new(weights, preprocessing, &backend, compute.precision)?;
    let mut features = Vec::new();
    for batch in frames.chunks(backend.inference_batch(preprocessing)) {
        features.extend(classifier.features(&backend.upload(batch.to_vec(), preprocessing)?)?);
    }
    Ok(features)
}

pub fn warning(detector: &Detector, threshold: f64, noise: Samples) -> Result<Option<String>> {
    let accepted = detector.score(noise)?.into_iter().filter(|score| *score <= threshold).count();
    Ok((accepted > 0).then(|| {
        format!(
            "{}: it cannot tell plain noise from validation frames, and accepts {accepted} of {FRAMES} frames of it; \
             choose another `detector`, or train for longer",
            detector.kind()
        )
    }))
}
