//! From a file's scores to probabilities, and to the one score for "any lesion".

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::{self, sigmoid};
use endolake_frames::{Check, ClassRoles, ClassScores, Code, Scored};
use endolake_io::text;
use rayon::prelude::*;

use super::read::Scores;

pub fn set_scores(scored: &mut Scored, scores: Scores, roles: ClassRoles) -> Result<()> {
    let Scores { classes: names, are_logits, are_hard, is_multi_label, were_float32, mut columns, .. } =
        scores;
    let is_zero_or_one = |score: &f64| *score == 0.0 || *score == 1.0;
    if !are_hard && !are_logits && columns.iter().flatten().all(is_zero_or_one) {
        scored.checks.push(
            Check::note(Code::Scores, "every score is 0 or 1, so AUROC, FROC and calibration say little")
                .with_advice("give probabilities, or name a column of classes with --column prediction=NAME"),
        );
    }
    (scored.has_hard_labels, scored.were_float32) = (are_hard, were_float32);
    let mut lesion_scores = if names.is_empty() {
        columns.remove(0)
    } else {
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            bail!(
                "two columns of scores are for the class `{name}`; remove one, or choose with --column class=NAME"
            );
        }
        if roles.lesion.is_empty() && !is_multi_label && !are_hard {
            classes::normal_mask(&names, roles.normal)?;
        }
        let is_harmless = roles.harmless(&names);
        ensure!(
            is_harmless.contains(&false) || are_hard || !roles.has_lesions(),
            "all of the classes {} are normal or context, so nothing scores a lesion",
            text::list(&names)
        );
        let lesion_scores = match (is_multi_label, are_logits) {
            _ if !is_harmless.contains(&false) => {
                vec![if are_logits { f64::MIN } else { 0.0 }; columns[0].len()]
            }
            (true, _) => of_each_row(&columns, |row| classes::largest_lesion_score(row, &is_harmless)),
            (false, true) => {
                of_each_row(&columns, |row| classes::lesion_logit(row, &is_harmless).min(f64::MAX))
            }
            (false, false) => of_each_row(&columns, |row| classes::lesion_probability(row, &is_harmless)),
        };
        if are_logits {
            to_probabilities(&mut columns, is_multi_label);
        }
        scored.class_scores = Some(ClassScores { classes: names, columns, is_multi_label });
        lesion_scores
    };
    if are_logits {
        scored.lesion_logit = Some(lesion_scores.clone());
        lesion_scores.par_iter_mut().for_each(|score| *score = sigmoid(*score));
    }
    scored.p_lesion = lesion_scores;
    Ok(())
}

fn of_each_row(columns: &[Vec<f64>], combine: impl Fn(&[f64]) -> f64 + Sync) -> Vec<f64> {
    let of_row = |values: &mut Vec<f64>, row: usize| {
        values.clear();
        values.extend(columns.iter().map(|column| column[row]));
        combine(values)
    };
    (0..columns[0].len()).into_par_iter().map_init(Vec::new, of_row).collect()
}

/// A sigmoid of each logit, or else a softmax of each row.
fn to_probabilities(columns: &mut [Vec<f64>], is_multi_label: bool) {
    if is_multi_label {
        return columns.par_iter_mut().flatten().for_each(|logit| *logit = sigmoid(*logit));
    }
    let totals = of_each_row(columns, |row| classes::log_sum_exp(row.iter().copied()));
    for column in columns {
        column.par_iter_mut().zip(&totals).for_each(|(logit, total)| *logit = (*logit - total).exp());
    }
}
