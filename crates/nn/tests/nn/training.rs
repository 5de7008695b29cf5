//! The trainer and its objectives, on tiny synthetic images.

#[path = "training_head.rs"]
mod head;
#[path = "training_routes.rs"]
mod routes;

use endolake_image::Rgb;
use endolake_nn::candle_core::Tensor;
use endolake_nn::training::{
    Augment, Clips, HeadKind, LongTail, Mixup, OptimiserKind, Readout, Recipe, Steadiness, Step, Trainer,
    fit_temperature,
};
use endolake_nn::{Backend, Precision, Preprocessing, Weights};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{assert_close, values};

const SIDE: usize = 16;
const LABELS: [u32; 6] = [0, 1, 0, 1, 0, 0];
const UNCERTAINTY_AWARE: Mixup = Mixup::UncertaintyAware { alpha: 0.5, margin: 0.5 };

fn preprocessing() -> Preprocessing {
    Preprocessing { width: SIDE, height: SIDE, ..Preprocessing::default() }
}

/// Noise, reddish for one class and greenish for the other.
fn images() -> [Rgb; 6] {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    LABELS.map(|label| {
        let pixels = (0..SIDE * SIDE * 3)
            .map(|at| rng.random_range(0..128) + 100 * u8::from(at % 3 == label as usize));
        Rgb { width: SIDE, height: SIDE, pixels: pixels.collect() }
    })
}

fn start() -> Weights {
    static WEIGHTS: std::sync::LazyLock<Weights> =
        std::sync::LazyLock::new(|| Weights::random(18, 2, 1).unwrap());
    WEIGHTS.clone()
}

fn recipe(mixup: Mixup, head: HeadKind) -> Recipe {
    Recipe { mixup, head, learning_rate: 1e-3, ..Recipe::plain(2, 1) }
}

fn trainer(recipe: &Recipe) -> Trainer {
    Trainer::new(&start(), &preprocessing(), recipe, &Backend::cpu()).unwrap()
}

fn learn(trainer: &mut Trainer, clips: Option<Clips>) -> anyhow::Result<Step> {
    trainer.step(trainer.loader().load(images().to_vec(), LABELS.to_vec())?, clips)
}

fn step(trainer: &mut Trainer) -> f64 {
    learn(trainer, None).unwrap().loss
}

#[test]
fn the_learning_rate_falls_along_half_a_cosine() {
    let recipe = Recipe::plain(6, 0);
    for (step, share) in [(0, 1.0), (2, 0.75), (3, 0.5), (6, 0.0)] {
        assert!((recipe.learning_rate_at(step) - (1e-6 + (0.1 - 1e-6) * share)).abs() < 1e-15);
    }
}

#[test]
fn a_warm_up_comes_before_the_cosine() {
    let recipe = Recipe { warmup_steps: 4, ..Recipe::plain(10, 0) };
    for (step, rate) in [(0, 0.025), (2, 0.075), (3, 0.1), (4, 0.1), (7, 0.050_000_5)] {
        assert!((recipe.learning_rate_at(step) - rate).abs() < 1e-15, "{step}");
    }
}

fn fine_tuning(mixup: Mixup) -> Recipe {
    Recipe {
        optimiser: OptimiserKind::AdamW,
        last_stages: Some(2),
        augment: Some(Augment { rotate: true, scale: 0.2, colour: 0.2 }),
        ..recipe(mixup, HeadKind::Linear)
    }
}

