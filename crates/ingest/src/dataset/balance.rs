//! Shares whole videos or patients among three splits, so that each class is divided as asked.
//!
//! Each group has a home, drawn from its name alone, and leaves it only where that buys enough balance.
//! So a new release keeps most videos where they were.

/// What leaving home must gain, in squared shares of a class.
const MOVE_COST: f64 = 0.1;
/// For a class that is absent from train, validation or test.
const ABSENCE_COSTS: [f64; 3] = [1000.0, 0.5, 1.0];
/// How much the sizes of the splits count, beside one class.
const SIZE_WEIGHT: f64 = 8.0;
/// With more groups than this, single moves are fine enough.
const MOST_GROUPS_TO_SWAP: usize = 120;

pub struct Group {
    /// In [0, 1).
    pub lot: f64,
    /// A class and its count of frames.
    pub counts: Vec<(usize, usize)>,
}

/// The split of each group, as an index into `shares`.
pub fn balance(groups: &[Group], classes: usize, shares: [f64; 3]) -> Vec<usize> {
    let home = |group: &Group| match group.lot {
        lot if lot < shares[2] => 2,
        lot if lot < shares[2] + shares[1] => 1,
        _ => shares.iter().position(|share| *share > 0.0).unwrap_or(0),
    };
    let homes: Vec<usize> = groups.iter().map(home).collect();
    let mut state = State { groups, shares, splits: homes.clone(), homes, counts: vec![[0; 3]; classes + 1] };
    for group in 0..groups.len() {
        for (class, count) in state.classes_of(group) {
            state.counts[class][state.splits[group]] += count;
        }
    }

    let open = || (0..3).filter(|split| shares[*split] > 0.0);
    let all = || 0..groups.len();
    let swappable = if groups.len() <= MOST_GROUPS_TO_SWAP { groups.len() } else { 0 };
    loop {
        let mut best = state.best(all().flat_map(|group| open().map(move |split| vec![(group, split)])));
        if best.is_none() {
            let splits = state.splits.clone();
            let pairs = (0..swappable)
                .flat_map(|a| (0..a).map(move |b| (a, b)))
                .filter(|(a, b)| splits[*a] != splits[*b]);
            best = state.best(pairs.map(|(a, b)| vec![(a, splits[b]), (b, splits[a])]));
        }
        let Some(moves) = best else { return state.splits };
        moves.into_iter().for_each(|(group, split)| _ = state.relocate(group, split));
    }
}

struct State<'a> {
    groups: &'a [Group],
    shares: [f64; 3],
    homes: Vec<usize>,
    splits: Vec<usize>,
    /// Frames by class and split. The last class is all of them.
    counts: Vec<[usize; 3]>,
}

impl<'a> State<'a> {
    fn classes_of(&self, group: usize) -> impl Iterator<Item = (usize, usize)> + use<'a> {
        let counts = &self.groups[group].counts;
        counts.iter().copied().chain([(self.counts.len() - 1, counts.iter().map(|(_, count)| count).sum())])
    }

    fn cost(&self, class: usize) -> f64 {
        let total: usize = self.counts[class].iter().sum();
        let cost = |split: usize| {
            let (count, share) = (self.counts[class][split], self.shares[split]);
            let absence = if count == 0 && share > 0.0 { ABSENCE_COSTS[split] } else { 0.0 };
            absence + (count as f64 / total as f64 - share).powi(2)
        };
        (cost(0) + cost(1) + cost(2)) * if class + 1 == self.counts.len() { SIZE_WEIGHT } else { 1.0 }
    }

    /// Returns the change in cost.
    fn relocate(&mut self, group: usize, to: usize) -> f64 {
        let from = std::mem::replace(&mut self.splits[group], to);
        // Among many groups each one counts for less, and so does moving it.
        let move_cost = MOVE_COST * (40.0 / self.groups.len() as f64).min(1.0);
        let away = |split| if split == self.homes[group] { 0.0 } else { move_cost };
        let mut change = away(to) - away(from);
        for (class, count) in self.classes_of(group) {
            change -= self.cost(class);
            self.counts[class][from] -= count;
            self.counts[class][to] += count;
            change += self.cost(class);
        }
        change
    }

    /// The candidate that lowers the cost most, if any does.
    fn best(&mut self, candidates: impl Iterator<Item = Vec<(usize, usize)>>) -> Option<Vec<(usize, usize)>> {
        let mut best = (-1e-9, None);
        for moves in candidates {
            let back: Vec<(usize, usize)> =
                moves.iter().map(|(group, _)| (*group, self.splits[*group])).collect();
            let change: f64 = moves.iter().map(|(group, split)| self.relocate(*group, *split)).sum();
            back.into_iter().for_each(|(group, split)| _ = self.relocate(group, split));
            if change < best.0 {
                best = (change, Some(moves));
            }
        }
        best.1
    }
}
