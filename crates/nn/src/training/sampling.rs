//! An epoch in which some samples count for more than others.

use rand::Rng;
use rand::seq::SliceRandom;

/// As many rows as there are weights, shuffled. The weights have a mean of 1, and each row comes as often as its
/// weight says, rounded up or down at random.
pub fn draw_by_weight(weights: &[f64], rng: &mut impl Rng) -> Vec<usize> {
    let mut order = Vec::from_iter(0..weights.len());
    // In their own order, the rows that are drawn would be evenly spaced along each video.
    order.shuffle(rng);
    let (mut drawn, mut owed) = (Vec::new(), rng.random_range(0.001..0.999));
    for row in order {
        owed += weights[row];
        drawn.extend(std::iter::repeat_n(row, owed as usize));
        owed = f64::fract(owed);
    }
    drawn.shuffle(rng);
    drawn
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn each_row_comes_as_often_as_its_weight_says() {
        let (weights, rng) = ([0.25, 0.25, 2.5, 1.0], &mut rand_chacha::ChaCha8Rng::seed_from_u64(1));
        let mut totals = [0.0; 4];
        for _ in 0..2000 {
            let drawn = draw_by_weight(&weights, rng);
            assert_eq!(drawn.len(), 4);
            for (row, weight) in weights.iter().enumerate() {
                let times = drawn.iter().filter(|drawn| **drawn == row).count() as f64;
                assert!((times - weight).abs() < 1.0, "{drawn:?}");
                totals[row] += times / 2000.0;
            }
        }
        assert!(totals.iter().zip(weights).all(|(mean, weight)| (mean - weight).abs() < 0.04), "{totals:?}");
    }
}
