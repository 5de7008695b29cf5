//! Every method of training on the plain route, which has a GPU's wiring, against the tuned CPU route.

use super::*;
use crate::support::smooth_weights;

/// The loss of one step, and how far it moves a kernel near each end of the network.
fn first_step(weights: &Weights, recipe: &Recipe, is_taught: bool, backend: &Backend) -> (f64, [Tensor; 2]) {
    let mut trainer = Trainer::new(weights, &preprocessing(), recipe, backend).unwrap();
    if is_taught {
        let teacher = weights.with_random_head(2, 9).unwrap();
        trainer = trainer.with_teacher(&teacher, 1.5, &[4, 2], LongTail::default()).unwrap();
    }
    let (loss, moved) = (step(&mut trainer), trainer.weights().unwrap());
    let update = |name| (moved.get(name).unwrap() - weights.get(name).unwrap()).unwrap();
    (loss, ["conv1.weight", "layer4.1.conv2.weight"].map(update))
}

fn relative_error(actual: &Tensor, expected: &Tensor) -> f32 {
    let length = |tensor: &Tensor| tensor.norm().unwrap().to_scalar::<f32>().unwrap();
    length(&(actual - expected).unwrap()) / length(expected)
}

#[test]
fn every_method_takes_the_same_step_on_both_routes() {
    let weights = smooth_weights(18).unwrap().with_random_head(2, 1).unwrap();
    for (mixup, head, is_taught, freeze_norm) in [
        (Mixup::Vanilla { alpha: 1.0 }, HeadKind::Linear, false, false),
        (UNCERTAINTY_AWARE, HeadKind::Linear, true, false),
        (UNCERTAINTY_AWARE, HeadKind::Linear, true, true),
        (Mixup::None, HeadKind::ConfBranch, false, true),
        (Mixup::None, HeadKind::GOdin, false, false),
    ] {
        // The gradients of these weights are small, and a step must rise above the weights' own rounding.
        let recipe = Recipe { freeze_norm, learning_rate: 100.0, weight_decay: 0.0, ..recipe(mixup, head) };
        let (expected_loss, expected) = first_step(&weights, &recipe, is_taught, &Backend::cpu());
        let (loss, updates) = first_step(&weights, &recipe, is_taught, &Backend::plain_cpu());
        assert!((loss / expected_loss - 1.0).abs() < 1e-4, "{recipe:?}: {loss} is not {expected_loss}");
        for (update, expected) in updates.iter().zip(&expected) {
            let error = relative_error(update, expected);
            assert!(error < 1e-2, "{recipe:?} is off by {error}");
        }
    }
}

#[test]
fn every_method_learns_in_bf16_and_keeps_f32_weights() {
    for (mixup, is_taught, freeze_norm) in [
        (Mixup::Vanilla { alpha: 0.2 }, false, false),
        (UNCERTAINTY_AWARE, true, false),
        (Mixup::None, false, true),
    ] {
        let recipe = Recipe {
            precision: Precision::Bf16,
            freeze_norm,
            augment: None,
            total_steps: 4,
            ..recipe(mixup, HeadKind::Linear)
        };
        let mut trainer = Trainer::new(&start(), &preprocessing(), &recipe, &Backend::plain_cpu()).unwrap();
        if is_taught {
            trainer = trainer.with_teacher(&start(), 1.5, &[4, 2], LongTail::default()).unwrap();
        }
        (0..recipe.total_steps).for_each(|_| assert!(step(&mut trainer).is_finite()));

        // Judged in f32 on the other route, with no mixup.
        let judge = Recipe { freeze_norm, augment: None, ..Recipe::plain(1, 1) };
        let loss = |weights: &Weights| {
            step(&mut Trainer::new(weights, &preprocessing(), &judge, &Backend::cpu()).unwrap())
        };
        let trained = trainer.weights().unwrap();
        assert!(loss(&trained) < loss(&start()), "{recipe:?}: {} from {}", loss(&trained), loss(&start()));
        let kernel: Vec<f32> = trained.get("conv1.weight").unwrap().flatten_all().unwrap().to_vec1().unwrap();
        assert!(
            kernel.iter().filter(|weight| weight.to_bits() & 0xffff == 0).count() < 10,
            "they are rounded"
        );
    }
}
