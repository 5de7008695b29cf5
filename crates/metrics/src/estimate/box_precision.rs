//! COCO's average precision of each group: exactly, and in each bootstrap draw.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::bootstrap::Draws;
use crate::boxes::AP_OVERLAPS;
use crate::measure::{RankedBox, mean};
use crate::state::{GroupState, ProblemState};

const LEVELS: usize = AP_OVERLAPS.len();
/// Precision is read at recalls of 0, 0.01 and so on up to 1.
const RECALL_STEPS: usize = 100;
/// The draws see the ranking in bins. One holds at most this share of the right detections, and of all those above it.
const BIN_SHARE_OF_RIGHT: f64 = 1.0 / 64.0;
const BIN_SHARE_OF_ABOVE: f64 = 1.0 / 4.0;

/// For each of [`AP_OVERLAPS`].
type ByLevel = [f64; LEVELS];

/// Where each cell's boxes lie in a problem's ranking.
pub struct BoxesByCell<'a> {
    state: &'a ProblemState,
    ranks: Vec<Vec<u32>>,
    truths: Vec<Vec<(u16, u32)>>,
}

/// Those of the classes that have a true box.
#[derive(Default)]
pub struct BoxPrecisions(Vec<ClassPrecision>);

struct ClassPrecision {
    exact: ByLevel,
    /// `None` in a sample that has no true box of the class.
    by_sample: Vec<Option<ByLevel>>,
}

impl<'a> BoxesByCell<'a> {
    /// `None` where there is no true box.
    pub fn new(state: &'a ProblemState) -> Option<Self> {
        state.boxes.truths.first()?;
        let mut by_cell = Self {
            state,
            ranks: vec![Vec::new(); state.cells.len()],
            truths: vec![Vec::new(); state.cells.len()],
        };
        state
            .boxes
            .detections
            .iter()
            .zip(0..)
            .for_each(|(own, rank)| by_cell.ranks[own.cell as usize].push(rank));
        state.boxes.truths.iter().for_each(|&(cell, class, count)| by_cell.truths[cell].push((class, count)));
        Some(by_cell)
    }

    pub fn precisions(&self, group: &GroupState, draws: Option<&Draws>) -> BoxPrecisions {
        let ProblemState { cells, boxes, .. } = self.state;
        let mut truths = BTreeMap::<u16, Vec<(usize, u32)>>::new();
        for &cell in &group.cells {
            self.truths[cell].iter().for_each(|&(class, count)| {
                truths.entry(class).or_default().push((cells[cell].cluster, count))
            });
        }
        let with_truths = group.cells.iter().filter(|_| !truths.is_empty());
        let ranks = with_truths.flat_map(|cell| &self.ranks[*cell]).copied().sorted_unstable().collect_vec();
        let of_class = |(&class, truths): (&u16, &Vec<(usize, u32)>)| {
            let first_from =
                |class: u16| ranks.partition_point(|rank| boxes.detections[*rank as usize].class < class);
            let ranked = ranks[first_from(class)..first_from(class + 1)]
                .iter()
                .map(|rank| &boxes.detections[*rank as usize]);
            let exact = exact(ranked.clone(), truths.iter().map(|(_, count)| *count as usize).sum());
            let with_clusters = ranked.map(|own| (own, cells[own.cell as usize].cluster));
            ClassPrecision {
                by_sample: draws.map(|draws| drawn(with_clusters, truths, &exact, draws)).unwrap_or_default(),
                exact,
            }
        };
        BoxPrecisions(truths.iter().map(of_class).collect())
    }
}

impl BoxPrecisions {
    /// The mean over the classes, at one of [`AP_OVERLAPS`] or else over all. In a sample, or else on the frames as they are.
    pub fn value(&self, level: Option<usize>, sample: Option<usize>) -> Option<f64> {
        let of_class = |class: &ClassPrecision| {
            let own = sample.map_or(Some(class.exact), |sample| *class.by_sample.get(sample)?)?;
            Some(level.map_or(own.iter().sum::<f64>() / LEVELS as f64, |level| own[level]))
        };
        mean(self.0.iter().map(of_class))
    }
}

fn levels_in(bits: u16) -> impl Iterator<Item = usize> {
    (0..u16::BITS - bits.leading_zeros())
        .filter(move |level| bits >> level & 1 == 1)
        .map(|level| level as usize)
}

