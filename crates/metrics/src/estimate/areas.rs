//! AUROC and AUPRC, exact and in each bootstrap draw, from one walk down a ranking.

use super::bootstrap::Draws;
use crate::measure::ratio;
use crate::ranking::{Tagged, ties};

/// A bin that mixes positives and negatives holds at most this share of either.
const BIN_SHARE: f64 = 1.0 / 128.0;
/// And at most this share of the negatives above it and of the positives below it,
/// since the ends of the ranking decide most of what a good model loses.
const TAIL_BIN_SHARE: f64 = 1.0 / 16.0;
/// By tag: whether its frames are positives, and their cluster. `None` leaves them out.
pub type Members = [Option<(bool, u32)>];

/// A walk down a ranking, with the areas under its curves so far.
#[derive(Clone, Copy, Default)]
pub struct Areas {
    positives: f64,
    negatives: f64,
    ordered_pairs: f64,
    precisions: f64,
}

impl Areas {
    /// Passes the frames of a bin, with these weights in all. They have one score, or else are taken to be evenly mixed.
    fn pass(&mut self, positives: f64, negatives: f64, bin: &Bin) {
        self.ordered_pairs += negatives * (self.positives + positives / 2.0);
        if positives > 0.0 {
            let (right, wrong) = match bin.scores {
                1 => (positives, negatives),
                _ => ((positives + positives / bin.positives) / 2.0, negatives / 2.0),
            };
            let right = self.positives + right;
            self.precisions += positives * right / (right + self.negatives + wrong);
        }
        self.positives += positives;
        self.negatives += negatives;
    }

    pub fn auroc(&self) -> Option<f64> {
        ratio(self.ordered_pairs, self.positives * self.negatives)
    }

    pub fn auprc(&self) -> Option<f64> {
        ratio(self.precisions, self.positives).filter(|_| self.negatives > 0.0)
    }
}

/// Frames that are neighbours in a ranking.
#[derive(Clone, Copy, Default)]
struct Bin {
    positives: f64,
    negatives: f64,
    scores: usize,
}

/// Passes the frames of one group, the highest score first.
pub struct Walk<'a> {
    exact: Areas,
    /// The negatives and the positives that it will meet.
    totals: [f64; 2],
    /// Over the negatives and over the positives, the squared counts of the other kind that rank above each.
    squared_places: [f64; 2],
    histograms: Option<Histograms<'a>>,
}

/// Draws come from a histogram for each cluster, since walking the frames again for each would take far too long.
struct Histograms<'a> {
    draws: &'a Draws,
    bins: Vec<Bin>,
    /// Those that the group has, and the place of each among them.
    clusters: Vec<usize>,
    places: Vec<u16>,
    /// For each bin, the negatives and then the positives of each of `clusters`.
    counts: Vec<u32>,
}

/// The areas under a group's curves.
#[derive(Default)]
pub struct GroupAreas {
    pub exact: Areas,
    /// Of the AUROC, were the frames independent.
    pub delong_variance: f64,
    /// Those of the bins with no resampling. What they differ by from the exact ones is the bias of binning.
    binned: Areas,
    by_sample: Vec<Areas>,
}

impl<'a> Walk<'a> {
    /// `clusters` has every cluster of the group, each once.
    pub fn new(totals: [f64; 2], clusters: Vec<usize>, draws: Option<&'a Draws>) -> Self {
        let histograms = draws.map(|draws| {
            let mut places = vec![0; draws.clusters];
            (0..).zip(&clusters).for_each(|(place, &cluster)| places[cluster] = place);
            Histograms { draws, bins: Vec::new(), clusters, places, counts: Vec::new() }
        });
        Self { exact: Areas::default(), totals, squared_places: [0.0; 2], histograms }
    }

    /// Frames that tie come in one call.
    pub fn pass(&mut self, sorted: &[Tagged], members: &Members) {
        // Most of a ranking holds only negatives. Once their bin has no positive, their order changes nothing.
        let is_positive = |frame: &Tagged| matches!(members[frame.tag as usize], Some((true, _)));
        let is_open =
            |histograms: &Histograms| histograms.bins.last().is_some_and(|bin| bin.positives == 0.0);
        if self.histograms.as_ref().is_none_or(is_open) && !sorted.iter().any(is_positive) {
            return self.pass_together(sorted, members);
        }
        ties(sorted).for_each(|tied| self.pass_together(tied, members));
    }

