//! Temperature scaling, of a model's logits or of the probabilities in a file.

use anyhow::{Result, ensure};
use endolake_frames::classes::{is_among, largest_lesion_score, lesion_logit, sigmoid, softmax};
use endolake_frames::{Check, ClassRoles, Code, Scored};
use endolake_lake::Kept;
use endolake_metrics::Parts;
use endolake_nn::training::{best_temperature, fit_temperature, mean_cross_entropy};
use itertools::Itertools;

/// Stands for the logit of a probability that was rounded to 0 or 1.
const LARGEST_LOGIT: f64 = 40.0;

/// `logits` are row-major.
pub fn of_logits(logits: &[f32], labels: &[u32]) -> Result<f64> {
    fit_temperature(logits, labels)
}

pub fn note(temperature: f64) -> Option<Check> {
    (!(0.051..19.9).contains(&temperature)).then(|| {
let seen = format!(
"the temperature, {temperature:.2}, is at the end of its range: the model is right on every validation \
             frame, or no better than chance, so its probabilities are not calibrated"
);
Check::note(Code::Model, seen)
})
}

fn logit(p: f64) -> f64 {
    (p.ln() - (-p).ln_1p()).clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
}

/// Logits that give a row's scores by class.
fn class_logits(columns: &[Vec<f64>], is_multi_label: bool, row: usize) -> Vec<f64> {
    let of = |p: f64| if is_multi_label { logit(p) } else { if p > 0.0 { p.ln() } else { -LARGEST_LOGIT } };
    columns.iter().map(|column| of(column[row])).collect()
}

fn lesion_logit_of(scored: &Scored, row: usize) -> f64 {
    scored.lesion_logit.as_ref().map_or_else(|| logit(scored.p_lesion[row]), |logits| logits[row])
}

/// A sigmoid is a problem of two classes. So is a softmax whose classes the labels do not name.
pub fn of_scores(parts: &Parts, roles: ClassRoles) -> Result<f64> {
    let (overview, scratch) = (&parts.overview, &parts.workspace.scratch);
    ensure!(
        !overview.scores.has_hard_labels,
        "a temperature needs scores, and these predictions are hard labels"
    );
    let named = overview
        .scores
        .classes
        .iter()
        .filter(|class| overview.label_sets.keys().any(|set| is_among(class, set)));
    let is_by_class = overview.scores.is_multi_label || named.count() > 1;
    let examples = parts.visit(|scored| {
        let (logits, labels) = examples(scored, roles, is_by_class);
        let (classes, bytes) =
            (labels.iter().copied().dedup().take(2).collect_vec(), 4 * (logits.len() + labels.len()));
        Ok((classes, scratch.keep((logits, labels), bytes)?))
    })?;
    let has_two_classes = !examples.iter().flat_map(|(classes, _)| classes).all_equal();
    ensure!(has_two_classes, "a temperature needs frames of two or more of the model's classes");
    best_temperature(|temperature| {
        let loss_of = |kept: &Kept<(Vec<f32>, Vec<u32>)>| {
            let (logits, labels) = &**kept.get(scratch)?;
            Ok(mean_cross_entropy(logits, labels, temperature)? * labels.len() as f64)
        };
        examples.iter().filter(|(classes, _)| !classes.is_empty()).map(|(_, kept)| loss_of(kept)).sum()
    })
}

/// Rows of logits, and the true class of each.
fn examples(scored: &Scored, roles: ClassRoles, is_by_class: bool) -> (Vec<f32>, Vec<u32>) {
    let sets = scored.labels.values();
    let rows = || {
        scored
            .labels
            .codes()
            .iter()
            .enumerate()
            .filter_map(|(row, &code)| Some((row, sets.get(code as usize)?)))
    };
    let (mut logits, mut labels) = (Vec::new(), Vec::new());
    let mut add = |row: &[f64], label: usize| {
        logits.extend(row.iter().map(|&logit| logit as f32));
        labels.push(label as u32);
    };
    match scored.class_scores.as_ref().filter(|_| is_by_class) {
        Some(scores) => {
            let has_each = sets
                .iter()
                .map(|set| scores.classes.iter().map(|class| is_among(class, set)).collect_vec())
                .collect_vec();
            for (row, _) in rows() {
                let truth = &has_each[scored.labels.codes()[row] as usize];
                let of_classes = class_logits(&scores.columns, scores.is_multi_label, row);
                if scores.is_multi_label {
                    of_classes.iter().zip(truth).for_each(|(&logit, &has)| add(&[0.0, logit], has.into()));
                } else if let Ok(class) = truth.iter().positions(|has| *has).exactly_one() {
                    add(&of_classes, class);
                }
            }
        }
        None => rows().for_each(|(row, set)| {
            add(&[0.0, lesion_logit_of(scored, row)], set.iter().any(|class| roles.is_lesion(class)).into())
        }),
    }
    (logits, labels)
}

/// Divides the logits behind every score.
pub fn apply(scored: &mut Scored, temperature: f64, roles: ClassRoles) -> Result<()> {
    ensure!(!scored.has_hard_labels, "the fit has a temperature, and these predictions are hard labels");
    let mut odds = Vec::from_iter((0..scored.len()).map(|row| lesion_logit_of(scored, row) / temperature));
    if let Some(scores) = &mut scored.class_scores {
        let is_harmless = roles.harmless(&scores.classes);
        for (row, odds) in odds.iter_mut().enumerate() {
            let mut logits = class_logits(&scores.columns, scores.is_multi_label, row);
            logits.iter_mut().for_each(|logit| *logit /= temperature);
            let (probabilities, of_lesion): (Vec<f64>, _) = match scores.is_multi_label {
                true => (
                    logits.iter().copied().map(sigmoid).collect(),
                    largest_lesion_score(&logits, &is_harmless),
                ),
                false => (softmax(&logits).collect(), lesion_logit(&logits, &is_harmless)),
            };
            scores.columns.iter_mut().zip(probabilities).for_each(|(column, p)| column[row] = p);
            *odds = of_lesion.clamp(f64::MIN, f64::MAX);
        }
    }
    scored.p_lesion = odds.iter().copied().map(sigmoid).collect();
    scored.lesion_logit = Some(odds);
    Ok(())
}
