//! How well scores separate in-distribution (ID) from OOD samples. All values lie in [0, 1].

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::linalg::argmax;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Separation {
    pub auroc: f64,
    /// The share of OOD accepted when 95% of ID is accepted.
    pub fpr95_id: f64,
    /// The share of ID rejected when 95% of OOD is caught.
    pub fpr95_ood: f64,
    /// Average precision with ID as the positive class.
    pub aupr_in: f64,
    /// Average precision with OOD as the positive class.
    pub aupr_out: f64,
    pub aupr_in_trapz: f64,
    pub aupr_out_trapz: f64,
    pub n_id: usize,
    pub n_ood: usize,
}

impl Separation {
    pub fn of(id: &[f64], ood: &[f64]) -> Result<Self> {
        let (id, ood) = (sorted(id, "ID")?, sorted(ood, "OOD")?);
        let (n_id, n_ood) = (id.len(), ood.len());
        let ties = tie_groups(&id, &ood);

        let (mut id_below, mut twice_wins) = (0, 0);
        for &(id, ood) in &ties {
            twice_wins += ood as u128 * (2 * id_below + id) as u128;
            id_below += id;
        }
        let accept_to = id[rank_95(n_id) - 1];
        let catch_from = ood[n_ood - rank_95(n_ood)];
        let (aupr_in, aupr_in_trapz) = precision_recall_areas(ties.iter().copied(), n_id);
        let falling = ties.iter().rev().map(|&(id, ood)| (ood, id));
        let (aupr_out, aupr_out_trapz) = precision_recall_areas(falling, n_ood);
        Ok(Self {
            auroc: twice_wins as f64 / (2.0 * n_id as f64 * n_ood as f64),
            fpr95_id: ood.partition_point(|&s| s <= accept_to) as f64 / n_ood as f64,
            fpr95_ood: (n_id - id.partition_point(|&s| s < catch_from)) as f64 / n_id as f64,
            aupr_in,
            aupr_out,
            aupr_in_trapz,
            aupr_out_trapz,
            n_id,
            n_ood,
        })
    }
}

/// The lowest score that accepts 95% of `id_scores`; a sample above it is rejected.
pub fn rejection_threshold(id_scores: &[f64]) -> Result<f64> {
    Ok(sorted(id_scores, "ID")?[rank_95(id_scores.len()) - 1])
}

fn rank_95(count: usize) -> usize {
    (95 * count).div_ceil(100)
}

fn sorted(scores: &[f64], side: &str) -> Result<Vec<f64>> {
    ensure!(!scores.is_empty(), "there are no {side} scores");
    ensure!(!scores.iter().any(|s| s.is_nan()), "an {side} score is NaN");
    let mut scores = scores.to_vec();
    scores.sort_unstable_by(f64::total_cmp);
    Ok(scores)
}

/// For each distinct score, rising, how many ID and OOD samples have it.
fn tie_groups(mut id: &[f64], mut ood: &[f64]) -> Vec<(usize, usize)> {
    let mut groups = Vec::new();
    while let Some(score) = (id.first().into_iter().chain(ood.first()).copied()).reduce(f64::min) {
        let take = |scores: &mut &[f64]| {
            let count = scores.iter().take_while(|&&other| other == score).count();
            *scores = &scores[count..];
            count
        };
        groups.push((take(&mut id), take(&mut ood)));
    }
    groups
}

/// The step and trapezoid areas, from (positives, negatives) at each threshold in turn.
fn precision_recall_areas(groups: impl Iterator<Item = (usize, usize)>, total: usize) -> (f64, f64) {
    let (mut hits, mut flagged, mut previous) = (0, 0, 1.0);
    let (mut step, mut trapezoid) = (0.0, 0.0);
    for (positives, negatives) in groups {
        hits += positives;
        flagged += positives + negatives;
        let precision = hits as f64 / flagged as f64;
        step += positives as f64 * precision;
        trapezoid += positives as f64 * (precision + previous) / 2.0;
        previous = precision;
    }
    (step / total as f64, trapezoid / total as f64)
}

/// Classification of ID samples with nothing rejected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accuracy {
    pub id_accuracy: f64,
    /// Recall averaged over the classes that occur, which always answering "normal" cannot flatter.
    pub id_mean_recall: f64,
}

impl Accuracy {
    pub fn of(logits: &Matrix, labels: &[u32]) -> Result<Self> {
        ensure!(
            !labels.is_empty() && labels.len() == logits.len(),
            "there are {} labels for {} rows of logits",
            labels.len(),
            logits.len()
        );
        let classes = logits.width();
        let mut tallies = vec![(0.0, 0.0); classes];
        for (row, &label) in logits.rows().zip(labels) {
            let Some((right, count)) = tallies.get_mut(label as usize) else {
                bail!("a label is {label}, but the model has {classes} classes, from 0");
            };
            *right += f64::from(argmax(row) == label as usize);
            *count += 1.0;
        }
        tallies.retain(|&(_, count)| count > 0.0);
        let recalls = tallies.iter().map(|(right, count)| right / count);
        Ok(Self {
            id_accuracy: tallies.iter().map(|tally| tally.0).sum::<f64>() / labels.len() as f64,
            id_mean_recall: recalls.sum::<f64>() / tallies.len() as f64,
        })
    }
}
