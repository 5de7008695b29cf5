//! Which training frames are neighbours in a video, and batches that keep them together.

use std::collections::HashSet;

use anyhow::Result;
use endolake_frames::{Frame, most_common_step};
use endolake_lake::Lake;
use rand::Rng;
use rand::seq::SliceRandom;

use crate::dataset::Dataset;

/// For each of `examples`, whether it comes straight after the one before it: in one video, with no gap,
/// and with no frame between them that is of another split or not learnt from.
pub fn follows(lake: &Lake, dataset: &Dataset, examples: &[Frame]) -> Result<Vec<bool>> {
    let learnt: HashSet<&str> = examples.iter().map(|frame| &*frame.frame_key).collect();
    let mut follows = Vec::with_capacity(examples.len());
    for unit in dataset.units(lake) {
        follows.extend(follows_in(&unit?, &learnt));
    }
    Ok(follows)
}

fn follows_in(unit: &[Frame], learnt: &HashSet<&str>) -> Vec<bool> {
    let numbers: Vec<i64> = unit.iter().filter_map(|frame| frame.frame_number).collect();
    let (step, is_learnt) = (most_common_step(&numbers), |at: usize| learnt.contains(&*unit[at].frame_key));
    let follows = |at: usize| {
        at > 0 && at < numbers.len() && is_learnt(at - 1) && numbers[at] - numbers[at - 1] <= step
    };
    (0..unit.len()).filter(|&at| is_learnt(at)).map(follows).collect()
}

/// Every row once, as shuffled clips of up to `length` neighbours. The cuts move from one epoch to the next.
pub fn shuffled(follows: &[bool], length: usize, random: &mut impl Rng) -> Vec<usize> {
    let rows = Vec::from_iter(0..follows.len());
    let mut clips = Vec::new();
    for stretch in rows.chunk_by(|_, &next| follows[next]) {
        let (first, rest) = stretch.split_at(random.random_range(0..length).min(stretch.len()));
        clips.extend([first].into_iter().chain(rest.chunks(length)));
    }
    clips.shuffle(random);
    clips.concat()
}

/// For each row of a batch, whether it comes straight after the row before it.
pub fn follows_in_batch(follows: &[bool], rows: &[usize]) -> Vec<bool> {
    (0..rows.len()).map(|at| at > 0 && follows[rows[at]] && rows[at] == rows[at - 1] + 1).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn a_gap_a_frame_of_another_split_and_a_still_each_end_a_clip() {
        let frame =
            |key: &str, frame_number| Frame { frame_key: key.to_owned(), frame_number, ..Frame::default() };
        let video = [0, 5, 10, 20, 25, 27, 30, 35].map(|number| frame(&number.to_string(), Some(number)));
        let learnt = HashSet::from(["0", "5", "10", "20", "25", "30", "35", "a", "b"]);
        assert_eq!(follows_in(&video, &learnt), [false, true, true, false, true, false, true]);
        assert_eq!(follows_in(&[frame("a", None), frame("b", None)], &learnt), [false, false]);
    }

    #[test]
    fn clips_hold_every_row_once_and_pair_only_neighbours() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for length in 2..10 {
            let follows: Vec<bool> = (0..300).map(|row| row > 0 && random.random_bool(0.95)).collect();
            let mut order = shuffled(&follows, length, &mut random);
            let paired = follows_in_batch(&follows, &order);
            let pairs: Vec<usize> = (0..order.len()).filter(|&at| paired[at]).collect();
            assert!(pairs.iter().all(|&at| follows[order[at]] && order[at - 1] + 1 == order[at]));
            assert!(pairs.len() > 120 && !order.is_sorted(), "{length}");
            order.sort();
            assert_eq!(order, Vec::from_iter(0..300));
        }
    }
}
