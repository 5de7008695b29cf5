//! Signs that scores and labels do not mean what they are taken to mean.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{ABSENT, ClassRoles, Dictionary, Scored, classes};

const BINS: usize = 256;
const REVERSED_AUROC: f64 = 0.3;
const FEWEST_EDGES: usize = 4;
/// In standard errors.
const CLEAR_LEAD: f64 = 4.0;
const SMALLEST_JUMP: f64 = 0.1;

/// Whether each scored frame has a lesion.
pub struct Truths<'a> {
    scored: &'a Scored,
    labels: &'a Dictionary<Vec<String>>,
    of_label_set: Vec<bool>,
}

/// What to add to the labels' frame numbers for them to fit the scores.
pub struct Shift(pub i64);

impl fmt::Display for Shift {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let side = if self.0 > 0 { "later" } else { "earlier" };
        write!(out, "the labels fit the scores far better one frame {side}")
    }
}

impl<'a> Truths<'a> {
    pub fn of(scored: &'a Scored, roles: ClassRoles) -> Self {
        Self::of_column(scored, &scored.labels, |class| roles.is_lesion(class))
    }

    /// By other classes than the labels.
    pub fn of_column(
        scored: &'a Scored,
        labels: &'a Dictionary<Vec<String>>,
        is_lesion: impl Fn(&str) -> bool,
    ) -> Self {
        let of_label_set =
            labels.values().iter().map(|set| set.iter().any(|class| is_lesion(class))).collect();
        Self { scored, labels, of_label_set }
    }

    /// Each labelled row, with its truth.
    pub fn rows(&self) -> impl Iterator<Item = (usize, bool)> {
        self.labels.codes().iter().enumerate().filter_map(|(row, code)| Some((row, self.of_code(*code)?)))
    }

    /// Counts the rows that both have, by the truth here and then by that of `other`. Normal comes first.
    pub fn against(&self, other: &Truths) -> [[usize; 2]; 2] {
        let mut counts = [[0; 2]; 2];
        for (row, own) in self.rows() {
            if let Some(theirs) = other.of_code(other.labels.codes()[row]) {
                counts[usize::from(own)][usize::from(theirs)] += 1;
            }
        }
        counts
    }

    /// The share of the labels that are not what the model says at a threshold of a half.
    pub fn error_rate(&self) -> f64 {
        let errors = self.rows().filter(|(row, is_lesion)| *is_lesion != (self.scored.p_lesion[*row] > 0.5));
        errors.count() as f64 / self.rows().count() as f64
    }

    /// Whether rows with the same labels in `other` always have the same here.
    pub fn follow_from(&self, other: &Truths) -> bool {
        let pairs = other
            .labels
            .codes()
            .iter()
            .zip(self.labels.codes())
            .filter(|(a, b)| **a != ABSENT && **b != ABSENT);
        pairs.dedup().unique().map(|(theirs, _)| theirs).all_unique()
    }

    /// Whether every label is what the model says at a threshold of a half, or is its top class.
    pub fn are_the_decisions(&self) -> bool {
        let Scored { p_lesion, class_scores, .. } = self.scored;
        let are_top_classes = class_scores.as_ref().is_some_and(|scores| {
            let place = |set: &Vec<String>| classes::position(set.first()?, &scores.classes);
            let places: Vec<_> = self.labels.values().iter().map(place).collect();
            let is_top = |row: usize, own: usize| {
                scores.columns.iter().all(|other| other[row] <= scores.columns[own][row])
            };
            self.rows()
                .all(|(row, _)| places[self.labels.codes()[row] as usize].is_some_and(|own| is_top(row, own)))
        });
        let is_decided =
            |(row, is_lesion): (usize, bool)| p_lesion[row] == 0.5 || is_lesion == (p_lesion[row] > 0.5);
        self.labels.has_values() && (are_top_classes || self.rows().all(is_decided))
    }

    /// Whether some threshold gives every label.
    pub fn are_parted_by_the_score(&self) -> bool {
        let scores = |side: bool| {
            self.rows()
                .filter(move |(_, is_lesion)| *is_lesion == side)
                .map(|(row, _)| self.scored.p_lesion[row])
        };
        scores(false)
            .reduce(f64::max)
            .zip(scores(true).reduce(f64::min))
            .is_some_and(|(normal, lesion)| normal < lesion)
    }

