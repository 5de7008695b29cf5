//! Counts every slice on the half of the patients that discovers, and keeps those that are worth a closer look.

use std::collections::HashMap;
use std::ops::Add;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::counts::Count;
use super::walk::{EVERY_FRAME, Slice, Walk, Walker};

/// Of each truth, so that all fit the bits of [`Walk::for_each_run_in`].
const SHORTLISTED: usize = 32;
/// In standard errors across videos. Fewer than three videos cannot reach it, however bad they are.
const LEAST_AGREEMENT: f64 = 1.5;
/// Two conditions must gain this many times what the better one does alone.
const LEAD_OF_A_PAIR: f64 = 1.25;
/// Chance gives any one slice this gain about once in a hundred times.
pub const LEAST_GAIN: f64 = 6.0;

/// Of the frames and the mistakes that each video has in a slice.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Moments {
    count: Count,
    /// The sums of frames², of frames × mistakes, and of mistakes².
    products: [usize; 3],
}

impl Add for Moments {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            products: [0, 1, 2].map(|index| self.products[index] + other.products[index]),
        }
    }
}

impl Moments {
    fn of_one_video(count @ Count { frames, mistakes }: Count) -> Self {
        Self { count, products: [frames * frames, frames * mistakes, mistakes * mistakes] }
    }

    /// How far the videos agree that they have more mistakes than `rate` gives.
    fn agreement(self, rate: f64) -> f64 {
        let [frames, both, mistakes] = self.products.map(|sum| sum as f64);
        let excess = self.count.mistakes as f64 - rate * self.count.frames as f64;
        excess / (mistakes - 2.0 * rate * both + rate * rate * frames).sqrt()
    }
}

/// It holds, for each cluster, whether that discovers.
#[derive(Clone, Serialize, Deserialize)]
pub struct CountEverySlice(pub Vec<bool>);

impl Walker for CountEverySlice {
    const NAME: &str = "Searching for weak slices";
    type Output = Vec<(Slice, Moments)>;

    fn walk(&self, walk: &Walk) -> Self::Output {
        let (width, mut all) = (walk.condition_count, HashMap::<Slice, Moments>::new());
        // One video's counts by pair of conditions, and the pairs that it has.
        let (mut counts, mut touched, mut owner) =
            (vec![Count::default(); width * width], Vec::new(), (None, 0, false));
        let mut close = |counts: &mut [Count], touched: &mut Vec<usize>, is_lesion: bool| {
            for pair in touched.drain(..) {
                let slice =
                    Slice { is_lesion, conditions: [pair / width, pair % width].map(|index| index as u16) };
                let moments = all.entry(slice).or_default();
                *moments = *moments + Moments::of_one_video(std::mem::take(&mut counts[pair]));
            }
        };
        walk.for_each_run(|run| {
            if owner != (run.video, run.cluster, run.is_lesion) {
                close(&mut counts, &mut touched, owner.2);
                owner = (run.video, run.cluster, run.is_lesion);
            }
            let conditions = if self.0[run.cluster] { run.conditions } else { &[] };
            for (place, &first) in conditions.iter().enumerate() {
                for &second in &conditions[place + usize::from(first != EVERY_FRAME)..] {
                    let pair = usize::from(first) * width + usize::from(second);
                    touched.extend((counts[pair].frames == 0).then_some(pair));
                    counts[pair] = counts[pair] + Count { frames: run.rows.len(), mistakes: run.mistakes };
                }
            }
        });
        close(&mut counts, &mut touched, owner.2);
        all.into_iter().collect()
    }
}

/// From the outputs of all parts.
pub fn shortlist(counted: Vec<Vec<(Slice, Moments)>>) -> Vec<Slice> {
    let all = counted.into_iter().flatten().into_grouping_map().sum();
    let gain = |slice: Slice| {
        let (own, whole) = (all[&slice], all[&Slice { conditions: [EVERY_FRAME; 2], ..slice }].count);
        let is_worse = own.count.is_markedly_worse_than(whole - own.count)
            && own.agreement(whole.rate()) >= LEAST_AGREEMENT;
        if is_worse { own.count.gain_over(whole - own.count) } else { 0.0 }
    };
    let to_beat = |slice: Slice| match slice.conditions {
        [EVERY_FRAME, _] => 0.0,
        both => {
            LEAD_OF_A_PAIR
                * both
                    .map(|one| gain(Slice { conditions: [EVERY_FRAME, one], ..slice }))
                    .into_iter()
                    .fold(0.0, f64::max)
        }
    };
    let rated = all
        .keys()
        .map(|&slice| (slice, gain(slice)))
        .filter(|&(slice, gain)| gain >= to_beat(slice) + LEAST_GAIN);
    let rated =
        rated.sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))).map(|(slice, _)| slice).collect_vec();
    let of_truth = |is_lesion: bool| {
        rated.iter().copied().filter(move |slice| slice.is_lesion == is_lesion).take(SHORTLISTED)
    };
    of_truth(true).chain(of_truth(false)).collect()
}
