//! The formulas that are too long for a line of the table.

use crate::measure::{OVERLAPS, Sum, Sums, mean, ratio};

pub fn total_size(gaps: &[f64]) -> f64 {
    gaps.iter().map(|gap| gap.abs()).sum()
}

pub fn specificity(sums: &Sums) -> Option<f64> {
    ratio(sums[Sum::NormalFrames] - sums[Sum::Fp], sums[Sum::NormalFrames])
}

/// The events of a video whose hours are not known would raise the rate.
pub fn per_hour(sums: &Sums, events: Sum) -> Option<f64> {
    sums.ratio(events, Sum::Hours).filter(|_| sums[Sum::UntimedVideos] == 0.0)
}

pub fn uncertainty_error_coupling(sums: &Sums) -> Option<f64> {
    let per_frame = |sum| sums.ratio(sum, Sum::Frames);
    let (deviation, squares) = (per_frame(Sum::Deviation)?, per_frame(Sum::SquaredDeviation)?);
    let errors = per_frame(Sum::RawErrors)?;
    let entropy_variance = squares - deviation * deviation;
    let error_variance = errors * (1.0 - errors);
    // An entropy that is constant leaves this much rounding.
    let rounding = 1e-12 * squares + (1e-10 * per_frame(Sum::Entropy)?).powi(2);
    let covariance = per_frame(Sum::DeviationOfErrors)? - deviation * errors;
    (entropy_variance > rounding && error_variance > 0.0)
        .then(|| (covariance / (entropy_variance * error_variance).sqrt()).clamp(-1.0, 1.0))
}

/// A match counts once for its event and once for its true run, so F1 stays a share in any group.
pub fn event_f1(sums: &Sums, percent: usize) -> Option<f64> {
    let matched = sums.matched[overlap_index(percent)];
    ratio(matched, sums.given(Sum::Events, Sum::TrueRuns)? + sums[Sum::TrueRuns])
}

pub fn overlap_index(percent: usize) -> usize {
    OVERLAPS.iter().position(|overlap| *overlap == percent).expect("events are matched at that IoU")
}

pub fn multiclass_accuracy(sums: &Sums) -> Option<f64> {
    ratio(sums.class_counts.iter().map(|class| class.right).sum(), sums[Sum::MulticlassFrames])
}

pub fn mean_class_recall(sums: &Sums) -> Option<f64> {
    mean(sums.class_counts.iter().map(|class| ratio(class.right, class.truly)))
}

/// Over the classes that are in the truth or are predicted.
pub fn mean_class_f1(sums: &Sums) -> Option<f64> {
    mean(sums.class_counts.iter().map(|class| ratio(2.0 * class.right, class.truly + class.predicted)))
}

/// Gorodkin's form for many classes. As in scikit-learn, it is 0 where either side has one class.
pub fn matthews_correlation(sums: &Sums) -> Option<f64> {
    let (accuracy, frames) = (multiclass_accuracy(sums)?, sums[Sum::MulticlassFrames]);
    let (mut by_chance, mut true_squares, mut predicted_squares) = (0.0, 0.0, 0.0);
    for class in &sums.class_counts {
        let (truly, predicted) = (class.truly / frames, class.predicted / frames);
        by_chance += truly * predicted;
        true_squares += truly * truly;
        predicted_squares += predicted * predicted;
    }
    let spread = ((1.0 - true_squares) * (1.0 - predicted_squares)).sqrt();
    Some(ratio(accuracy - by_chance, spread).unwrap_or(0.0).clamp(-1.0, 1.0))
}