#[test]
fn the_first_step_of_adamw_moves_each_stage_by_its_own_rate_and_frozen_ones_not_at_all() {
    let mut trainer = trainer(&Recipe { layer_decay: 0.5, weight_decay: 0.0, ..fine_tuning(Mixup::None) });
    step(&mut trainer);
    let (before, after) = (start(), trainer.weights().unwrap());
    let moved = |name: &str| {
        let change = (after.get(name).unwrap() - before.get(name).unwrap()).unwrap();
        change.abs().unwrap().max_all().unwrap().to_scalar::<f32>().unwrap()
    };
    for (name, rate) in [("fc.weight", 1e-3), ("layer4.1.conv2.weight", 5e-4), ("layer3.0.bn1.bias", 2.5e-4)]
    {
        assert!((moved(name) / rate - 1.0).abs() < 1e-3, "{name}: {}", moved(name));
    }
    assert_eq!(["conv1.weight", "layer2.1.bn2.weight", "layer2.1.bn2.running_mean"].map(moved), [0.0; 3]);
    assert!(moved("layer3.0.bn1.running_mean") > 0.0);
}

#[test]
fn an_average_takes_in_the_running_statistics_and_leaves_the_steps_as_they_were() {
    let recipe = fine_tuning(Mixup::None);
    let (mut plain, mut averaged) = (trainer(&recipe), trainer(&Recipe { average: 0.5, ..recipe }));
    let steps = [(); 2].map(|()| {
        assert_eq!(step(&mut averaged), step(&mut plain));
        [&plain, &averaged].map(|trainer| trainer.weights().unwrap())
    });
    for name in ["layer4.0.conv1.weight", "layer3.1.bn2.running_var"] {
        let [first, second, mean] =
            [&steps[0][0], &steps[1][0], &steps[1][1]].map(|weights| weights.get(name).unwrap());
        let expected = ((first / 3.0).unwrap() + (second / 1.5).unwrap()).unwrap();
        assert_close(&values(mean), &values(&expected), 1e-6, name);
    }
}

#[test]
fn kept_outputs_of_frozen_layers_give_the_weights_of_computed_ones() {
    let recipe = Recipe { augment: None, ..fine_tuning(UNCERTAINTY_AWARE) };
    let trained = |is_numbered: bool| {
        let mut trainer = trainer(&recipe);
        for frames in [&[0, 1, 2, 3, 4, 5][..], &[5, 2, 3]] {
            let (images, labels) =
                frames.iter().map(|&frame| (images()[frame].clone(), LABELS[frame])).unzip();
            let batch = trainer.loader().load(images, labels).unwrap();
            trainer.step(if is_numbered { batch.of_frames(frames) } else { batch }, None).unwrap();
        }
        trainer.checkpoint().unwrap()
    };
    assert!(trained(true) == trained(false));
}

#[test]
fn the_temperature_matches_confidence_to_accuracy() {
    // Three of four are right, so the logit gap should be ln 3.
    let logits = [[4.0, 0.0]; 4];
    assert!((fit_temperature(logits.as_flattened(), &[0, 0, 0, 1]).unwrap() - 4.0 / 3f64.ln()).abs() < 1e-3);
    assert!((fit_temperature(&[1.0, 0.0], &[0]).unwrap() - 0.05).abs() < 1e-4);
    assert!((fit_temperature(&[1.0, 0.0], &[1]).unwrap() - 20.0).abs() < 1e-2);
    assert!(fit_temperature(&[], &[]).is_err() && fit_temperature(&[f32::NAN, 0.0], &[0]).is_err());
}

