//! Seeded inputs and comparisons.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use endolake_image::Rgb;
use endolake_nn::candle_core::{Device, Tensor};
use endolake_nn::{Backend, InstructionSet, Preprocessing, Weights};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub const CLASSES: usize = 3;

pub static RESNET18: LazyLock<Weights> = LazyLock::new(|| varied_weights(18).unwrap());

/// Random weights whose batch norms all do something, which those of a fresh network do not.
pub fn varied_weights(depth: usize) -> Result<Weights> {
    let mut weights = Weights::random(depth, CLASSES, 1)?;
    let norms = norm_names();
    let ranges =
        [("weight", 0.4, 1.0), ("bias", -0.3, 0.3), ("running_mean", -0.3, 0.3), ("running_var", 0.7, 1.5)];
    for (seed, (norm, (part, low, high))) in
        norms.iter().flat_map(|norm| ranges.map(|range| (norm, range))).enumerate()
    {
        let name = format!("{norm}.{part}");
        if let Some(tensor) = weights.get(&name) {
            weights.insert(name, uniform(tensor.dims(), low..high, seed as u64)?);
        }
    }
    Ok(weights)
}

pub fn uniform(shape: &[usize], range: std::ops::Range<f32>, seed: u64) -> Result<Tensor> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(range.clone())).collect();
    Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
}

pub fn noise_images(count: usize, width: usize, height: usize) -> Vec<Rgb> {
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    (0..count)
        .map(|_| Rgb { width, height, pixels: (0..width * height * 3).map(|_| rng.random()).collect() })
        .collect()
}

pub fn sized(width: usize, height: usize) -> Preprocessing {
    Preprocessing { width, height, ..Preprocessing::default() }
}

/// One for each instruction set that this CPU has.
pub fn tuned_routes() -> Vec<Backend> {
    InstructionSet::available().into_iter().map(Backend::cpu_with).collect()
}

pub fn values(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

/// Asserts that no element is off by more than `tolerance` times the largest expected one.
#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    let scale = expected.iter().fold(0.0, |scale, value| value.abs().max(scale));
    assert!(scale > 0.0, "{what}: every expected value is zero");
    assert_within(actual, expected, tolerance * scale, what);
}

#[track_caller]
pub fn assert_within(actual: &[f32], expected: &[f32], tolerance: f32, what: &str) {
    assert_eq!(actual.len(), expected.len(), "{what}");
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance,
            "{what}[{index}]: {actual} is not within {tolerance} of {expected}"
        );
    }
}

/// The whole message of an error that must occur.
#[track_caller]
pub fn error_of<T>(result: Result<T>) -> String {
    format!("{:#}", result.err().expect("this should fail"))
}

/// Weights under which each ReLU's channel is wholly open or wholly shut. No rounding or small step then crosses a
/// kink, where two correct gradients may differ.
pub fn smooth_weights(depth: usize) -> Result<Weights> {
    let mut weights = if depth == 18 { RESNET18.clone() } else { varied_weights(depth)? };
    for norm in norm_names() {
        let Some(gamma) = weights.get(&format!("{norm}.weight")).cloned() else { continue };
        let beta = (0..gamma.elem_count()).map(|channel| if channel % 3 == 0 { -3f32 } else { 1.5 });
        weights.insert(format!("{norm}.bias"), Tensor::from_iter(beta, &Device::Cpu)?);
        weights.insert(format!("{norm}.running_var"), (&gamma * 10.0)?);
        weights.insert(format!("{norm}.weight"), (gamma * 0.2)?);
    }
    Ok(weights)
}

/// Those of every depth, and some that none has.
fn norm_names() -> Vec<String> {
    let mut norms = vec!["bn1".to_owned()];
    for (layer, block) in (1..=4).flat_map(|layer| (0..6).map(move |block| (layer, block))) {
        norms
            .extend(["bn1", "bn2", "bn3", "downsample.1"].map(|norm| format!("layer{layer}.{block}.{norm}")));
    }
    norms
}

/// Runs a script from `tests/nn/peers` and returns the folder into which it wrote what an independent tool computes.
pub fn run_peer(script: &str) -> Result<PathBuf> {
    let python = std::env::var_os("ENDOLAKE_TEST_PYTHON").context("set ENDOLAKE_TEST_PYTHON")?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(script).with_extension("");
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir_all(&folder)?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/nn/peers").join(script);
    let output = Command::new(python).arg(script).arg(&folder).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(folder)
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}
