//! Each detector on inputs small enough to work by hand.

use endolake_ood::{Head, Kind};

use crate::support::{Case, assert_close, matrix};

/// The logits equal the features. Class means are (3, 0) and (−3, 0), and Σ = diag(1/2, 2).
fn plane() -> Case {
    let first = [[2.0, 0.0], [4.0, 0.0], [3.0, 2.0], [3.0, -2.0]];
    let rows = [first, first.map(|[x, y]| [x - 6.0, y])].concat();
    let identity = matrix(&[[1.0, 0.0], [0.0, 1.0]]);
    Case::new(identity, &[0.0; 2], matrix(&rows), &[0, 0, 0, 0, 1, 1, 1, 1])
}

/// One logit, x₀ + 2x₁ + 3x₂ + 4x₃ + 1, so that the energy is its negative.
fn line() -> Case {
    let rows = matrix(&[[7.0, 1.0, 2.0, 0.0], [5.0, 3.0, 4.0, 6.0]]);
    Case::new(matrix(&[[1.0, 2.0, 3.0, 4.0]]), &[1.0], rows, &[0, 0])
}

#[track_caller]
fn check(found: f64, expected: f64) {
    assert_close(&[found], &[expected], 1e-6);
}

#[test]
fn logit_detectors() {
    let (case, query) = (plane(), [3f32.ln(), 0.0]);
    check(case.score(Kind::Msp, "", query), -0.75);
    check(case.score(Kind::MaxLogit, "", query), -3f64.ln());
    check(case.score(Kind::Energy, "", query), -4f64.ln());
    check(case.score(Kind::Energy, "energy.temperature=0.5", query), -10f64.ln() / 2.0);
    check(case.score(Kind::Gen, "gen.gamma=1", query), 3.0 / 8.0);
    check(case.score(Kind::Gen, "gen.gamma=0.5 gen.m=1", query), 3f64.sqrt() / 4.0);
}

#[test]
fn confident_logits_do_not_saturate() {
    let case = plane();
    check(case.score(Kind::Gen, "", [50.0, 0.0]), 2.0 * (-5f64).exp());
    assert!(case.score(Kind::Msp, "", [20.0, 0.0]) > case.score(Kind::Msp, "", [21.0, 0.0]));
    check(case.score(Kind::Energy, "", [1e30, 0.0]), -1e30);
}

#[test]
fn mahalanobis_detectors() {
    let (case, query) = (plane(), [1.0, 4.0]);
    check(case.score(Kind::Mds, "mds.delta=0.5", query), 4.0 / 1.0 + 16.0 / 2.5);
    // Σ₀ = diag(9.5, 2), so the second direction cancels.
    check(case.score(Kind::Rmds, "rmds.delta=0.5", query), 4.0 / 1.0 - 1.0 / 10.0);
    let default = case.fit(Kind::Mds, "").unwrap().settings()["delta"].as_f64();
    check(default.unwrap() * 1e6, 1.25);
}

#[test]
fn mahalanobis_plus_plus_does_not_renormalise_the_means() {
    // The unit features are (0.6, ±0.8): the mean is (0.6, 0), and Σ = diag(0, 0.64).
    let rows = matrix(&[[3.0, 4.0], [6.0, -8.0]]);
    let case = Case::new(matrix(&[[1.0, 0.0]]), &[0.0], rows, &[0, 0]);
    let score = case.score(Kind::MahalanobisPlusPlus, "mahalanobis++.delta=0.36", [0.0, 7.0]);
    check(score, 2.0);
}

#[test]
fn vim_refitted_with_another_d_leaves_nothing_stale() {
    let axes = [[4.0, 0.0, 0.0], [0.0, 2.0, 0.0], [0.0, 0.0, 1.0]];
    let rows = [axes, axes.map(|row| row.map(|value: f32| -value))].concat();
    let case = Case::new(matrix(&[[0.0; 3]]), &[1.0], matrix(&rows), &[0; 6]);
    let (fitter, query) = (case.fitter(), case.set(matrix(&[[0.0, 3.0, 4.0]])));
    for (d, residual, kappa) in [(1, 5.0, 1.0), (2, 4.0, 3.0)] {
        let settings = crate::support::settings(&format!("vim.d={d} residual.d={d}"));
        let score = |kind| fitter.fit(kind, &settings).unwrap().score(query.samples());
        check(score(Kind::Residual).unwrap()[0], residual);
        check(score(Kind::Vim).unwrap()[0], kappa * residual - 1.0);
    }
}

