//! Losses on neighbouring frames, against alerts that flicker and false alarms that last.

use anyhow::{Result, ensure};
use candle_core::{DType, Tensor};

use super::losses::{log_softmax, select_rows};

/// The weights of two terms on p, the probability of a lesion.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steadiness {
    /// Of the mean p(1 − p′) + p′(1 − p), the chance that the alert changes, over neighbours with one label.
    pub jitter: f64,
    /// Of the mean p · p′, the chance that both alert, over neighbours that are normal.
    pub burst: f64,
}

/// How the frames of a batch lie in their videos.
#[derive(Clone, Copy)]
pub struct Clips<'a> {
    pub weights: Steadiness,
    /// For each frame, whether it comes straight after the one before it in the batch.
    pub follows: &'a [bool],
    /// By class.
    pub is_normal: &'a [bool],
}

impl Steadiness {
    pub fn check(&self) -> Result<()> {
        for (name, weight) in [("jitter", self.jitter), ("burst", self.burst)] {
            ensure!((0.0..f64::INFINITY).contains(&weight), "steady's `{name}` is 0 or more, not {weight}");
        }
        Ok(())
    }
}

/// The share of the weights that applies after a share of the steps: none for a quarter, and all from half way.
/// A network that says the same of every frame is steady too, and one that has learnt nothing yet would settle for that.
pub(super) fn ramp(progress: f64) -> f64 {
    (4.0 * progress - 1.0).clamp(0.0, 1.0)
}

impl Clips<'_> {
    pub(super) fn loss(&self, logits: &Tensor, labels: &[u32]) -> Result<Tensor> {
        let (frames, classes) = logits.dims2()?;
        ensure!(
            self.follows.len() == frames && self.is_normal.len() == classes,
            "the clips do not describe {frames} frames of {classes} classes"
        );
        let device = logits.device();
        let is_lesion = Tensor::from_iter(self.is_normal.iter().map(|normal| f64::from(!normal)), device)?;
        let p = log_softmax(&logits.to_dtype(DType::F64)?)?.exp()?.broadcast_mul(&is_lesion)?.sum(1)?;

        let mean_over_pairs = |counts: &dyn Fn(usize, usize) -> bool, term: Term| {
            let is_pair =
                |&row: &usize| self.follows[row] && counts(labels[row - 1] as usize, labels[row] as usize);
            let (earlier, later): (Vec<u32>, Vec<u32>) =
                (1..frames).filter(is_pair).map(|row| (row as u32 - 1, row as u32)).unzip();
            if later.is_empty() {
                return anyhow::Ok(Tensor::new(0f64, device)?);
            }
            Ok(term(&select_rows(&p, &earlier)?, &select_rows(&p, &later)?)?.mean_all()?)
        };
        let jitter = mean_over_pairs(&|a, b| a == b, |a, b| (a + b)? - ((a * b)? * 2.0)?)?;
        let burst = mean_over_pairs(&|a, b| self.is_normal[a] && self.is_normal[b], |a, b| a * b)?;
        Ok(((jitter * self.weights.jitter)? + (burst * self.weights.burst)?)?)
    }
}

type Term = fn(&Tensor, &Tensor) -> candle_core::Result<Tensor>;

#[cfg(test)]
mod tests {
    use candle_core::{Device, Var};
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const JITTER: Steadiness = Steadiness { jitter: 1.0, burst: 0.0 };
    const BURST: Steadiness = Steadiness { jitter: 0.0, burst: 1.0 };

    #[test]
    fn only_neighbours_count() -> Result<()> {
        // Two clips: normal, normal, lesion, lesion; then lesion, normal, normal.
        let p = [0.1, 0.5, 0.9, 0.6, 0.2, 0.3, 0.3];
        let logits = Tensor::new(&p.map(|p: f64| [(1.0 - p).ln(), p.ln()]), &Device::Cpu)?;
        let loss = |weights, follows: &[bool]| {
            let loss =
                Clips { weights, follows, is_normal: &[true, false] }.loss(&logits, &[0, 0, 1, 1, 1, 0, 0]);
            loss.unwrap().to_scalar::<f64>().unwrap()
        };
        let follows = [false, true, true, true, false, true, true];
        assert!((loss(JITTER, &follows) - (0.05 + 0.45 + 0.36 + 0.06 + 0.21 + 0.21) / 3.0).abs() < 1e-12);
        assert!((loss(BURST, &follows) - (0.05 + 0.09) / 2.0).abs() < 1e-12);
        assert_eq!(loss(Steadiness { jitter: 1.0, burst: 1.0 }, &[false; 7]), 0.0);
        Ok(())
    }

    #[test]
    fn the_terms_come_in_during_the_second_quarter() {
        assert_eq!([0.0, 0.25, 0.375, 0.5, 1.0].map(ramp), [0.0, 0.0, 0.5, 1.0, 1.0]);
    }

    #[test]
    fn gradients_match_finite_differences() -> Result<()> {
        const STEP: f64 = 1e-6;
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let labels = [0, 0, 2, 2, 1, 1, 1, 3];
        for weights in [JITTER, BURST] {
            let clips = Clips { weights, follows: &[true; 8], is_normal: &[true, false, true, false] };
            let values: Vec<f64> = (0..32).map(|_| rng.random_range(-2.0..2.0)).collect();
            let logits = Var::from_vec(values.clone(), (8, 4), &Device::Cpu)?;
            let gradients = clips.loss(&logits, &labels)?.backward()?;
            let gradient: Vec<f64> = gradients.get(&logits).unwrap().flatten_all()?.to_vec1()?;
            assert!(gradient.iter().any(|slope| slope.abs() > 1e-3));
            for (at, slope) in gradient.iter().enumerate() {
                let moved = |step: f64| {
                    let mut values = values.clone();
                    values[at] += step;
                    let logits = Tensor::from_vec(values, (8, 4), &Device::Cpu).unwrap();
                    clips.loss(&logits, &labels).unwrap().to_scalar::<f64>().unwrap()
                };
                assert!(
                    (slope - (moved(STEP) - moved(-STEP)) / (2.0 * STEP)).abs() < 1e-8,
                    "{weights:?}, {at}"
                );
            }
        }
        Ok(())
    }
}
