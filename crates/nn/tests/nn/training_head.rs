//! The linear head on fixed features.

use endolake_nn::training::{fit_linear_head, fit_weighted_linear_head};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[test]
fn two_mirrored_points_give_the_weight_worked_by_hand() {
    // With rows ∓w the objective is 2·ln(1 + exp(−2w)) + l2·w², which is least where l2·w = 2 / (1 + exp(2w)).
    let expected = 3f64.ln() / 2.0;
    let (weight, bias) = fit_linear_head(&[9.0, 11.0], 1, &[0, 1], 2, 0.5 / expected).unwrap();
    let found = [weight[0], weight[1], bias[0] / 10.0, bias[1] / 10.0];
    for (found, sign) in found.into_iter().zip([-1.0, 1.0, 1.0, -1.0]) {
        assert!((f64::from(found) - sign * expected).abs() < 1e-4, "{weight:?} {bias:?}");
    }
}

#[test]
fn the_gradient_vanishes_on_correlated_unbalanced_features_with_an_absent_class() {
    let (width, classes, l2) = (24, 5, 0.3);
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let labels: Vec<u32> = (0..1500).map(|_| (4.0 * rng.random::<f32>().powi(4)) as u32).collect();
    let mut features = Vec::new();
    for &label in &labels {
        let shared: f32 = rng.random_range(0.0..5.0);
        let live = (1..width as u32)
            .map(|column| shared + rng.random::<f32>() + 0.3 * f32::from(column % 4 == label));
        features.extend(live.chain([0.0]));
    }
    let (weight, bias) = fit_linear_head(&features, width, &labels, classes, l2).unwrap();

    let mut gradient: Vec<f64> =
        weight.iter().map(|&w| l2 * f64::from(w)).chain(vec![0.0; classes]).collect();
    for (row, &label) in features.chunks(width).zip(&labels) {
        let logit = |(w, &b): (&[f32], &f32)| {
            w.iter().zip(row).map(|(&w, &x)| w as f64 * x as f64).sum::<f64>() + b as f64
        };
        let odds: Vec<f64> = weight.chunks(width).zip(&bias).map(logit).map(f64::exp).collect();
        for class in 0..classes {
            let error = odds[class] / odds.iter().sum::<f64>() - f64::from(class == label as usize);
            gradient[classes * width + class] += error;
            row.iter()
                .enumerate()
                .for_each(|(column, &x)| gradient[class * width + column] += error * f64::from(x));
        }
    }
    // It starts in the thousands.
    assert!(gradient.iter().all(|value| value.abs() < 0.02), "{gradient:?}");

    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert_eq!(
        one_thread.install(|| fit_linear_head(&features, width, &labels, classes, l2)).unwrap(),
        (weight, bias)
    );
}

#[test]
fn bad_input_is_refused() {
    let error = |features: &[f32], labels: &[u32], l2| {
        fit_linear_head(features, 1, labels, 2, l2).unwrap_err().to_string()
    };
    assert!(error(&[], &[], 1.0).contains("no samples"));
    assert!(error(&[1.0], &[0, 1], 1.0).contains("not 2 rows"));
    assert!(error(&[1.0, 2.0], &[0, 2], 1.0).contains("not one of the 2 classes"));
    assert!(error(&[1.0, f32::NAN], &[0, 1], 1.0).contains("NaN"));
    assert!(error(&[1.0, 2.0], &[0, 1], 0.0).contains("l2"));
}

#[test]
fn a_sample_of_weight_three_counts_as_three_samples() {
    // With no feature to go by, the bias is the log of the classes' weighted odds.
    let (_, bias) = fit_weighted_linear_head(&[0.0; 3], 1, &[0, 0, 1], &[1.0, 1.0, 6.0], 2, 1.0).unwrap();
    assert!((bias[1] - bias[0] - 3f32.ln()).abs() < 1e-3, "{bias:?}");
    let weighted =
        fit_weighted_linear_head(&[1.0, 2.0, 4.0], 1, &[0, 1, 0], &[1.0, 3.0, 1.0], 2, 0.5).unwrap();
    let repeated = fit_linear_head(&[1.0, 2.0, 2.0, 2.0, 4.0], 1, &[0, 1, 1, 1, 0], 2, 0.5).unwrap();
    assert!((weighted.0[0] - repeated.0[0]).abs() < 1e-3 && (weighted.1[0] - repeated.1[0]).abs() < 1e-3);
}