    #[inline(always)]
    fn pass_together(&mut self, tied: &[Tagged], members: &Members) {
        let frames = tied.iter().filter_map(|frame| Some((members[frame.tag as usize]?, frame.count)));
        let (mut negatives, mut positives) = (0, 0);
        for ((is_positive, _), count) in frames.clone() {
            positives += u64::from(count) * u64::from(is_positive);
            negatives += u64::from(count) * u64::from(!is_positive);
        }
        if negatives + positives == 0 {
            return;
        }
        let (negatives, positives) = (negatives as f64, positives as f64);
        if let Some(histograms) = &mut self.histograms {
            let start = histograms.add_to_bin(negatives, positives, &self.exact, self.totals);
            for ((is_positive, cluster), count) in frames {
                let side = usize::from(is_positive) * histograms.clusters.len();
                histograms.counts[start + side + usize::from(histograms.places[cluster as usize])] += count;
            }
        }
        self.squared_places[0] += negatives * (self.exact.positives + positives / 2.0).powi(2);
        self.squared_places[1] += positives * (self.exact.negatives + negatives / 2.0).powi(2);
        self.exact.pass(positives, negatives, &Bin { positives, negatives, scores: 1 });
    }

    pub fn finish(self) -> GroupAreas {
        let (Areas { negatives, positives, .. }, auroc) =
            (self.exact, self.exact.auroc().unwrap_or_default());
        let variance = |squares: f64, own: f64, others: f64, mean: f64| {
            (squares / own / others.powi(2) - mean * mean) / (own - 1.0)
        };
        let delong_variance = variance(self.squared_places[0], negatives, positives, auroc)
            + variance(self.squared_places[1], positives, negatives, 1.0 - auroc);
        let mut areas = GroupAreas { exact: self.exact, delong_variance, ..GroupAreas::default() };
        let Some(Histograms { draws, bins, clusters, counts, .. }) =
            self.histograms.filter(|all| !all.bins.is_empty())
        else {
            return areas;
        };
        bins.iter().for_each(|bin| areas.binned.pass(bin.positives, bin.negatives, bin));
        let mut of_all_clusters = vec![0.0; 2 * bins.len() * draws.clusters];
        for (wide, own) in of_all_clusters.chunks_mut(draws.clusters).zip(counts.chunks(clusters.len())) {
            clusters.iter().zip(own).for_each(|(&cluster, &count)| wide[cluster] = count as f32);
        }
        let walk = |counts: &[f32]| {
            let mut areas = Areas::default();
            for (bin, counts) in bins.iter().zip(counts.as_chunks::<2>().0) {
                areas.pass(counts[1].into(), counts[0].into(), bin);
            }
            areas
        };
        GroupAreas { by_sample: draws.resample_histograms(&of_all_clusters, walk), ..areas }
    }
}

/// For a short ranking that is sorted. Each tag is twice a cluster, plus 1 for a positive.
pub fn areas_of(ranked: &[Tagged], draws: Option<&Draws>) -> GroupAreas {
    let totals = [0, 1].map(|side| ranked.iter().filter(|item| item.tag % 2 == side).count() as f64);
    let clusters = ranked.iter().map(|item| item.tag / 2 + 1).max().unwrap_or(0);
    let members: Vec<_> = (0..2 * clusters).map(|tag| Some((tag % 2 == 1, tag / 2))).collect();
    let mut walk = Walk::new(totals, (0..clusters as usize).collect(), draws);
    walk.pass(ranked, &members);
    walk.finish()
}

