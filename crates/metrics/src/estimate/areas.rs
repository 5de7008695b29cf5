//! AUROC and AUPRC, exact and in each bootstrap draw, for any number of groups from one sort.

use rayon::prelude::*;

use super::bootstrap::Draws;
use super::groups::Group;
use crate::judged::Cells;
use crate::measure::{Ranking, Tagged, ratio, ties};

/// A bin that mixes positives and negatives holds at most this share of either.
const BIN_SHARE: f64 = 1.0 / 128.0;
/// And at most this share of the negatives above it and of the positives below it,
/// since the ends of the ranking decide most of what a good model loses.
const TAIL_BIN_SHARE: f64 = 1.0 / 16.0;
/// By cell: positive, negative, or left out.
pub type Truths = [Option<bool>];

/// A walk down a ranking, with the areas under its curves so far.
#[derive(Clone, Copy, Default)]
pub struct Areas {
    positives: f64,
    negatives: f64,
    ordered_pairs: f64,
    precisions: f64,
}

impl Areas {
    /// Passes some frames, which have one score or else are taken to be evenly mixed.
    fn pass(&mut self, positives: f64, negatives: f64, are_tied: bool) {
        self.ordered_pairs += negatives * (self.positives + positives / 2.0);
        if positives > 0.0 {
            let (right, wrong) =
                if are_tied { (positives, negatives) } else { ((positives + 1.0) / 2.0, negatives / 2.0) };
            let right = self.positives + right;
            self.precisions += positives * right / (right + self.negatives + wrong);
        }
        self.positives += positives;
        self.negatives += negatives;
    }

    /// Exact, for a ranking whose odd tags are the positives.
    pub fn of_all(ranking: &Ranking) -> Self {
        let mut areas = Self::default();
        for tied in ties(&ranking.0) {
            let positives = tied.iter().filter(|item| item.tag % 2 == 1).count();
            areas.pass(positives as f64, (tied.len() - positives) as f64, true);
        }
        areas
    }

    /// The precision at each positive, summed.
    pub fn precisions(&self) -> f64 {
        self.precisions
    }

    pub fn auroc(&self) -> Option<f64> {
        ratio(self.ordered_pairs, self.positives * self.negatives)
    }

    pub fn auprc(&self) -> Option<f64> {
        ratio(self.precisions, self.positives).filter(|_| self.negatives > 0.0)
    }
}

/// A metric in each draw.
pub type Drawn = Vec<Option<f64>>;

/// Frames that are neighbours in a ranking.
#[derive(Clone, Copy, Default)]
struct Bin {
    positives: f64,
    negatives: f64,
    scores: usize,
}

/// Exact, for each group.
pub fn exact(ranking: &Ranking, groups: &[Group], truths: &Truths) -> Vec<Areas> {
    let groups_of_cell = groups_of_cells(groups.iter().enumerate(), truths.len());
    // Each group's walk, and the frames that it has met at its latest score.
    let mut walks = vec![(Areas::default(), f64::NAN, [0.0; 2]); groups.len()];
    for &Tagged { score, tag: cell } in &ranking.0 {
        let Some(is_positive) = truths[cell as usize] else { continue };
        for &group in &groups_of_cell[cell as usize] {
            let (areas, latest, tied) = &mut walks[group];
            if score != *latest {
                areas.pass(tied[1], tied[0], true);
                (*latest, *tied) = (score, [0.0; 2]);
            }
            tied[usize::from(is_positive)] += 1.0;
        }
    }
    let finish = |(mut areas, _, tied): (Areas, f64, [f64; 2])| {
        areas.pass(tied[1], tied[0], true);
        areas
    };
    walks.into_iter().map(finish).collect()
}

/// Whether a group is so small that walking past all the other frames would take most of its time.
pub fn is_small_part(ranking: &Ranking, group: &Areas) -> bool {
    (group.positives + group.negatives) * 16.0 < ranking.0.len() as f64
}

