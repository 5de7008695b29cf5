//! The coefficients of mixup, and the pass of a mixed pair through the stages of a network.

use anyhow::Result;
use candle_core::{DType, Tensor};
use rand::Rng;
use rand_distr::{Beta, Distribution};

const MAX_DRAWS: usize = 1000;
/// Unmixing divides by the gap between the two shares.
const MIN_GAP: f64 = 1e-3;

/// The share of the first image in vanilla mixup.
pub fn draw_share(alpha: f64, rng: &mut impl Rng) -> f64 {
    let Ok(beta) = Beta::new(alpha, alpha) else { return 1.0 };
    (0..MAX_DRAWS).map(|_| beta.sample(rng)).find(|share| share.is_finite()).unwrap_or(1.0)
}

/// The share of the first image in each of two mixtures of a pair.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shares(pub f64, pub f64);

/// Two rows of weights, each of which blends a pair of tensors into one.
type Blends = [[f64; 2]; 2];

impl Shares {
    pub const UNMIXED: Self = Self(1.0, 0.0);

    pub fn draw(alpha: f64, margin: f64, rng: &mut impl Rng) -> Self {
        (0..MAX_DRAWS).find_map(|_| Self::propose(alpha, margin, rng)).unwrap_or(Self::UNMIXED)
    }

    fn propose(alpha: f64, margin: f64, rng: &mut impl Rng) -> Option<Self> {
        let (first, second) = (draw_share(alpha, rng), draw_share(alpha, rng));
        let shares = Self(first.max(1.0 - first), second.min(1.0 - second));
        (shares.0 - shares.1 >= margin.max(MIN_GAP)).then_some(shares)
    }

    fn mix(self) -> Blends {
        [[self.0, 1.0 - self.0], [self.1, 1.0 - self.1]]
    }

    fn unmix(self) -> Blends {
        [[1.0 - self.1, self.0 - 1.0], [-self.1, self.0]]
            .map(|row| row.map(|weight| weight / (self.0 - self.1)))
    }
}

pub fn blend(weights: [f64; 2], [a, b]: &[Tensor; 2]) -> Result<Tensor> {
    // Small shares vanish in f32 anyway, and their products would be slow subnormal numbers.
    let [left, right] = weights.map(|weight| if weight.abs() < 1e-12 { 0.0 } else { weight });
    // In bf16 the two weights would be rounded, and no longer add up to 1.
    let widened = |x: &Tensor| if x.dtype() == DType::BF16 { x.to_dtype(DType::F32) } else { Ok(x.clone()) };
    Ok(((widened(a)? * left)? + (widened(b)? * right)?)?)
}

/// Takes a pair through one stage for each of `shares`, mixing it before the stage and unmixing it after.
pub fn through_stages(
    mut pair: [Tensor; 2],
    shares: &[Shares],
    stage: impl Fn(usize, &Tensor) -> Result<Tensor>,
) -> Result<[Tensor; 2]> {
    let mut unmix = Shares::UNMIXED.unmix();
    for (index, shares) in shares.iter().enumerate() {
        // The last stage's unmixing and this one's mixing are linear, so they are applied as one.
        let blends =
            shares.mix().map(|[a, b]| [0, 1].map(|column| a * unmix[0][column] + b * unmix[1][column]));
        pair = [stage(index, &blend(blends[0], &pair)?)?, stage(index, &blend(blends[1], &pair)?)?];
        unmix = shares.unmix();
    }
    Ok([blend(unmix[0], &pair)?, blend(unmix[1], &pair)?])
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn scalars(shares: &[Shares], stage: impl Fn(usize, &Tensor) -> Result<Tensor>) -> [f32; 2] {
        let pair = [1f32, 3.0].map(|value| Tensor::new(value, &Device::Cpu).unwrap());
        through_stages(pair, shares, stage).unwrap().map(|value| value.to_scalar().unwrap())
    }

    fn assert_near(found: [f32; 2], expected: [f32; 2]) {
        assert!((0..2).all(|i| (found[i] - expected[i]).abs() < 1e-5), "{found:?} is not {expected:?}");
    }

    #[test]
    fn affine_stages_are_unmixed_exactly() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..200 {
            let shares = [(); 3].map(|()| Shares::draw(1.0, 0.5, &mut rng));
            assert_near(scalars(&shares, |_, x| Ok(x.affine(0.5, -1.0)?)), [-1.625, -1.375]);
        }
    }

    #[test]
    fn a_square_gives_the_worked_values() {
        let square = |_, x: &Tensor| Ok(x.sqr()?);
        assert_near(scalars(&[Shares(0.8, 0.2)], square), [0.36, 8.36]);
        // The second stage mixes (0.36, 8.36) into (2.36, 8.36), whose squares are (5.5696, 69.8896).
        let [a, b] = scalars(&[Shares(0.8, 0.2), Shares(0.75, 0.0)], square);
        assert_near([a / 100.0, b / 100.0], [-0.158704, 0.698896]);
    }

    #[test]
    fn gradients_flow_through_both_mixtures() -> Result<()> {
        let [a, b] = [1f32, 3.0].map(|value| Var::new(value, &Device::Cpu).unwrap());
        let pair = [a.as_tensor().clone(), b.as_tensor().clone()];
        let [first, _] = through_stages(pair, &[Shares(0.8, 0.2)], |_, x| Ok(x.sqr()?))?;
        let gradients = first.backward()?;
        // The first output is a² − 0.16·(a − b)².
        assert_near([&a, &b].map(|input| gradients.get(input).unwrap().to_scalar().unwrap()), [2.64, -0.64]);
        Ok(())
    }

    #[test]
    fn a_margin_of_a_half_bounds_the_weights_and_accepts_at_the_known_rates() {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for (alpha, rate) in [(0.1, 0.97), (0.5, 0.74), (1.0, 0.50)] {
            let accepted: Vec<_> =
                (0..40_000).filter_map(|_| Shares::propose(alpha, 0.5, &mut rng)).collect();
            assert!(
                (accepted.len() as f64 / 40_000.0 - rate).abs() < 0.012,
                "alpha {alpha}: {}",
                accepted.len()
            );
            assert!(accepted.iter().flat_map(|shares| shares.unmix()).all(|[a, b]| a.abs() + b.abs() <= 3.0));
        }
    }

    #[test]
    fn extreme_settings_still_give_usable_shares() {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        for alpha in [1e-300, 1e-4, 1e6] {
            let shares = Shares::draw(alpha, 0.0, &mut rng);
            assert!(shares.0 - shares.1 >= MIN_GAP, "alpha {alpha}: {shares:?}");
        }
        assert_eq!(Shares::draw(1e6, 0.9, &mut rng), Shares::UNMIXED);
        assert_eq!(draw_share(0.0, &mut rng), 1.0);
    }
}
