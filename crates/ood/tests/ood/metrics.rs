use endolake_ood::{Accuracy, Separation, rejection_threshold};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{assert_close, matrix, message};

#[test]
fn the_worked_example() {
    let m = Separation::of(&[1.0, 2.0, 3.0, 4.0, 6.0], &[3.0, 5.0, 7.0, 8.0]).unwrap();
    assert_close(&[m.auroc, m.fpr95_id, m.fpr95_ood], &[0.825, 0.5, 0.6], 1e-12);
    assert_close(&[m.aupr_in, m.aupr_in_trapz], &[0.852857, 0.868095], 1e-6);
    assert_close(&[m.aupr_out, m.aupr_out_trapz], &[0.830357, 0.823512], 1e-6);
    assert_eq!((m.n_id, m.n_ood), (5, 4));
}

#[test]
fn the_two_false_positive_rates_differ_and_never_interpolate() {
    let id: Vec<f64> = (1..=20).map(f64::from).collect();
    let ood = [vec![10.5; 2], vec![30.0; 18]].concat();
    let m = Separation::of(&id, &ood).unwrap();
    assert_eq!((m.fpr95_ood, m.fpr95_id), (0.5, 0.1));
    assert_eq!(rejection_threshold(&id).unwrap(), 19.0);
    assert_eq!(rejection_threshold(&id[..19]).unwrap(), 19.0);
}

#[test]
fn equal_scores_are_chance_even_with_signed_zeros() {
    let m = Separation::of(&[0.0, -0.0, 0.0], &[-0.0]).unwrap();
    assert_eq!((m.auroc, m.aupr_out, m.aupr_in), (0.5, 0.25, 0.75));
    assert_eq!((m.fpr95_id, m.fpr95_ood), (1.0, 1.0));
}

#[test]
fn auroc_counts_pairs_and_swapping_the_sides_mirrors_every_metric() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for _ in 0..200 {
        let [id, ood]: [Vec<f64>; 2] = [0, 2].map(|shift| {
            let count = rng.random_range(1..50);
            (0..count).map(|_| f64::from(shift + rng.random_range(0..8))).collect()
        });
        let m = Separation::of(&id, &ood).unwrap();
        let win = |i: f64, o: f64| f64::from(o > i) + f64::from(o == i) / 2.0;
        let wins: f64 = id.iter().flat_map(|&i| ood.iter().map(move |&o| win(i, o))).sum();
        assert_close(&[m.auroc], &[wins / (id.len() * ood.len()) as f64], 1e-12);

        let negated = |scores: &[f64]| scores.iter().map(|s| -s).collect::<Vec<_>>();
        let mirror = Separation::of(&negated(&ood), &negated(&id)).unwrap();
        assert_eq!((m.fpr95_id, m.aupr_in), (mirror.fpr95_ood, mirror.aupr_out));
    }
}

#[test]
fn empty_or_nan_scores_are_errors() {
    assert!(message(Separation::of(&[], &[1.0])).contains("no ID scores"));
    assert!(message(Separation::of(&[1.0], &[])).contains("no OOD scores"));
    assert!(message(Separation::of(&[1.0], &[f64::NAN])).contains("NaN"));
    assert!(message(rejection_threshold(&[])).contains("no ID scores"));
}

#[test]
fn accuracy_breaks_ties_low_and_recall_skips_absent_classes() {
    let logits = matrix(&[[1.0, 1.0, 0.0]; 4]);
    let m = Accuracy::of(&logits, &[0, 0, 0, 1]).unwrap();
    assert_eq!((m.id_accuracy, m.id_mean_recall), (0.75, 0.5));
    assert!(message(Accuracy::of(&logits, &[0, 0, 0, 3])).contains("a label is 3"));
}
