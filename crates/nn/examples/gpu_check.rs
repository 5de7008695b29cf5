//! Checks a GPU against the CPU and then times it, on seeded random weights and images. It needs no files.
//!
//! Usage: `gpu_check [DEVICE]`, by default `cuda:0`. With `cpu`, it puts the GPU's route through the same checks on
//! the CPU, and times nothing. It fails if any check does.

use std::time::Instant;

use anyhow::{Result, ensure};
use endolake_nn::candle_core::{Device, Tensor, Var};
use endolake_nn::image::Rgb;
use endolake_nn::{
    Classifier, DeviceChoice, Precision, Preprocessing, ResNet, Route, STAGES, Sgd, SgdSettings, Weights,
    describe_device,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const CLASSES: usize = 10;

fn main() -> Result<()> {
    let device = std::env::args().nth(1).as_deref().unwrap_or("cuda:0").parse::<DeviceChoice>()?.open()?;
    println!("stock route on {} against tuned {}", describe_device(&device), describe_device(&Device::Cpu));
    let weights = Weights::random(18, CLASSES, 1)?;
    let mut checks = check_inference(&weights, &device)?;
    checks.extend(check_gradients(&weights, &device)?);
    for Check { name, error, limit } in &checks {
        println!(
            "{name:<28} error {error:.1e}, limit {limit:.0e}: {}",
            if error <= limit { "ok" } else { "FAILED" }
        );
    }
    ensure!(checks.iter().all(|check| check.error <= check.limit), "the device disagrees with the CPU");
    if !device.is_cpu() {
        benchmark(&weights, &device)?;
    }
    Ok(())
}

struct Check {
    name: String,
    error: f32,
    limit: f32,
}

fn noise(count: usize, preprocessing: &Preprocessing) -> Vec<Rgb> {
    let Preprocessing { width, height, .. } = *preprocessing;
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    (0..count)
        .map(|_| Rgb { width, height, pixels: (0..width * height * 3).map(|_| rng.random()).collect() })
        .collect()
}

fn uniform(shape: &[usize], seed: u64) -> Result<Tensor> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-1f32..1.0)).collect();
    Ok(Tensor::from_vec(values, shape, &Device::Cpu)?)
}

/// NaN counts as infinite.
fn largest(values: impl Iterator<Item = f32>) -> f32 {
    values.map(|value| if value.is_nan() { f32::INFINITY } else { value.abs() }).fold(0.0, f32::max)
}

fn distance(left: &[f32], right: &[f32]) -> f32 {
    largest(left.iter().zip(right).map(|(left, right)| left - right))
}

fn probabilities(logits: &[f32]) -> Vec<f32> {
    let share = |row: &[f32], own: f32| row.iter().map(|logit| (logit - own).exp()).sum::<f32>().recip();
    logits.chunks(CLASSES).flat_map(|row| row.iter().map(move |&own| share(row, own))).collect()
}

fn check_inference(weights: &Weights, device: &Device) -> Result<Vec<Check>> {
    let preprocessing = Preprocessing { width: 97, height: 70, ..Preprocessing::default() };
    let images = noise(4, &preprocessing);
    let expected =
        Classifier::new(weights, &preprocessing, &Device::Cpu, Precision::F32)?.run(&images)?.logits;
    let run = |precision| {
        Classifier::with_route(weights, &preprocessing, device, precision, Route::Stock)?.run(&images)
    };
    let (single, half) = (run(Precision::F32)?.logits, run(Precision::F16)?.logits);
    let half_error = distance(&probabilities(&half), &probabilities(&expected));
    Ok(vec![
        Check { name: "f32 logits".into(), error: distance(&single, &expected), limit: 1e-3 },
        Check { name: "f16 probabilities".into(), error: half_error, limit: 1e-2 },
    ])
}

/// Each tensor's error counts as a share of its largest gradient.
fn check_gradients(weights: &Weights, device: &Device) -> Result<Vec<Check>> {
    // A ReLU within rounding of zero may open on one device and not on the other, and both are right. So these batch
    // norms hold each channel well to one side.
    let mut weights = weights.clone();
    for (name, parameter) in ResNet::new(&weights, &Device::Cpu)?.parameters() {
        if parameter.rank() == 1 && name != "fc.bias" {
            let value = |channel| match (name.ends_with("weight"), channel % 3) {
                (true, _) => 0.1f32,
                (false, 0) => -3.0,
                (false, _) => 1.0,
            };
            weights.insert(&name, Tensor::from_iter((0..parameter.elem_count()).map(value), &Device::Cpu)?);
        }
    }
    let cpu = ResNet::new(&weights, &Device::Cpu)?;
    let other = ResNet::new(&weights, device)?.with_route(Route::Stock)?;
    let check = |stage: usize| {
        let x = uniform(&[3, 9, 14, [3, 64, 64, 128, 256][stage]], 3)?;
        let (expected, actual) = (gradients(&cpu, stage, &x)?, gradients(&other, stage, &x)?);
        ensure!(expected.len() == actual.len(), "stage {stage} lacks a gradient");
        let errors = expected
            .iter()
            .zip(&actual)
            .map(|(cpu, other)| distance(cpu, other) / largest(cpu.iter().copied()));
        Ok(Check { name: format!("f32 gradients of stage {stage}"), error: largest(errors), limit: 1e-3 })
    };
    (0..STAGES).map(check).collect()
}

fn gradients(network: &ResNet, stage: usize, x: &Tensor) -> Result<Vec<Vec<f32>>> {
    let x = Var::from_tensor(&x.to_device(network.device())?)?;
    let output = network.stage(stage, &x, true)?;
    let found = (&output * uniform(output.dims(), 4)?.to_device(network.device())?)?.sum_all()?.backward()?;
    let variables = network.parameters().into_iter().map(|(_, variable)| variable).chain([x]);
    variables
        .filter_map(|variable| found.get(&variable))
        .map(|gradient| Ok(gradient.flatten_all()?.to_vec1()?))
        .collect()
}

fn benchmark(weights: &Weights, device: &Device) -> Result<()> {
    let preprocessing = Preprocessing::default();
    let images = noise(64, &preprocessing);
    println!("ResNet-18, 224x224, batch {}, upload included", images.len());
    let time = |name: &str, pass: &mut dyn FnMut() -> Result<()>| {
        pass()?;
        device.synchronize()?;
        let (start, mut frames) = (Instant::now(), 0);
        while start.elapsed().as_secs() < 3 {
            pass()?;
            device.synchronize()?;
            frames += images.len();
        }
        println!("{name:<28} {:.0} frames/s", frames as f64 / start.elapsed().as_secs_f64());
        anyhow::Ok(())
    };
    for precision in [Precision::F32, Precision::F16] {
        let mut classifier = Classifier::new(weights, &preprocessing, device, precision)?;
        time(&format!("inference, {precision}"), &mut || classifier.run(&images).map(drop))?;
    }
    let network = ResNet::new(weights, device)?;
    let settings = SgdSettings { learning_rate: 1e-4, momentum: 0.9, nesterov: false, weight_decay: 1e-4 };
    let mut sgd = Sgd::new(network.parameters(), settings)?;
    time("training, f32", &mut || {
        let logits = network.head(&network.features(&network.input(&images, &preprocessing)?, true)?)?;
        sgd.minimise(&logits.sqr()?.mean_all()?)
    })
}