impl Histograms<'_> {
    /// Adds frames with one score to the last bin, or to a new one. Returns where that bin's counts start.
    fn add_to_bin(
        &mut self,
        negatives: f64,
        positives: f64,
        passed: &Areas,
        [all_negatives, all_positives]: [f64; 2],
    ) -> usize {
        let positives_below = all_positives - passed.positives - positives;
        let fits = |bin: &Bin| {
            let (positives, negatives) = (bin.positives + positives, bin.negatives + negatives);
            // Negatives alone lose nothing by sharing a bin.
            positives == 0.0
                || (positives <= all_positives * BIN_SHARE
                    && negatives <= all_negatives * BIN_SHARE
                    && negatives <= passed.negatives * TAIL_BIN_SHARE
                    && (negatives == 0.0 || positives <= positives_below * TAIL_BIN_SHARE))
        };
        if !self.bins.last().is_some_and(fits) {
            self.bins.push(Bin::default());
            self.counts.resize(self.bins.len() * 2 * self.clusters.len(), 0);
        }
        let last = self.bins.len() - 1;
        self.bins[last].positives += positives;
        self.bins[last].negatives += negatives;
        self.bins[last].scores += 1;
        last * 2 * self.clusters.len()
    }
}

impl GroupAreas {
    /// In a sample, or else on the frames as they are.
    pub fn area(&self, area: fn(&Areas) -> Option<f64>, sample: Option<usize>) -> Option<f64> {
        let (exact, Some(sample)) = (area(&self.exact)?, sample) else { return area(&self.exact) };
        Some((area(self.by_sample.get(sample)?)? + (exact - area(&self.binned)?)).clamp(0.0, 1.0))
    }

    /// The precision at each positive, summed.
    pub fn precisions(&self, sample: Option<usize>) -> f64 {
        let drawn = sample.and_then(|sample| self.by_sample.get(sample));
        drawn.map_or(self.exact.precisions, |drawn| {
            drawn.precisions + self.exact.precisions - self.binned.precisions
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::ranking::descending;

    const VIDEOS: usize = 12;

    /// Videos of very unequal size and difficulty. Cell 2v holds video v's normal frames, and 2v + 1 its lesions.
    fn videos(lesion_share: f64, separation: f64, rounding: f64) -> Vec<Tagged> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let mut frames = Vec::new();
        for video in 0..VIDEOS {
            let separation = separation * random.random_range(0.3..1.5);
            for _ in 0..100 + 30 * video * video {
                let is_lesion = random.random_bool(lesion_share);
                let score = random.sample::<f64, _>(StandardNormal) + separation * f64::from(is_lesion);
                frames.push(Tagged::one((score / rounding).round(), 2 * video as u32 + u32::from(is_lesion)));
            }
        }
        descending(&[&frames])
    }

    /// From the definitions, with each frame weighted as its video is.
    fn exact_areas(ranking: &[Tagged], weights: &[f64]) -> [f64; 2] {
        let (mut tp, mut fp, mut roc, mut precisions) = (0.0, 0.0, 0.0, 0.0);
        for tied in ties(ranking) {
            let before = (tp, fp);
            for &Tagged { tag: cell, .. } in tied {
                *if cell % 2 == 1 { &mut tp } else { &mut fp } += weights[cell as usize / 2];
            }
            roc += (fp - before.1) * (tp + before.0) / 2.0;
            precisions += (tp - before.0) * tp / f64::max(tp + fp, 1e-300);
        }
        [roc / (tp * fp), precisions / tp]
    }

    #[test]
    fn every_draw_from_histograms_is_within_a_thousandth_of_the_exact_one() {
        for (lesion_share, separation, rounding) in
            [(0.3, 1.0, 1e-9), (0.3, 4.0, 1e-9), (0.02, 3.0, 1e-9), (0.9, 2.0, 0.01)]
        {
            let ranking = videos(lesion_share, separation, rounding);
            let draws = Draws::new(VIDEOS, 30, 0).unwrap();
            let areas = areas_of(&ranking, Some(&draws));
            for draw in 0..draws.count + VIDEOS {
                let weights: Vec<_> = (0..VIDEOS).map(|video| draws.weight(draw, video)).collect();
                for (area, exact) in
                    [Areas::auroc, Areas::auprc].into_iter().zip(exact_areas(&ranking, &weights))
                {
                    let drawn = areas.area(area, Some(draw)).unwrap();
                    assert!(
                        (drawn - exact).abs() < 1e-3,
                        "{drawn} against {exact} at a share of {lesion_share}"
                    );
                }
            }
        }
    }
}
