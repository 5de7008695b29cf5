//! Ranges of rows.

use std::ops::Range;

use itertools::Itertools;

/// Joins each range to the one before it, if it starts inside that or at its end. The order stays.
pub fn coalesce_ranges<T: Copy + Ord>(
    ranges: impl IntoIterator<Item = Range<T>>,
) -> impl Iterator<Item = Range<T>> {
    ranges.into_iter().coalesce(|range, next| match (range.start..=range.end).contains(&next.start) {
        true => Ok(range.start..range.end.max(next.end)),
        false => Err((range, next)),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_that_touch_or_overlap_join_and_one_that_goes_back_does_not() {
        let joined = super::coalesce_ranges([4..6, 6..9, 7..8, 8..10, 11..12, 0..4]);
        assert_eq!(Vec::from_iter(joined), [4..10, 11..12, 0..4]);
    }
}
