//! Losses on logits, as batch means. They are computed in f64, which costs nothing at this size.

use anyhow::Result;
use candle_core::{DType, Device, Tensor};

use super::long_tail::ClassTargets;

/// What a batch's logits are compared with.
pub struct Targets<'a> {
    pub labels: Vec<u32>,
    /// For a multi-label model: the classes that each label stands for, as 1 and 0.
    pub label_sets: Option<&'a [Vec<f64>]>,
    /// The teacher's logits, for long-tailed calibration.
    pub teacher: Option<(Tensor, &'a ClassTargets)>,
}

impl Targets<'_> {
    pub fn permuted(&self, order: &[u32]) -> Result<Self> {
        let teacher = match &self.teacher {
            Some((logits, classes)) => Some((select_rows(logits, order)?, *classes)),
            None => None,
        };
        Ok(Self { labels: order.iter().map(|&row| self.labels[row as usize]).collect(), teacher, ..*self })
    }

    pub fn loss(&self, logits: &Tensor) -> Result<Tensor> {
        let logits = logits.to_dtype(DType::F64)?;
        if let Some(sets) = self.label_sets {
            let targets = self.labels.iter().flat_map(|&label| sets[label as usize].iter().copied());
            return binary_cross_entropy(&logits, &Tensor::from_iter(targets, logits.device())?);
        }
        let one_hot = one_hot(&self.labels, logits.dim(1)?, logits.device())?;
        match &self.teacher {
            None => cross_entropy(&logits, &one_hot),
            Some((teacher, classes)) => {
                let smoothed = cross_entropy(&logits, &smooth(&one_hot, &classes.smoothing)?)?;
                Ok((smoothed + distillation(&logits, teacher, &classes.temperatures)?)?)
            }
        }
    }
}

pub fn select_rows(tensor: &Tensor, order: &[u32]) -> Result<Tensor> {
    Ok(tensor.contiguous()?.index_select(&Tensor::new(order, tensor.device())?, 0)?)
}

fn one_hot(labels: &[u32], classes: usize, device: &Device) -> Result<Tensor> {
    let values =
        labels.iter().flat_map(|&label| (0..classes as u32).map(move |class| f64::from(class == label)));
    Ok(Tensor::from_vec(values.collect(), (labels.len(), classes), device)?)
}

pub fn log_softmax(logits: &Tensor) -> Result<Tensor> {
    let shifted = logits.broadcast_sub(&logits.detach().max_keepdim(1)?)?;
    Ok(shifted.broadcast_sub(&shifted.exp()?.sum_keepdim(1)?.log()?)?)
}

fn cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    Ok((log_softmax(logits)? * targets)?.sum(1)?.mean_all()?.neg()?)
}

/// The mean over every class of every row. A sigmoid is the softmax of 0 and its logit.
fn binary_cross_entropy(logits: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let logits = logits.flatten_all()?;
    cross_entropy(
        &Tensor::stack(&[&logits.zeros_like()?, &logits], 1)?,
        &Tensor::stack(&[&(1.0 - targets)?, targets], 1)?,
    )
}

/// Each column has its own smoothing, so a row need not sum to 1.
fn smooth(one_hot: &Tensor, smoothing: &[f64]) -> Result<Tensor> {
    let shares = Tensor::new(smoothing, one_hot.device())?;
    Ok(one_hot.broadcast_mul(&(1.0 - &shares)?)?.broadcast_add(&(shares / smoothing.len() as f64)?)?)
}

/// Each raw logit is divided by its own column's temperature.
fn distillation(logits: &Tensor, teacher: &Tensor, temperatures: &[f64]) -> Result<Tensor> {
    let divisors = Tensor::new(temperatures, logits.device())?;
    let soften = |logits: &Tensor| log_softmax(&logits.to_dtype(DType::F64)?.broadcast_div(&divisors)?);
    let (teacher, student) = (soften(teacher)?, soften(logits)?);
    let divergence = (teacher.exp()? * (teacher - student)?)?.sum(1)?.mean_all()?;
    Ok((divergence * temperatures.iter().copied().fold(0.0, f64::max).powi(2))?)
}

/// candle's own turns NaN into a bound on a GPU.
fn clamp(x: &Tensor, low: f64, high: f64) -> Result<Tensor> {
    let fixed = x.detach();
    Ok(fixed.eq(&fixed)?.where_cond(&x.clamp(low, high)?, &fixed)?)
}