/// A ranking of its own for each group that is `wanted`, from one pass.
pub fn split(ranking: &Ranking, groups: &[Group], wanted: &[bool], cells: &Cells) -> Vec<Option<Ranking>> {
    let mut parts: Vec<_> = wanted.iter().map(|wanted| wanted.then(|| Ranking(Vec::new()))).collect();
    if wanted.contains(&true) {
        let groups = groups.iter().enumerate().filter(|(index, _)| wanted[*index]);
        let groups_of_cell = groups_of_cells(groups, cells.cells.len());
        for &frame in &ranking.0 {
            for &group in &groups_of_cell[frame.tag as usize] {
                parts[group].iter_mut().for_each(|part| part.0.push(frame));
            }
        }
    }
    parts
}

/// A group's AUROC and AUPRC in each draw, from a histogram for each cluster.
pub fn in_draws(
    ranking: &Ranking,
    group: &Group,
    truths: &Truths,
    exact: &Areas,
    cells: &Cells,
    draws: &Draws,
) -> [Drawn; 2] {
    if exact.auroc().is_none() {
        return [vec![None; draws.count], vec![None; draws.count]];
    }
    let mut members = vec![None; truths.len()];
    for &cell in &group.cells {
        members[cell] = truths[cell].map(|is_positive| (is_positive, cells.cells[cell].cluster));
    }
    let (drawn, binned) = resample(ranking, &members, exact, draws);
    [Areas::auroc, Areas::auprc].map(|area| {
        // Correct the binning bias: add exact − binned, both of the whole group.
        let corrected = |draw: &Areas| Some((area(draw)? + (area(exact)? - area(&binned)?)).clamp(0.0, 1.0));
        drawn.iter().map(corrected).collect()
    })
}

/// The areas in each draw, and those of the same bins with no resampling.
/// `members` tells by tag whether an item is positive, and its cluster.
pub fn resample(
    ranking: &Ranking,
    members: &[Option<(bool, usize)>],
    exact: &Areas,
    draws: &Draws,
) -> (Vec<Areas>, Areas) {
    let (bins, histograms) = histograms(ranking, members, exact, draws.clusters);

    let mut binned = Areas::default();
    bins.iter().for_each(|bin| binned.pass(bin.positives, bin.negatives, bin.scores == 1));
    let walk = |counts: &Vec<f32>| {
        let mut areas = Areas::default();
        for (bin, counts) in bins.iter().zip(counts.as_chunks::<2>().0) {
            areas.pass(counts[1].into(), counts[0].into(), bin.scores == 1);
        }
        areas
    };
    (draws.resample_histograms(&histograms).par_iter().map(walk).collect(), binned)
}

/// The bins, and for each of them the negatives and then the positives of every cluster.
fn histograms(
    ranking: &Ranking,
    members: &[Option<(bool, usize)>],
    all: &Areas,
    clusters: usize,
) -> (Vec<Bin>, Vec<u32>) {
    let (mut bins, mut histograms) = (Vec::<Bin>::new(), Vec::new());
    let (mut negatives_above, mut positives_below) = (0.0, all.positives);
    for tied in ties(&ranking.0) {
        let frames = tied.iter().filter_map(|frame| members[frame.tag as usize]);
        let mut counts = [0.0; 2];
        frames.clone().for_each(|(is_positive, _)| counts[usize::from(is_positive)] += 1.0);
        let [negatives, positives] = counts;
        if negatives + positives == 0.0 {
            continue;
        }
        positives_below -= positives;
        let fits = |bin: &Bin| {
            let (positives, negatives) = (bin.positives + positives, bin.negatives + negatives);
            // Negatives alone lose nothing by sharing a bin.
            positives == 0.0
                || (positives <= all.positives * BIN_SHARE
                    && negatives <= all.negatives * BIN_SHARE
                    && negatives <= negatives_above * TAIL_BIN_SHARE
                    && (negatives == 0.0 || positives <= positives_below * TAIL_BIN_SHARE))
        };
        if !bins.last().is_some_and(fits) {
            bins.push(Bin::default());
            histograms.resize(bins.len() * 2 * clusters, 0);
        }
        negatives_above += negatives;
        let index = bins.len() - 1;
        bins[index].positives += positives;
        bins[index].negatives += negatives;
        bins[index].scores += 1;
        for (is_positive, cluster) in frames {
            histograms[(2 * index + usize::from(is_positive)) * clusters + cluster] += 1;
        }
    }
    (bins, histograms)
}

