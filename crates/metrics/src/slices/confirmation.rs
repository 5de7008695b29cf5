//! Chooses a few of the shortlisted slices on the patients that discover, and tests those on the others.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::counts::{Contrast, Count};
use super::shortlist::LEAST_GAIN;
use super::walk::{Slice, Walk, Walker};

/// Of each truth.
const MOST_TESTED: usize = 4;
/// The chance that noise confirms any slice is to stay under 5%. The test is not exact, so it aims at half of that.
const CHANCE_OF_ANY: f64 = 0.025;

/// A cluster, a truth, and a bit for each slice that the frames lie in.
type Cell = (usize, bool, u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct CountByPatient(pub Vec<Slice>);

impl Walker for CountByPatient {
    const NAME: &str = "Confirming weak slices";
    type Output = Vec<(Cell, Count)>;

    fn walk(&self, walk: &Walk) -> Self::Output {
        let mut cells = BTreeMap::<Cell, Count>::new();
        walk.for_each_run_in(&self.0, |run, bits| {
            let count = cells.entry((run.cluster, run.is_lesion, bits)).or_default();
            *count = *count + Count { frames: run.rows.len(), mistakes: run.mistakes };
        });
        cells.into_iter().collect()
    }
}

pub struct Confirmed {
    pub slice: Slice,
    pub on_all: Contrast,
    /// Only these figures are free of the search's own choice.
    pub on_confirming: Contrast,
}

pub struct Counted<'a> {
    pub slices: &'a [Slice],
    /// By cluster.
    pub discovers: &'a [bool],
    pub cells: Vec<(Cell, Count)>,
}

impl Counted<'_> {
    /// The one that explains the most mistakes first.
    pub fn confirmed(&self) -> Vec<Confirmed> {
        let chosen = [true, false].into_iter().flat_map(|is_lesion| self.chosen(is_lesion)).collect_vec();
        let (mut confirmed, mut taken) = (Vec::new(), 0);
        for &bit in &chosen {
            // A slice must not pass on the frames of one that has passed before it.
            if self.contrast(bit, taken, Some(false)).confirms(CHANCE_OF_ANY / chosen.len() as f64) {
                taken |= 1 << bit;
                let [on_all, on_confirming] = [None, Some(false)].map(|half| self.contrast(bit, 0, half));
                confirmed.push(Confirmed { slice: self.slices[bit], on_all, on_confirming });
            }
        }
        confirmed.sort_by(|a, b| gain(&b.on_all).total_cmp(&gain(&a.on_all)));
        confirmed
    }

    /// The best slice, then the best on the frames outside that, and so on.
    fn chosen(&self, is_lesion: bool) -> Vec<usize> {
        let (mut chosen, mut taken) = (Vec::new(), 0);
        while chosen.len() < MOST_TESTED {
            let own = (0..self.slices.len()).rev().filter(|&bit| self.slices[bit].is_lesion == is_lesion);
            let rated = own.map(|bit| (bit, gain(&self.contrast(bit, taken, Some(true)))));
            let Some((best, _)) =
                rated.filter(|(_, gain)| *gain >= LEAST_GAIN).max_by(|a, b| a.1.total_cmp(&b.1))
            else {
                break;
            };
            chosen.push(best);
            taken |= 1 << best;
        }
        chosen
    }

    /// On the frames outside the `taken` slices, and on all clusters or on those that do or do not discover.
    fn contrast(&self, bit: usize, taken: u64, discovers: Option<bool>) -> Contrast {
        let mut by_cluster = vec![[Count::default(); 2]; self.discovers.len()];
        for &((cluster, is_lesion, bits), count) in &self.cells {
            let is_in_half = discovers.is_none_or(|half| self.discovers[cluster] == half);
            if is_in_half && is_lesion == self.slices[bit].is_lesion && bits & taken == 0 {
                let side = &mut by_cluster[cluster][usize::from(bits >> bit & 1 == 0)];
                *side = *side + count;
            }
        }
        by_cluster.retain(|[inside, rest]| inside.frames + rest.frames > 0);
        Contrast(by_cluster)
    }
}

fn gain(contrast: &Contrast) -> f64 {
    let [inside, rest] = contrast.totals();
    if inside.is_markedly_worse_than(rest) { inside.gain_over(rest) } else { 0.0 }
}