/// ConfBranch's two terms: the log-loss after hints, and the cost of asking for them.
///
/// A sample that `may_ask` has its prediction moved towards its label by as much as it lacks confidence.
pub fn confidence_losses(
    logits: &Tensor,
    confidence: &Tensor,
    labels: &[u32],
    may_ask: &[bool],
) -> Result<[Tensor; 2]> {
    const FLOOR: f64 = 1e-12;
    let (logits, device) = (logits.to_dtype(DType::F64)?, logits.device());
    let right = (log_softmax(&logits)? * one_hot(labels, logits.dim(1)?, device)?)?.sum(1)?.exp()?;
    let right = clamp(&right, FLOOR, 1.0 - FLOOR)?;
    // Bounding the logit keeps the confidence within FLOOR of 0 and 1, and exp finite.
    let confidence = clamp(&confidence.to_dtype(DType::F64)?.flatten_all()?, FLOOR.ln(), -FLOOR.ln())?;
    let confidence = (confidence.neg()?.exp()? + 1.0)?.recip()?;
    let may_ask = Tensor::from_iter(may_ask.iter().map(|&may| f64::from(may)), device)?;
    let hint = ((1.0 - &confidence)? * may_ask)?;
    let hinted = (((1.0 - &hint)? * right)? + hint)?;
    Ok([hinted.log()?.mean_all()?.neg()?, confidence.log()?.mean_all()?.neg()?])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::training::LongTail;

    fn row(values: &[f64]) -> Tensor {
        Tensor::new(values, &Device::Cpu).unwrap().unsqueeze(0).unwrap()
    }

    fn assert_near(found: Tensor, expected: &[f64]) {
        let found: Vec<f64> = found.flatten_all().unwrap().to_vec1().unwrap();
        assert!(
            found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6),
            "{found:?} is not {expected:?}"
        );
    }

    #[test]
    fn long_tailed_calibration_gives_the_worked_values() -> Result<()> {
        let classes = LongTail::default().targets(&[100, 50, 10], 1.5)?;
        let (logits, teacher) = (row(&[1.0, 0.5, 0.0]), row(&[2.0, 0.0, -1.0]));
        let targets = smooth(&row(&[1.0, 0.0, 0.0]), &classes.smoothing)?;
        assert_near(cross_entropy(&logits, &targets)?, &[0.728262]);
        assert_near(targets, &[0.926667, 0.035, 0.033667]);
        assert_near(distillation(&logits, &teacher, &classes.temperatures)?, &[0.345632]);
        assert_near(
            Targets { labels: vec![0], label_sets: None, teacher: Some((teacher, &classes)) }
                .loss(&logits)?,
            &[1.073894],
        );
        Ok(())
    }

    #[test]
    fn without_class_terms_it_is_ordinary_smoothing_and_distillation() -> Result<()> {
        let classes = LongTail { beta: 0.0, gamma: 0.0, smoothing: 0.2 }.targets(&[9, 1], 2.0)?;
        assert_near(smooth(&row(&[0.0, 1.0]), &classes.smoothing)?, &[0.1, 0.9]);
        // At temperature 2 the teacher says (3/4, 1/4) and the student (1/2, 1/2).
        let loss = distillation(&row(&[5.0, 5.0]), &row(&[9f64.ln(), 0.0]), &classes.temperatures)?;
        assert_near(loss, &[4.0 * (0.75 * 1.5f64.ln() + 0.25 * 0.5f64.ln())]);
        Ok(())
    }

    #[test]
    fn a_permutation_moves_labels_and_teacher_logits_together() -> Result<()> {
        let classes = LongTail::default().targets(&[2, 1], 1.0)?;
        let teacher = Tensor::new(&[[1f32, 0.0], [0.0, 2.0], [3.0, 0.0]], &Device::Cpu)?;
        let moved = Targets { labels: vec![0, 1, 0], label_sets: None, teacher: Some((teacher, &classes)) }
            .permuted(&[1, 2, 0])?;
        assert_eq!(moved.labels, [1, 0, 0]);
        assert_eq!(moved.teacher.unwrap().0.to_vec2::<f32>()?, [[0.0, 2.0], [3.0, 0.0], [1.0, 0.0]]);
        Ok(())
    }

    #[test]
    fn label_sets_give_binary_cross_entropy_and_its_gradient() -> Result<()> {
        // The sigmoids are 1/2 and 3/4 in the first row, 1/4 and all but 1 in the second.
        let logits = candle_core::Var::new(&[[0.0, 3f64.ln()], [-3f64.ln(), 900.0]], &Device::Cpu)?;
        let sets = [vec![0.0, 0.0], vec![1.0, 1.0]];
        let loss = Targets { labels: vec![1, 0], label_sets: Some(&sets), teacher: None }.loss(&logits)?;
        let gradient = loss.backward()?.get(&logits).unwrap().clone();
        assert_near(loss, &[(2f64.ln() - 2.0 * 0.75f64.ln() + 900.0) / 4.0]);
        assert_near(gradient, &[-0.5 / 4.0, -0.25 / 4.0, 0.25 / 4.0, 1.0 / 4.0]);
        Ok(())
    }

    #[test]
    fn hints_go_only_to_those_who_may_ask() -> Result<()> {
        // The label has probability 1/4 and the confidence is 1/2, so a hint raises it to 5/8.
        let logits = row(&[0.0, 3f64.ln()]);
        for (may_ask, probability) in [(true, 0.625f64), (false, 0.25)] {
            let [task, cost] = confidence_losses(&logits, &row(&[0.0]), &[0], &[may_ask])?;
            assert_near(task, &[-probability.ln()]);
            assert_near(cost, &[2f64.ln()]);
        }
        let [task, cost] = confidence_losses(&row(&[-1e4, 1e4]), &row(&[-1e4]), &[0], &[false])?;
        assert_near(Tensor::stack(&[task, cost], 0)?, &[1e12f64.ln(); 2]);
        Ok(())
    }
}
