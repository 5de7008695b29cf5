//! A transformer on every route, and heads on fixed features.

use anyhow::Result;
use endolake_nn::training::{HeadExamples, Mixup, Readout, Recipe, fit_feature_head};
use endolake_nn::{Backend, InstructionSet, Precision, Size, Weights, Work};

use crate::support::*;

#[test]
fn every_instruction_set_and_the_plain_route_agree() -> Result<()> {
    let tuned = InstructionSet::available().into_iter().map(|set| (Backend::cpu_with(set), Precision::F32));
    for (backend, precision) in tuned.chain(Precision::ALL.map(|precision| (Backend::plain_cpu(), precision)))
    {
        let work = if precision == Precision::F16 { Work::Transformer } else { Work::TransformerTraining };
        for agreement in backend.check(work(precision), Size::Tiny)? {
            assert!(agreement.holds(), "{backend}: {agreement}");
        }
    }
    Ok(())
}

/// Synthetic features, far from 0, of which only the first two vary.
fn features(points: &[[f32; 2]]) -> Vec<f32> {
    points
        .iter()
        .flat_map(|point| (0..512).map(|index| 50.0 + 20.0 * point.get(index).unwrap_or(&0.0)))
        .collect()
}

fn fitted(
    points: &[[f32; 2]],
    targets: &[f32],
    multi_label: bool,
    hidden: Option<usize>,
    mixup: Mixup,
) -> Result<Vec<f32>> {
    let examples = HeadExamples { features: &features(points), targets, multi_label, sample_weights: None };
    let recipe = Recipe { mixup, learning_rate: 0.005, total_steps: 600, ..Recipe::plain(1, 1) };
    let weights = fit_feature_head(&RESNET18, &examples, hidden, 4, &recipe)?;
    Readout::new(&Weights::from_bytes(&weights.to_safetensors()?)?)?.logits(examples.features)
}

#[test]
fn a_hidden_layer_learns_exclusive_or_with_a_softmax_and_with_sigmoids() -> Result<()> {
    let corners = [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]];
    let logits = fitted(&corners, &[1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 1.0, 0.0], false, Some(16), Mixup::None)?;
    assert_eq!(Vec::from_iter(logits.chunks(2).map(|row| row[1] > row[0])), [false, true, true, false]);

    // The second class is "or".
    let targets = [0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 0.0, 1.0];
    let logits = fitted(&corners, &targets, true, Some(16), Mixup::None)?;
    assert_eq!(Vec::from_iter(logits.iter().map(|logit| f32::from(*logit > 0.0))), targets);
    Ok(())
}

#[test]
fn mixup_fits_the_line_between_two_samples() -> Result<()> {
    // With a uniform share s, the best logit k·(2s − 1) solves ∫ (sigmoid(k·u) − (1 + u)/2)·u du = 0, so k ≈ 2.6.
    let gap = |mixup| {
        let logits = fitted(&[[0.0, 0.0], [1.0, 0.0]], &[1.0, 0.0, 0.0, 1.0], false, None, mixup)?;
        anyhow::Ok(logits[3] - logits[2])
    };
    let mixed = gap(Mixup::Vanilla { alpha: 1.0 })?;
    assert!((mixed - 2.6).abs() < 0.2 && gap(Mixup::None)? > 5.0, "{mixed}");
    Ok(())
}