#[test]
fn a_resumed_run_ends_with_the_weights_of_an_unbroken_one() {
    for (recipe, taught) in [
        (recipe(UNCERTAINTY_AWARE, HeadKind::Linear), true),
        (recipe(Mixup::Vanilla { alpha: 1.0 }, HeadKind::Linear), false),
        (recipe(Mixup::None, HeadKind::ConfBranch), false),
        (recipe(Mixup::None, HeadKind::GOdin), false),
        (Recipe { average: 0.9, warmup_steps: 1, ..fine_tuning(Mixup::None) }, false),
    ] {
        let head = recipe.head;
        let prepare = |trainer: Trainer| match taught {
            true => trainer.with_teacher(&start(), 1.5, &[4, 2], LongTail::default()).unwrap(),
            false => trainer,
        };
        let mut unbroken = prepare(trainer(&recipe));
        step(&mut unbroken);
        let mut resumed = prepare(
            Trainer::resume(&unbroken.checkpoint().unwrap(), &preprocessing(), &recipe, &Backend::cpu())
                .unwrap(),
        );
        assert_eq!(step(&mut resumed), step(&mut unbroken), "{recipe:?}");
        assert!(resumed.checkpoint().unwrap() == unbroken.checkpoint().unwrap(), "{recipe:?}");

        let weights = resumed.weights().unwrap();
        let confidence = Readout::new(&weights).unwrap().confidence(&[0.5; 512]).unwrap();
        assert_eq!(
            (confidence.is_some(), Readout::is_cosine(&weights)),
            (head == HeadKind::ConfBranch, head == HeadKind::GOdin)
        );
    }
}

#[test]
fn the_seed_decides_the_run() {
    let loss = |seed| step(&mut trainer(&Recipe { seed, ..recipe(UNCERTAINTY_AWARE, HeadKind::Linear) }));
    let first = loss(1);
    assert_eq!(loss(1), first);
    assert_ne!(loss(2), first);
}

#[test]
fn mixup_that_mixes_nothing_has_the_loss_and_gradients_of_plain_training() {
    let first_step = |mixup, seed| {
        let mut trainer = trainer(&Recipe { augment: None, seed, ..recipe(mixup, HeadKind::Linear) });
        let loss = step(&mut trainer);
        let kernel = |weights: Weights| weights.get("conv1.weight").unwrap().clone();
        (loss, (kernel(trainer.weights().unwrap()) - kernel(start())).unwrap())
    };
    let length = |tensor: &Tensor| tensor.norm().unwrap().to_scalar::<f32>().unwrap();
    let (plain_loss, plain_update) = first_step(Mixup::None, 1);
    // No draw of the second can meet its margin, so every stage falls back to shares of (1, 0).
    for mixup in [Mixup::Vanilla { alpha: 0.0 }, Mixup::UncertaintyAware { alpha: 1e6, margin: 0.9 }] {
        // A permuted batch rounds its statistics otherwise, which can flip a ReLU and move the gradient by 1%.
        let is_equal = |seed| {
            let (loss, update) = first_step(mixup, seed);
            let error = length(&(update - &plain_update).unwrap()) / length(&plain_update);
            assert!((loss - plain_loss).abs() < 1e-4 && error < 0.1, "{mixup:?}: loss {loss}, error {error}");
            error < 1e-3
        };
        assert!((4..24).any(is_equal), "{mixup:?}");
    }
}

#[test]
fn fine_tuning_drops_the_extra_layers_of_an_earlier_training() {
    let cosine = trainer(&recipe(Mixup::None, HeadKind::GOdin)).weights().unwrap();
    let plain = Trainer::new(&cosine, &preprocessing(), &Recipe::plain(1, 1), &Backend::cpu()).unwrap();
    assert!(Readout::is_cosine(&cosine) && !Readout::is_cosine(&plain.weights().unwrap()));
}

#[test]
fn a_diverging_run_stops_with_advice() {
    let mut trainer = trainer(&Recipe { learning_rate: 1e30, ..Recipe::plain(9, 1) });
    let error = (0..9).find_map(|_| learn(&mut trainer, None).err()).unwrap();
    assert!(error.to_string().contains("lower learning_rate"), "{error}");
}

