//! Which states a model's scores and their labels allow, and the chains that are fitted over them.

use std::ops::Range;

use anyhow::{Result, ensure};
use endolake_frames::classes::{is_among, position};
use endolake_frames::{ClassRoles, ClassScores, Scored};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Labelled, Scores};

/// The work grows with the square of the states.
const MOST_STATES: usize = 100;
/// With fewer of the labelled frames than this in the model's classes, the labels are of another kind.
const SHARE_IN_CLASSES: f64 = 0.9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum States {
    /// Normal, then lesion.
    Lesion(Chain),
    Classes(Vec<String>, Chain),
    /// Off, then on, for each label.
    Labels(Vec<(String, Chain)>),
}

pub(super) fn complements(scores: &[f64]) -> Vec<f64> {
    scores.iter().map(|score| 1.0 - score).collect()
}

/// The frames that a smoother is fitted on.
pub struct Videos<'a> {
    pub scored: &'a Scored,
    /// By video.
    pub stretches: Vec<&'a [Range<usize>]>,
    pub roles: ClassRoles<'a>,
}

impl Videos<'_> {
    fn states(&self, of_labels: impl Fn(&[String]) -> Option<usize>) -> Vec<Option<u8>> {
        let by_code =
            self.scored.labels.values().iter().map(|labels| Some(of_labels(labels)? as u8)).collect_vec();
        let codes = &self.scored.labels.codes()[..self.scored.video_frames()];
        codes.iter().map(|&code| by_code.get(code as usize).copied().flatten()).collect()
    }

    fn chain(&self, scores: &Scores, states: &[Option<u8>]) -> Option<Chain> {
        let frames =
            Labelled { scores, are_hard: self.scored.has_hard_labels, states, videos: &self.stretches };
        (!states.iter().flatten().all_equal()).then(|| Chain::fit(&frames))
    }

    fn off_and_on(&self, scores: &[f64], is_on: impl Fn(&[String]) -> bool) -> Option<Chain> {
        self.chain(&[&complements(scores), scores], &self.states(|labels| Some(is_on(labels).into())))
    }

    pub fn of_lesion(&self) -> Option<States> {
        let has_lesion = |labels: &[String]| labels.iter().any(|label| self.roles.is_lesion(label));
        self.off_and_on(&self.scored.p_lesion, has_lesion).map(States::Lesion)
    }

    pub fn of_labels(&self, scores: &ClassScores) -> Option<States> {
        let of_label = |(class, column): (&String, &Vec<f64>)| {
            Some((class.clone(), self.off_and_on(column, |labels| is_among(class, labels))?))
        };
        let chains = scores.classes.iter().zip(&scores.columns).filter_map(of_label).collect_vec();
        (!chains.is_empty()).then_some(States::Labels(chains))
    }

    /// The states are those of the model's classes that some frame truly has. Of several, a lesion counts.
    pub fn of_classes(&self, scores: &ClassScores) -> Result<Option<States>> {
        ensure!(
            scores.classes.len() <= MOST_STATES,
            "`smooth` takes at most {MOST_STATES} classes, not {}",
            scores.classes.len()
        );
        let mut states = self.states(|labels| {
            let known = labels.iter().filter_map(|label| position(label, &scores.classes));
            known.min_by_key(|&column| !self.roles.is_lesion(&scores.classes[column]))
        });
        let labelled = self.states(|_| Some(0)).iter().flatten().count();
        if self.roles.has_lesions()
            && (states.iter().flatten().count() as f64) < SHARE_IN_CLASSES * labelled as f64
        {
            return Ok(None);
        }
        let columns = states.iter().flatten().copied().dedup().sorted().dedup().collect_vec();
        states
            .iter_mut()
            .flatten()
            .for_each(|state| *state = columns.partition_point(|column| column < state) as u8);
        let (classes, of_states): (Vec<_>, Vec<_>) = columns
            .into_iter()
            .map(|column| {
                (scores.classes[usize::from(column)].clone(), &scores.columns[usize::from(column)][..])
            })
            .unzip();
        Ok(self.chain(&of_states, &states).map(|chain| States::Classes(classes, chain)))
    }
}