    fn of_code(&self, code: u32) -> Option<bool> {
        self.of_label_set.get(code as usize).copied()
    }

    pub fn signs(&self) -> Signs {
        let mut bins = vec![[0_u32; 2]; BINS];
        for (code, score) in self.scored.labels.codes().iter().zip(&self.scored.p_lesion) {
            if let Some(is_lesion) = self.of_code(*code) {
                bins[(score * BINS as f64).min(BINS as f64 - 1.0) as u32 as usize][usize::from(is_lesion)] +=
                    1;
            }
        }
        let bins = bins.into_iter().map(|bin| bin.map(f64::from)).collect();
        let Scored { labels, video, frame_number, p_lesion, .. } = self.scored;
        let (codes, videos) = (labels.codes(), video.codes());
        let (mut jumps, mut smallest_step) = (Vec::<[f64; 3]>::new(), i64::MAX);
        for row in
            (2..self.scored.video_frames().saturating_sub(1)).filter(|&row| codes[row] != codes[row - 1])
        {
            let sign = match (self.of_code(codes[row - 1]), self.of_code(codes[row])) {
                (Some(false), Some(true)) => 1.0,
                (Some(true), Some(false)) => -1.0,
                _ => continue,
            };
            let around = &frame_number[row - 2..=row + 1];
            let step = around[1] - around[0];
            if videos[row - 2] == videos[row + 1] && around.windows(2).all(|pair| pair[1] - pair[0] == step) {
                jumps.push([row - 1, row, row + 1].map(|at| sign * (p_lesion[at] - p_lesion[at - 1])));
                smallest_step = smallest_step.min(step);
            }
        }
        Signs { bins, jumps, smallest_step }
    }
}

/// What shows that scores are reversed, or that labels are shifted. Those of several parts merge.
#[derive(Serialize, Deserialize)]
pub struct Signs {
    /// The normal frames and the lesion frames, by score.
    bins: Vec<[f64; 2]>,
    /// At each edge of a lesion, how far the score moves its way: one frame early, on time, and one frame late.
    jumps: Vec<[f64; 3]>,
    smallest_step: i64,
}

impl Signs {
    pub fn merge(mut self, other: Self) -> Self {
        self.bins
            .as_flattened_mut()
            .iter_mut()
            .zip(other.bins.as_flattened())
            .for_each(|(sum, more)| *sum += more);
        self.jumps.extend(other.jumps);
        Self { smallest_step: self.smallest_step.min(other.smallest_step), ..self }
    }

    /// Says so if lesions score far below normal frames.
    pub fn reversal(&self) -> Option<&'static str> {
        let (mut normals, mut lesions, mut ordered_pairs) = (0.0_f64, 0.0_f64, 0.0);
        for [normal, lesion] in &self.bins {
            ordered_pairs += lesion * (normals + normal / 2.0);
            (normals, lesions) = (normals + normal, lesions + lesion);
        }
        (lesions.min(normals) >= 2.0 && ordered_pairs < REVERSED_AUROC * lesions * normals)
            .then_some("lesions score far lower than normal frames")
    }

    /// Where a lesion starts or ends, the score should jump. It may do so one frame early or late instead.
    pub fn shift(&self) -> Option<Shift> {
        let Self { jumps, smallest_step, .. } = self;
        let count = jumps.len() as f64;
        let mean = |of: &dyn Fn(&[f64; 3]) -> f64| jumps.iter().map(of).sum::<f64>() / count;
        let is_better = |side: usize| {
            let (there, here) = (mean(&|jump| jump[side]), mean(&|jump| jump[1]));
            let variance = mean(&|jump| (jump[side] - jump[1] - (there - here)).powi(2));
            there >= SMALLEST_JUMP.max(2.0 * here)
                && there - here >= CLEAR_LEAD * (variance / (count - 1.0)).sqrt()
        };
        let (_, direction) = [(0, -1), (2, 1)]
            .into_iter()
            .find(|(side, _)| jumps.len() >= FEWEST_EDGES && is_better(*side))?;
        Some(Shift(direction * smallest_step))
    }
}
