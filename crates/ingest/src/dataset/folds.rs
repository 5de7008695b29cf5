//! Deals patients and videos into folds, so that each fold has about the same share of each class.

use itertools::Itertools;

use super::balance::Group;

/// The fold of each group, from 0. Those that hold most of some class are placed first, while there is a choice.
pub fn deal(groups: &[Group], classes: usize, folds: usize) -> Vec<usize> {
    let mut totals = vec![0.0; classes];
    groups.iter().flat_map(|group| &group.counts).for_each(|&(class, count)| totals[class] += count as f64);
    let shares = |group: &Group| {
        group.counts.iter().map(|&(class, count)| (class, count as f64 / totals[class])).collect_vec()
    };
    // The lot breaks ties, and lets another seed change the order of groups that are alike.
    let weight = |group: &Group| {
        shares(group).into_iter().map(|(_, share)| share).fold(0.0, f64::max) * (1.0 + group.lot)
    };
    let (mut of_groups, mut held, mut sizes) =
        (vec![0; groups.len()], vec![vec![0.0; classes]; folds], vec![0; folds]);
    for (index, group) in groups.iter().enumerate().sorted_by(|a, b| weight(b.1).total_cmp(&weight(a.1))) {
        let own = shares(group);
        let crowding = |fold: usize| own.iter().map(|&(class, share)| share * held[fold][class]).sum::<f64>();
        let emptiest =
            (0..folds).min_by(|&a, &b| crowding(a).total_cmp(&crowding(b)).then(sizes[a].cmp(&sizes[b])));
        let fold = emptiest.unwrap_or_default();
        own.into_iter().for_each(|(class, share)| held[fold][class] += share);
        (of_groups[index], sizes[fold]) = (fold, sizes[fold] + 1);
    }
    of_groups
}
