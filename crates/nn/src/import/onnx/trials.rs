//! What an ONNX graph shows when it is run on noise.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Scores;
use crate::onnx::{Files, run, session};

/// Past this, an output that comes from no linear layer is a map or an embedding, and not a classifier's.
const MOST_PLAIN_OUTPUTS: usize = 4096;

/// The shape and values of each output that was asked for, of which the first is the logits.
type Trial = Vec<(Vec<usize>, Vec<f32>)>;

/// One batch twice, and then with its last image changed. Last come two batches so bright and so dark that logits
/// leave any narrow range.
pub type Trials = [Trial; 5];

pub fn try_out(files: &Files, input: &str, shape: [usize; 4], names: &[&str]) -> Result<Trials> {
    let (mut session, mut rng) =
        (session(files, None, rayon::current_num_threads())?, ChaCha8Rng::seed_from_u64(0));
    let noise: Vec<f32> = (0..shape.iter().product()).map(|_| rng.random_range(-1.0..1.0)).collect();
    let mut changed = noise.clone();
    changed[noise.len() - noise.len() / shape[0]..].iter_mut().for_each(|value| *value = 0.5 - 2.0 * *value);
    let [bright, dark] =
        [127.5, -127.5].map(|scale| noise.iter().map(|value| scale * (value + 1.0)).collect());
    let [first, again, other, bright, dark] = [noise.clone(), noise, changed, bright, dark]
        .map(|values| run(&mut session, (input, shape, values), names));
    let trials = [first?, again?, other?, bright?, dark?];
    ensure!(
        agree(&trials[0][0].1, &trials[1][0].1),
        "it gives other logits each time, or NaN: call `model.eval()` before the export"
    );
    Ok(trials)
}

fn is_close(a: f32, b: f32) -> bool {
    (a - b).abs() <= 1e-4 * (1.0 + b.abs())
}

fn agree(a: &[f32], b: &[f32]) -> bool {
    a.iter().zip(b).all(|(a, b)| is_close(*a, *b))
}

/// Whether an image's logits change with another image of its batch.
pub fn mixes_images([first, _, other, ..]: &Trials, batch: usize) -> bool {
    batch > 1 && !agree(&first[0].1[..first[0].1.len() / batch], &other[0].1)
}

/// The first trial's weight, a row a class, and bias, if they turn every trial's features into its logits.
pub fn confirmed(trials: &Trials, has_row_a_class: bool, batch: usize) -> Option<(Vec<f32>, Vec<f32>)> {
    let (shape, stored) = &trials[0][2];
    let matrix = Tensor::from_slice(stored, &shape[..], &Device::Cpu).ok()?;
    let matrix = if has_row_a_class { matrix } else { matrix.t().ok()? };
    let ((classes, width), weight) =
        (matrix.dims2().ok()?, matrix.flatten_all().ok()?.to_vec1::<f32>().ok()?);
    let bias = trials[0].get(3).map_or(vec![0.0; classes], |(_, bias)| bias.clone());
    let holds = |trial: &Trial| {
        let (logits, features) = (&trial[0].1, &trial[1].1);
        let of_row = |row: &[f32]| {
            let logit =
                |(class, bias): (&[f32], &f32)| bias + class.iter().zip(row).map(|(a, b)| a * b).sum::<f32>();
            Vec::from_iter(weight.chunks(width).zip(&bias).map(logit))
        };
        [logits.len(), features.len()] == [batch * classes, batch * width]
            && features.chunks(width).flat_map(of_row).zip(logits).all(|(own, logit)| is_close(own, *logit))
    };
    (!weight.is_empty() && bias.len() == classes && trials[..3].iter().all(holds)).then_some((weight, bias))
}

/// A row an image, of the output at this place among those that were asked for. A row that overflowed is left out.
fn rows(trials: &Trials, place: usize, batch: usize) -> impl Iterator<Item = &[f32]> + Clone {
    let all =
        trials.iter().flat_map(move |trial| trial[place].1.chunks((trial[place].1.len() / batch).max(1)));
    all.filter(|row| row.iter().all(|value| value.is_finite()))
}

pub fn scores(trials: &Trials, place: usize, batch: usize) -> Scores {
    Scores::of(rows(trials, place, batch))
}

/// Past its sign, a probability may have been scaled, or its logarithm taken.
pub fn have_one_sign(trials: &Trials, batch: usize) -> bool {
    let values = || rows(trials, 0, batch).flatten();
    values().all(|value| *value >= 0.0) || values().all(|value| *value <= 0.0)
}

/// A head that passes on the logits.
pub fn identity(trials: &Trials, name: &str, batch: usize) -> Result<(Vec<f32>, Vec<f32>)> {
    let (shape, values) = &trials[2][0];
    let classes = values.len() / batch;
    ensure!(
        (1..=MOST_PLAIN_OUTPUTS).contains(&classes)
            && values.len() == batch * classes
            && shape.iter().skip(2).all(|&side| side == 1),
        "its output `{name}` has the shape {shape:?}, and not a row of logits an image"
    );
    let entry = |index: usize| f32::from(index / classes == index % classes);
    Ok(((0..classes * classes).map(entry).collect(), vec![0.0; classes]))
}

/// The value of a white pixel at the graph's input, if the steps from there to `name` normalise an image.
pub fn input_range(files: &Files, input: &str, shape: [usize; 4], name: &str) -> Result<Option<u8>> {
    let mut session = session(files, None, rayon::current_num_threads())?;
    let [of_zero, of_one] = [0.0, 1.0].map(|level| {
        let outputs = run(&mut session, (input, shape, vec![level; shape.iter().product()]), &[name])?;
        anyhow::Ok(outputs.into_iter().flat_map(|(_, values)| values))
    });
    // Padding does not follow the image.
    let steps: Vec<_> = of_zero?
        .zip(of_one?)
        .map(|(zero, one)| (one - zero, zero))
        .filter(|(scale, _)| *scale != 0.0)
        .collect();
    let all = |holds: fn(f32, f32) -> bool| {
        !steps.is_empty() && steps.iter().all(|&(scale, shift)| holds(scale, shift))
    };
    // Only bytes are divided by 20 or more, or lose a mean of 20 or more. Values up to 1 are spread or centred.
    Ok(if all(|scale, shift| scale < 0.05 || shift / scale < -20.0) {
        Some(255)
    } else {
        all(|scale, shift| scale > 1.5 || (scale > 0.99 && shift < -0.1)).then_some(1)
    })
}
