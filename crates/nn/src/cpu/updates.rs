//! Updates of parameters, each in one pass and in place.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use candle_core::{Tensor, Var};
use rayon::prelude::*;

use super::bridge::{edit_values, with_values};
use crate::{AdamWSettings, SgdSettings};

const CHUNK: usize = 1 << 14;

/// Whether there is a gradient.
fn has_gradient(value: &Tensor, terms: &[&[f32]]) -> Result<bool> {
    ensure!(
        terms.iter().all(|term| term.len() == value.elem_count()),
        "a gradient does not fit its parameter"
    );
    Ok(!terms.is_empty())
}

/// The sum of one chunk of each term.
fn summed<'a>(terms: &[&'a [f32]], index: usize) -> Cow<'a, [f32]> {
    let rest = &terms[0][index * CHUNK..];
    let mut sums = Cow::from(&rest[..rest.len().min(CHUNK)]);
    for other in &terms[1..] {
        sums.to_mut().iter_mut().zip(&other[index * CHUNK..]).for_each(|(sum, term)| *sum += term);
    }
    sums
}

/// One step of SGD. The gradient is the sum of `terms`.
pub fn descend(value: &Tensor, velocity: &Tensor, terms: &[&[f32]], settings: SgdSettings) -> Result<()> {
    if !has_gradient(value, terms)? {
        return Ok(());
    }
    let [rate, momentum, decay] =
        [settings.learning_rate, settings.momentum, settings.weight_decay].map(|x| x as f32);
    let update = move |(index, (values, velocities)): (usize, (&mut [f32], &mut [f32]))| {
        for ((value, velocity), gradient) in
            values.iter_mut().zip(velocities).zip(summed(terms, index).iter())
        {
            let gradient = gradient + decay * *value;
            *velocity = momentum * *velocity + gradient;
            *value -= rate * if settings.nesterov { momentum * *velocity + gradient } else { *velocity };
        }
    };
    Ok(edit_values(value, &mut |values| {
        edit_values(velocity, &mut |velocities| {
            values.par_chunks_mut(CHUNK).zip(velocities.par_chunks_mut(CHUNK)).enumerate().for_each(update);
            Ok(())
        })
    })?)
}

/// One step of AdamW, counted from 1. The gradient is the sum of `terms`.
pub fn adamw(
    [value, mean, squares]: [&Var; 3],
    terms: &[&[f32]],
    settings: AdamWSettings,
    step: u64,
) -> Result<()> {
    if !has_gradient(value, terms)? {
        return Ok(());
    }
    let AdamWSettings { learning_rate, momentum, weight_decay } = settings;
    let [mean_bias, squares_bias] = settings.biases(step);
    let [kept, rate, unbias, epsilon] = [
        1.0 - learning_rate * weight_decay,
        learning_rate / mean_bias,
        squares_bias.sqrt().recip(),
        AdamWSettings::EPSILON,
    ]
    .map(|x| x as f32);
    let [mean_share, square_share] =
        [momentum, AdamWSettings::SQUARES_DECAY].map(|decay| (1.0 - decay) as f32);
    let update = move |index: usize, values: &mut [f32], means: &mut [f32], squares: &mut [f32]| {
        let gradients = summed(terms, index);
        for (((value, mean), square), gradient) in
            values.iter_mut().zip(means).zip(squares).zip(gradients.iter())
        {
            *mean += mean_share * (gradient - *mean);
            *square += square_share * (gradient * gradient - *square);
            *value = kept * *value - rate * *mean / (square.sqrt() * unbias + epsilon);
        }
    };
    Ok(edit_values(value, &mut |values| {
        edit_values(mean, &mut |means| {
            edit_values(squares, &mut |squares| {
                let chunks = (
                    values.par_chunks_mut(CHUNK),
                    means.par_chunks_mut(CHUNK),
                    squares.par_chunks_mut(CHUNK),
                );
                chunks
                    .into_par_iter()
                    .enumerate()
                    .for_each(|(index, (values, means, squares))| update(index, values, means, squares));
                Ok(())
            })
        })
    })?)
}

/// Moves `mean` by `share` of the way to `latest`.
pub fn move_towards(mean: &Tensor, latest: &Tensor, share: f32) -> Result<()> {
    Ok(with_values(latest, |latest| {
        edit_values(mean, &mut |means| {
            means.par_chunks_mut(CHUNK).zip(latest.par_chunks(CHUNK)).for_each(|(means, latest)| {
                means.iter_mut().zip(latest).for_each(|(mean, latest)| *mean += share * (latest - *mean));
            });
            Ok(())
        })
    })??)
}
