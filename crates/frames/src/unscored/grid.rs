//! Tells frames that were skipped from frames that lie between two regular samples.

use std::iter::StepBy;
use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::most_common_step;

/// Videos that were recorded at other rates and sampled alike have steps that differ by up to this factor.
const STEP_SPREAD: i64 = 3;

/// A video's scored frames, and the step at which the model was meant to score it.
pub struct Grid<'a> {
    numbers: &'a [i64],
    pub step: i64,
}

impl<'a> Grid<'a> {
    /// A video that is far thinner than the others has lost frames, however evenly.
    pub fn new(numbers: &'a [i64], usual_step: i64) -> Self {
        let own = most_common_step(numbers);
        let is_plausible =
            usual_step > 1 && numbers.len() > 1 && own <= usual_step.saturating_mul(STEP_SPREAD);
        Self { numbers, step: if is_plausible { own } else { usual_step } }
    }

    pub fn scored_among(&self, frames: &RangeInclusive<i64>) -> &[i64] {
        let from = &self.numbers[self.numbers.partition_point(|number| number < frames.start())..];
        &from[..from.partition_point(|number| number <= frames.end())]
    }

    /// Those of `frames` that the regular step would have reached, and that have no score.
    pub fn skipped_among(
        &self,
        frames: &RangeInclusive<i64>,
    ) -> impl Iterator<Item = StepBy<RangeInclusive<i64>>> {
        let (first, last, step) = (*frames.start(), *frames.end(), self.step);
        let first_gap = self.numbers.partition_point(|number| *number < first);
        // Gap i lies before scored frame i.
        (first_gap..=first_gap + self.scored_among(frames).len()).filter_map(move |gap| {
            let (before, after) =
                (gap.checked_sub(1).map(|index| self.numbers[index]), self.numbers.get(gap));
            let from = before.map_or(first, |before| first.max(before.saturating_add(step)));
            let to = after.map_or(last, |after| last.min(after.saturating_sub(step)));
            let from = from.saturating_add(before.or(after.copied())?.saturating_sub(from).rem_euclid(step));
            (from <= to).then(|| (from..=to).step_by(step as usize))
        })
    }

    pub fn count_skipped(&self, ranges: &[RangeInclusive<i64>]) -> usize {
        let skipped = ranges.iter().flat_map(|frames| self.skipped_among(frames));
        skipped.fold(0, |count, frames| count.saturating_add(frames.size_hint().0))
    }
}

/// The same frames as ranges that are in order and do not overlap.
pub fn merged(ranges: impl IntoIterator<Item = RangeInclusive<i64>>) -> Vec<RangeInclusive<i64>> {
    let in_order = ranges.into_iter().sorted_unstable_by_key(|range| *range.start());
    let joined = in_order.coalesce(|range, next| match *next.start() <= range.end().saturating_add(1) {
        true => Ok(*range.start()..=*range.end().max(next.end())),
        false => Err((range, next)),
    });
    joined.collect()
}

pub fn length(frames: &RangeInclusive<i64>) -> usize {
    frames.size_hint().0
}

#[cfg(test)]
mod tests {
    use super::*;

    fn skipped(numbers: &[i64], usual_step: i64, frames: RangeInclusive<i64>) -> Vec<i64> {
        Grid::new(numbers, usual_step).skipped_among(&frames).flatten().collect()
    }

    #[test]
    fn frames_between_regular_samples_are_not_skipped_and_those_in_a_gap_are() {
        assert!(skipped(&[0, 5, 10, 16, 21], 5, 0..=25).is_empty());
        assert_eq!(skipped(&[10, 15, 20, 35, 40], 5, 0..=50), [0, 5, 25, 30, 45, 50]);
        assert_eq!(skipped(&[0, 1, 2, 5], 1, 1..=6), [3, 4, 6]);
        // The other videos have every frame.
        assert_eq!(skipped(&[0, 2, 4], 1, 0..=4), [1, 3]);
    }
}
