//! Which rows of a table go with which frames. An interval is one entry, however many frames it holds.

use std::collections::BTreeMap;
use std::ops::Range;

/// Rows, each with some neighbouring targets, in the order in which they were matched.
#[derive(Default)]
pub struct Pairs(Vec<(u32, Range<u32>)>);

impl Pairs {
    pub fn push(&mut self, row: usize, targets: Range<usize>) {
        if !targets.is_empty() {
            self.0.push((row as u32, targets.start as u32..targets.end as u32));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.0.iter().map(|(row, targets)| (*row as usize, targets.start as usize..targets.end as usize))
    }

    pub fn sort_by_row(&mut self, compare: impl Fn(usize, usize) -> std::cmp::Ordering) {
        self.0.sort_by(|a, b| compare(a.0 as usize, b.0 as usize));
    }

    /// Visits the pairs in order, but may leave out a target that an earlier row with the same key had. So overlapping
    /// intervals cost their frames once for each key, and not once for each interval. A row with no key is left out.
    pub fn once_for_each_key(
        &self,
        key: impl Fn(usize) -> Option<u32>,
        mut visit: impl FnMut(usize, Range<usize>),
    ) {
        // By key and first target, the end of each stretch that has been visited.
        let mut visited = BTreeMap::<(u32, usize), usize>::new();
        for (row, targets) in self.iter() {
            let Some(key) = key(row) else { continue };
            if targets.len() == 1 {
                visit(row, targets);
                continue;
            }
            let before = visited.range((key, 0)..=(key, targets.start)).next_back();
            let start = before
                .filter(|(_, end)| **end >= targets.start)
                .map_or(targets.start, |((_, start), _)| *start);
            let mut next = targets.start;
            for ((_, start), end) in visited.extract_if((key, start)..=(key, targets.end), |_, _| true) {
                visit(row, next..start.max(next));
                next = next.max(end);
            }
            visit(row, next.min(targets.end)..targets.end);
            visited.insert((key, start), next.max(targets.end));
        }
    }
}

impl FromIterator<(usize, usize)> for Pairs {
    fn from_iter<T: IntoIterator<Item = (usize, usize)>>(pairs: T) -> Self {
        Self(pairs.into_iter().map(|(row, target)| (row as u32, target as u32..target as u32 + 1)).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn each_target_is_visited_by_the_first_interval_of_each_key() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        for _ in 0..200 {
            let mut pairs = Pairs::default();
            for row in 0..random.random_range(1..30) {
                let start = random.random_range(0..60);
                pairs.push(row, start..start + random.random_range(2..12));
            }
            let (mut visited, mut seen) = (Vec::new(), HashSet::new());
            pairs.once_for_each_key(
                |row| Some(row as u32 % 3),
                |row, targets| visited.extend(targets.map(|target| (row, target))),
            );
            let all = pairs.iter().flat_map(|(row, targets)| targets.map(move |target| (row, target)));
            assert_eq!(visited, Vec::from_iter(all.filter(|(row, target)| seen.insert((row % 3, *target)))));
        }
    }
}