#[test]
fn bad_recipes_and_batches_are_refused() {
    for (mixup, head, expected) in [
        (Mixup::UncertaintyAware { alpha: 0.0, margin: 0.5 }, HeadKind::Linear, "alpha"),
        (Mixup::UncertaintyAware { alpha: 0.1, margin: 1.0 }, HeadKind::Linear, "margin"),
        (Mixup::Vanilla { alpha: f64::NAN }, HeadKind::Linear, "alpha"),
        (UNCERTAINTY_AWARE, HeadKind::GOdin, "without mixup"),
    ] {
        assert!(recipe(mixup, head).check().unwrap_err().to_string().contains(expected));
    }
    assert!(LongTail { smoothing: 0.995, ..LongTail::default() }.check().is_err());

    let recipe = Recipe::plain(1, 1);
    assert!(Trainer::resume(b"cut short", &preprocessing(), &recipe, &Backend::cpu()).is_err());
    let half = Recipe { precision: Precision::F16, ..recipe.clone() };
    let half = Trainer::new(&start(), &preprocessing(), &half, &Backend::plain_cpu());
    assert!(half.err().unwrap().to_string().contains("use bf16 or f32"));
    let mut trainer = trainer(&recipe);
    let mut loader = trainer.loader();
    let [_, second] = [(); 2].map(|()| loader.load(images().to_vec(), LABELS.to_vec()).unwrap());
    assert!(trainer.step(second, None).unwrap_err().to_string().contains("step 2 came at step 1"));
    let mut error = |count: usize, labels: &[u32]| {
        loader.load(images()[..count].to_vec(), labels.to_vec()).err().unwrap().to_string()
    };
    assert!(error(1, &[0]).contains("batch of 1"));
    assert!(error(2, &[0]).contains("1 labels for 2"));
    assert!(error(2, &[0, 2]).contains("2 classes"));
    let cold = trainer.with_teacher(&start(), 0.05, &[4, 2], LongTail { beta: -0.1, ..LongTail::default() });
    assert!(cold.err().unwrap().to_string().contains("temperature"));
}

#[test]
fn frozen_norm_keeps_its_statistics_while_the_weights_learn() {
    let values = |weights: &Weights, name: &str| -> Vec<f32> {
        weights.get(name).unwrap().flatten_all().unwrap().to_vec1().unwrap()
    };
    for (mixup, freeze_norm) in [(Mixup::None, true), (UNCERTAINTY_AWARE, true), (Mixup::None, false)] {
        let mut trainer = trainer(&Recipe { freeze_norm, ..recipe(mixup, HeadKind::Linear) });
        step(&mut trainer);
        let is_kept = |name| values(&trainer.weights().unwrap(), name) == values(&start(), name);
        assert_eq!(["bn1.running_mean", "layer4.1.bn2.running_var"].map(is_kept), [freeze_norm; 2]);
        assert_eq!(["conv1.weight", "bn1.weight"].map(is_kept), [false; 2]);
    }
}

#[test]
fn steadiness_at_weight_zero_is_plain_training_and_above_it_joins_every_objective() {
    for (mixup, head) in [
        (Mixup::None, HeadKind::Linear),
        (Mixup::Vanilla { alpha: 1.0 }, HeadKind::Linear),
        (UNCERTAINTY_AWARE, HeadKind::Linear),
        (Mixup::None, HeadKind::ConfBranch),
        (Mixup::None, HeadKind::GOdin),
    ] {
        let two_steps = |weight: Option<f64>| {
            let clips = weight.map(|weight| Clips {
                weights: Steadiness { jitter: weight, burst: weight },
                follows: &[true; 6],
                is_normal: &[true, false],
            });
            let mut trainer = trainer(&recipe(mixup, head));
            let losses = [(); 2].map(|()| learn(&mut trainer, clips).unwrap().loss);
            let kernel = trainer.weights().unwrap().get("conv1.weight").unwrap().flatten_all().unwrap();
            (losses, kernel.to_vec1::<f32>().unwrap())
        };
        let (plain, steady) = (two_steps(None), two_steps(Some(1.0)));
        assert!(two_steps(Some(0.0)) == plain, "{mixup:?}, {head:?}");
        assert_eq!(steady.0[0], plain.0[0], "the terms wait until the network has learnt something");
        assert!(steady.0[1] > plain.0[1] && steady.1 != plain.1, "{mixup:?}, {head:?}");
    }
}