#[test]
fn the_residual_is_measured_from_where_the_logits_vanish() {
    // The head's rows are dependent, and both logits vanish at (0, 5).
    let rows = matrix(&[[4.0, 5.0], [-4.0, 5.0], [0.0, 6.0], [0.0, 4.0]]);
    let case = Case::new(matrix(&[[0.0, 1.0], [0.0, 2.0]]), &[-5.0, -10.0], rows, &[0; 4]);
    check(case.score(Kind::Residual, "", [9.0, 2.0]), 3.0);
}

#[test]
fn knn() {
    let rows = matrix(&[[2.0, 0.0], [0.0, 3.0], [-1.0, 0.0], [0.0, 0.0]]);
    let case = Case::new(matrix(&[[1.0, 0.0]]), &[0.0], rows, &[0; 4]);
    for (k, distance) in [(1, 0.0), (2, 1.0), (3, 2f64.sqrt()), (4, 2.0)] {
        check(case.score(Kind::Knn, &format!("knn.k={k}"), [7.0, 0.0]), distance);
    }
}

#[test]
fn react_and_dice() {
    // The activations are 0 to 7, whose 90th percentile is 6.3.
    check(line().score(Kind::React, "", [10.0, 1.0, 0.0, 0.0]), -(6.3 + 2.0 + 1.0));
    // The contributions are (6, 4, 9, 12). One that equals the percentile is dropped.
    check(line().score(Kind::Dice, "dice.percentile=50", [1.0; 4]), -8.0);
    check(line().score(Kind::Dice, "dice.percentile=100", [1.0; 4]), -1.0);
}

#[test]
fn ash_and_scale() {
    // 62.5% of 4 rounds to the even 2, and the tie between the 2s goes to the lower index.
    let (query, factor) = ([2.0, 6.0, 2.0, 0.0], (10f64 / 8.0).exp());
    let ash = |variant| line().score(Kind::Ash, &format!("ash.percentile=62.5 ash.variant={variant}"), query);
    check(ash("b"), -(5.0 + 10.0 + 1.0));
    check(ash("p"), -(14.0 + 1.0));
    check(ash("s"), -(14.0 * factor + 1.0));
    check(line().score(Kind::Scale, "scale.percentile=50", query), -(20.0 * factor + 1.0));
}

#[test]
fn ash_and_scale_keep_one_activation_and_survive_none() {
    let fixed = "ash.percentile=100 ash.variant=p";
    check(line().score(Kind::Ash, fixed, [2.0, 6.0, 2.0, 0.0]), -13.0);
    check(line().score(Kind::Ash, "ash.variant=s", [0.0; 4]), -1.0);
    check(line().score(Kind::Scale, "", [-1.0; 4]), 9.0);
}

#[test]
fn fdbd_and_ncdd() {
    let case = plane();
    check(case.score(Kind::Fdbd, "", [3.0, 4.0]), -1.0 / 2f64.sqrt() / 5.0);
    // The unit query is (0.6, 0.8), at squared distances of 0.8 and 3.2 from the centroids.
    let expected = 0.8 * 0.7f64.ln() - 3.2 * 0.0007f64.ln();
    check(case.score(Kind::Ncdd, "", [3.0, 4.0]), expected);
    // At the mean itself, lengths are floored at 1e-8.
    check(case.score(Kind::Fdbd, "", [0.0; 2]), 0.0);
    check(case.score(Kind::Ncdd, "", [0.0; 2]), 1000f64.ln());
}

#[test]
fn conf_branch() {
    let mut case = plane();
    case.model.confidence = Some(Head::new(&matrix(&[[2.0, -1.0]]), Some(&[0.5])).unwrap());
    check(case.score(Kind::ConfBranch, "", [3.0, 4.0]), -2.5);
}
