//! Sorts many scores in little more memory than they take.

use rayon::prelude::*;

/// Sign, exponent and the first six bits of the fraction.
const MOST_BUCKET_BITS: u32 = 18;

/// A frame's score, and a number that says what else is needed of it. Packed, since there is one a frame.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Tagged {
    pub score: f64,
    pub tag: u32,
}

/// Falls as the score rises.
fn key(score: f64) -> u64 {
    let bits = score.to_bits();
    bits ^ ((!bits as i64 >> 63) as u64 >> 1)
}

/// The highest score first. `frames` is walked twice: to size buckets by the scores' first bits, and to fill them.
/// Each bucket is then small enough to sort in the cache.
pub fn descending(most_frames: usize, frames: impl Iterator<Item = Tagged> + Clone) -> Vec<Tagged> {
    let bits = most_frames.max(2).ilog2().min(MOST_BUCKET_BITS);
    let bucket = |frame: &Tagged| (key(frame.score) >> (64 - bits)) as usize;
    let mut sizes = vec![0; 1 << bits];
    frames.clone().for_each(|frame| sizes[bucket(&frame)] += 1);

    let mut next_places = exclusive_prefix_sum(&sizes);
    let mut sorted = vec![Tagged::default(); sizes.iter().sum()];
    frames.for_each(|frame| {
        let place = &mut next_places[bucket(&frame)];
        sorted[*place] = frame;
        *place += 1;
    });
    let mut rest = &mut sorted[..];
    sizes.retain(|&size| size > 0);
    let buckets: Vec<_> = sizes.into_iter().filter_map(|size| rest.split_off_mut(..size)).collect();
    buckets
        .into_par_iter()
        .with_max_len(16)
        .for_each(|bucket| bucket.sort_unstable_by_key(|frame| key(frame.score)));
    sorted
}

fn exclusive_prefix_sum(sizes: &[usize]) -> Vec<usize> {
    let mut sums = vec![0; sizes.len()];
    for index in 1..sizes.len() {
        sums[index] = sums[index - 1] + sizes[index - 1];
    }
    sums
}

/// Frames with one score at a time.
pub fn ties(sorted: &[Tagged]) -> impl Iterator<Item = &[Tagged]> {
    sorted.chunk_by(|a, b| a.score == b.score)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_sort() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let odd = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, 5e-324];
        for count in [0, 1, 7, 5000] {
            let draw = |at: usize| {
                odd.get(at % 40).copied().unwrap_or_else(|| random.random_range(-3f64..3.0).powi(9))
            };
            let mut scores: Vec<f64> = (0..count).map(draw).collect();
            let sorted = descending(count, scores.iter().zip(0..).map(|(&score, tag)| Tagged { score, tag }));
            let found: Vec<u64> = sorted.iter().map(|frame| scores[frame.tag as usize].to_bits()).collect();
            scores.sort_by(|a, b| b.total_cmp(a));
            assert_eq!(found, scores.iter().map(|score| score.to_bits()).collect::<Vec<_>>());
        }
    }
}