pub fn groups_of_cells<'a>(
    groups: impl Iterator<Item = (usize, &'a Group)>,
    cells: usize,
) -> Vec<Vec<usize>> {
    let mut groups_of_cell = vec![Vec::new(); cells];
    for (index, group) in groups {
        group.cells.iter().for_each(|&cell| groups_of_cell[cell].push(index));
    }
    groups_of_cell
}

/// The areas under a group's curves: exact, and in each draw if it has draws.
pub(super) struct GroupAreas {
    pub exact: Areas,
    pub aurocs: Drawn,
    pub auprcs: Drawn,
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::judged::{Cell, CellRun};

    const VIDEOS: usize = 12;

    /// Videos of very unequal size and difficulty. Cell 2v holds video v's normal frames, and 2v + 1 its lesions.
    fn videos(lesion_share: f64, separation: f64, rounding: f64) -> (Cells, Vec<f64>) {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let (mut runs, mut truths, mut scores) = (Vec::new(), Vec::new(), Vec::new());
        for video in 0..VIDEOS {
            let separation = separation * random.random_range(0.3..1.5);
            for _ in 0..100 + 30 * video * video {
                let is_lesion = random.random_bool(lesion_share);
                let score = random.sample::<f64, _>(StandardNormal) + separation * f64::from(is_lesion);
                scores.push((score / rounding).round());
                let start = runs.len() as u32;
                runs.push(CellRun { start, end: start + 1, cell: 2 * video as u32 + u32::from(is_lesion) });
                truths.push(Some(is_lesion));
            }
        }
        let cell = |index: usize| Cell {
            cluster: index / 2,
            video: None,
            label: 0,
            is_lesion: index % 2 == 1,
            row: 0,
        };
        (
            Cells {
                cluster_of_video: Vec::new(),
                cells: (0..2 * VIDEOS).map(cell).collect(),
                runs,
                truths,
                clusters: VIDEOS,
            },
            scores,
        )
    }

    /// From the definitions, with each frame repeated as often as its video was drawn.
    fn exact_areas(ranking: &Ranking, weights: &[f64]) -> [f64; 2] {
        let (mut tp, mut fp, mut roc, mut precisions) = (0.0, 0.0, 0.0, 0.0);
        for tied in ties(&ranking.0) {
            let before = (tp, fp);
            for &Tagged { tag: cell, .. } in tied {
                *if cell % 2 == 1 { &mut tp } else { &mut fp } += weights[cell as usize / 2];
            }
            roc += (fp - before.1) * (tp + before.0) / 2.0;
            precisions += (tp - before.0) * tp / f64::max(tp + fp, 1.0);
        }
        [roc / (tp * fp), precisions / tp]
    }

    #[test]
    fn every_draw_from_histograms_is_within_a_thousandth_of_the_exact_one() {
        for (lesion_share, separation, rounding) in
            [(0.3, 1.0, 1e-9), (0.3, 4.0, 1e-9), (0.02, 3.0, 1e-9), (0.9, 2.0, 0.01)]
        {
            let (cells, scores) = videos(lesion_share, separation, rounding);
            let truths: Vec<_> = cells.cells.iter().map(|cell| Some(cell.is_lesion)).collect();
            let groups = [Group { cells: (0..2 * VIDEOS).collect(), ..Group::default() }];
            let ranking = Ranking::new(&cells, |row| scores[row]);
            let draws = Draws::new(VIDEOS, 30, 0).unwrap();
            let all = exact(&ranking, &groups, &truths)[0];
            let drawn = in_draws(&ranking, &groups[0], &truths, &all, &cells, &draws);
            for draw in 0..draws.count {
                for (drawn, exact) in drawn.iter().zip(exact_areas(&ranking, draws.weights(draw))) {
                    let drawn = drawn[draw].unwrap();
                    assert!(
                        (drawn - exact).abs() < 1e-3,
                        "{drawn} against {exact} at a share of {lesion_share}"
                    );
                }
            }
        }
    }
}