fn exact<'a>(ranked: impl Iterator<Item = &'a RankedBox>, truths: usize) -> ByLevel {
    let (mut at_right_ones, mut ignored) = ([const { Vec::new() }; LEVELS], [0; LEVELS]);
    for (own, passed) in ranked.zip(1_usize..) {
        levels_in(own.is_ignored).for_each(|level| ignored[level] += 1);
        for level in levels_in(own.is_right) {
            let right = at_right_ones[level].len() + 1;
            at_right_ones[level].push(right as f64 / (passed - ignored[level]) as f64);
        }
    }
    at_right_ones.map(|mut precisions: Vec<f64>| {
        // At each recall, the best precision at that recall or any higher.
        for index in (1..precisions.len()).rev() {
            precisions[index - 1] = precisions[index - 1].max(precisions[index]);
        }
        // Recalls are compared as NumPy rounds them: 0.07 there is a hair above 7 of 100.
        let mut reached = precisions
            .iter()
            .zip(1..)
            .map(|(precision, right)| (f64::from(right) / truths as f64, precision))
            .peekable();
        let at_step = |step: usize| {
            while reached.next_if(|(recall, _)| *recall < step as f64 * 0.01).is_some() {}
            reached.peek().map_or(0.0, |(_, precision)| **precision)
        };
        (0..=RECALL_STEPS).map(at_step).sum::<f64>() / (RECALL_STEPS + 1) as f64
    })
}

/// Draws come from counts by bin and cluster, since walking the detections again for each would take far too long. What
/// the bins' curve lacks of the exact value is added to every draw.
fn drawn<'a>(
    ranked: impl Iterator<Item = (&'a RankedBox, usize)> + Clone,
    truths: &[(usize, u32)],
    exact: &ByLevel,
    draws: &Draws,
) -> Vec<Option<ByLevel>> {
    let (all_right, has_crowds) = (
        ranked.clone().filter(|(own, _)| own.is_right != 0).count(),
        ranked.clone().any(|(own, _)| own.is_ignored != 0),
    );
    // The columns are the true boxes, and for each bin its detections, then the right and the ignored ones by level.
    let (width, mut counts) = (1 + LEVELS * (1 + usize::from(has_crowds)), vec![0.0_f32; draws.clusters]);
    truths.iter().for_each(|&(cluster, count)| counts[cluster] += count as f32);
    let (mut right, mut right_above, mut above) = (0, 0, 0);
    for (passed, (own, cluster)) in ranked.enumerate() {
        if right == all_right {
            break;
        }
        let is_full = (right - right_above) as f64 >= BIN_SHARE_OF_RIGHT * all_right as f64
            || (passed - above) as f64 >= BIN_SHARE_OF_ABOVE * above as f64;
        if is_full {
            counts.resize(counts.len() + width * draws.clusters, 0.0);
            (right_above, above) = (right, passed);
        }
        let start = counts.len() - width * draws.clusters + cluster;
        let columns = levels_in(own.is_right).chain(levels_in(own.is_ignored).map(|level| LEVELS + level));
        counts[start] += 1.0;
        columns.for_each(|column| counts[start + (1 + column) * draws.clusters] += 1.0);
        right += usize::from(own.is_right != 0);
    }
    let totals = counts.chunks(draws.clusters).map(|column| column.iter().sum()).collect_vec();
    let binned = area_of_bins(&totals, width).unwrap_or_default();
    draws.resample_histograms(&counts, |weights| {
        let own = area_of_bins(weights, width)?;
        Some(std::array::from_fn(|level| (own[level] + exact[level] - binned[level]).clamp(0.0, 1.0)))
    })
}

/// `weights` has a number for each column of [`drawn`].
fn area_of_bins(weights: &[f32], width: usize) -> Option<ByLevel> {
    let (truths, bins) = weights.split_first().filter(|(truths, _)| **truths > 0.0)?;
    let mut points = Vec::with_capacity(bins.len() / width);
    Some(std::array::from_fn(|level| {
        let (mut right, mut counted) = (0.0, 0.0);
        points.extend(bins.chunks(width).map(|bin| {
            right += f64::from(bin[1 + level]);
            counted += f64::from(bin[0] - bin.get(1 + LEVELS + level).unwrap_or(&0.0));
            (f64::from(bin[1 + level]), if counted > 0.0 { right / counted } else { 0.0 })
        }));
        let add = |(area, best): (f64, f64), (gained, precision): (f64, f64)| {
            (area + gained * best.max(precision), best.max(precision))
        };
        points.drain(..).rev().fold((0.0, 0.0), add).0 / f64::from(*truths)
    }))
}
