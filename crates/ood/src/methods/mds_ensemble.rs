//! A weighted sum of MDS on the output of each stage of the network, averaged over space.

use anyhow::{Result, ensure};
use endolake_nn::training::fit_linear_head;

use super::Method;
use super::mahalanobis::{Gaussians, delta_parameter, fit_classes};
use crate::Samples;
use crate::linalg::{add_scaled, dot};
use crate::moments::Moments;
use crate::network::LAST_STAGE;
use crate::parameters::{Domain, Parameter, Shape};
use crate::state::State;
use crate::training::Training;

/// OpenOOD as shipped reads the stem alone, with weight 1, and nudges by 0.0014 over a σ of 0.5.
const OPENOOD_EPSILON: f64 = 0.0014;
const OPENOOD_SIGMA: f32 = 0.5;

pub struct MdsEns;

fn is_openood(state: &State) -> bool {
    state.settings.is("preset", "openood")
}

fn stage_count(state: &State) -> usize {
    if is_openood(state) { 1 } else { LAST_STAGE + 1 }
}

/// For each stage, the distance of each image.
fn stage_distances(state: &State, samples: Samples) -> Result<Vec<Vec<f64>>> {
    let (stages, epsilon) = (stage_count(state), state.settings.number("epsilon")?);
    let gaussians = |stage, width| Gaussians::read(&format!("stage{stage}"), state, width);
    samples.images()?.score(stages, &mut |batch| {
        let pooled = if epsilon == 0.0 {
            batch.pooled(stages)?
        } else {
            let nudged = |stage| {
                let mut probe = batch.probe(stage)?;
                if is_openood(state) {
                    probe.sigma = [OPENOOD_SIGMA; 3];
                }
                let gaussians = gaussians(stage, probe.pooled.width())?;
                probe.nudge(&|row| gaussians.ascent(row))?.pooled(-epsilon)
            };
            (0..stages).map(nudged).collect::<Result<_>>()?
        };
        (pooled.iter().enumerate())
            .map(|(stage, rows)| Ok(gaussians(stage, rows.width())?.distances(rows, &|_| {})))
            .collect()
    })
}

/// Logistic regression of OOD on the standardised distances, with the scale folded back in.
fn learn_weights(id: Vec<Vec<f64>>, ood: Vec<Vec<f64>>) -> Result<Vec<f64>> {
    let mut labels = vec![0; id[0].len()];
    labels.resize(id[0].len() + ood[0].len(), 1);
    let (stages, count) = (id.len(), labels.len() as f64);
    let mut table = vec![0.0; labels.len() * stages];
    let mut spreads = Vec::new();
    for (stage, (mut column, ood)) in id.into_iter().zip(ood).enumerate() {
        column.extend(ood);
        let mean = column.iter().sum::<f64>() / count;
        column.iter_mut().for_each(|value| *value -= mean);
        let spread = (dot(&column, &column) / count).sqrt();
        let spread = if spread > 0.0 { spread } else { 1.0 };
        for (row, value) in table.chunks_mut(stages).zip(column) {
            row[stage] = (value / spread) as f32;
        }
        spreads.push(spread);
    }
    // The two rows come out as ∓w/2, so a penalty of 2 on them is ½‖w‖².
    let (rows, _) = fit_linear_head(&table, stages, &labels, 2, 2.0)?;
    let weight = |stage: usize| f64::from(rows[stages + stage] - rows[stage]) / spreads[stage];
    Ok((0..stages).map(weight).collect())
}

impl Method for MdsEns {
    fn parameters(&self, _: Shape) -> Vec<Parameter> {
        vec![
            Parameter::new("preset", Domain::Word(&["all", "openood"]), "all"),
            Parameter::derived("epsilon", Domain::NonNegative),
            delta_parameter(),
        ]
    }

    fn fit(&self, training: &Training, state: &mut State) -> Result<()> {
        let openood = is_openood(state);
        if state.settings.optional("epsilon").is_none() {
            let epsilon = if openood { OPENOOD_EPSILON } else { 0.0 };
            state.settings.set("epsilon", epsilon);
        }
        let labels = training.labels.unwrap_or_default();
        let mut weights = Vec::new();
        for (stage, pooled) in (training.train.images()?.pooled(stage_count(state))?.iter()).enumerate() {
            ensure!(
                pooled.len() == labels.len(),
                "{} training images came for {} labels",
                pooled.len(),
                labels.len()
            );
            let moments = Moments::of(pooled, Some(labels), &|_| {});
            fit_classes(&format!("stage{stage}"), &moments, training, state)?;
            weights.push(1.0 / pooled.width() as f64);
        }
        if openood {
            weights = vec![1.0];
        } else if let (Some(id), Some(ood)) = (training.id_validation, training.ood_validation) {
            weights = learn_weights(stage_distances(state, id)?, stage_distances(state, ood)?)?;
        }
        state.put_row("stage_weights", &weights);
        Ok(())
    }

    fn score(&self, state: &State, samples: Samples) -> Result<Vec<f64>> {
        let weights = state.row("stage_weights", stage_count(state))?;
        let distances = stage_distances(state, samples)?;
        let mut scores = vec![0.0; distances[0].len()];
        for (&weight, distances) in weights.iter().zip(&distances) {
            add_scaled(&mut scores, weight, distances);
        }
        Ok(scores)
    }
}
