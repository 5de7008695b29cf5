//! Multi-label models, as two-class problems: a sigmoid is the softmax of 0 and its logit.

use anyhow::Result;

use super::fit_weighted_linear_head;

/// For row-major logits and whether each class is there: the logits and labels of those two-class problems.
pub fn as_two_classes(logits: &[f32], truths: impl Iterator<Item = bool>) -> (Vec<f32>, Vec<u32>) {
    (logits.iter().flat_map(|&logit| [0.0, logit]).collect(), truths.map(u32::from).collect())
}

/// One logistic regression for each class, as scikit-learn fits it with `C = 1/l2`. `truths` has a row a sample.
pub fn fit_sigmoid_head(
    features: &[f32],
    width: usize,
    truths: &[&[bool]],
    sample_weights: &[f64],
    l2: f64,
) -> Result<(Vec<f32>, Vec<f32>)> {
    let (mut weights, mut biases) = (Vec::new(), Vec::new());
    for class in 0..truths.first().map_or(0, |truth| truth.len()) {
        let labels: Vec<u32> = truths.iter().map(|truth| u32::from(truth[class])).collect();
        // The two rows come out as minus and plus half the weights, which halves the penalty.
        let (weight, bias) = fit_weighted_linear_head(features, width, &labels, sample_weights, 2, 2.0 * l2)?;
        weights.extend(weight[width..].iter().zip(&weight).map(|(present, absent)| present - absent));
        biases.push(bias[1] - bias[0]);
    }
    Ok((weights, biases))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_gets_its_own_logistic_regression() -> Result<()> {
        // For x = ±1 with those labels the optimum has l2·w = 2·sigmoid(−w), so this l2 gives w = ln 3.
        let (weights, biases) =
            fit_sigmoid_head(&[-1.0, 1.0], 1, &[&[false, true], &[true, false]], &[1.0; 2], 0.5 / 3f64.ln())?;
        for (found, expected) in weights.iter().chain(&biases).zip([3f32.ln(), -3f32.ln(), 0.0, 0.0]) {
            assert!((found - expected).abs() < 1e-3, "{weights:?}, {biases:?}");
        }
        Ok(())
    }
}
