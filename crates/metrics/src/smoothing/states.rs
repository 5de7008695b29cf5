//! Which states a model's scores and their labels allow, and the chains that are fitted over them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use endolake_frames::classes::{is_among, position};
use endolake_frames::{ClassRoles, ScoreColumn};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::chain::{Chain, Labelled, LabelledParts};
use crate::judged::Timeline;
use crate::parts::Parts;
use crate::settings::MaxGap;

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
    pub parts: &'a Parts,
    pub max_gap: MaxGap,
    pub roles: ClassRoles<'a>,
}

/// The state of a frame with some labels, where it has one.
type StateOf<'a> = &'a (dyn Fn(&[String]) -> Option<usize> + Sync);

/// The videos as one chain sees them. One column stands for two states: off, and on.
struct Lesson<'a> {
    videos: &'a Videos<'a>,
    columns: &'a [ScoreColumn],
    state_of: StateOf<'a>,
}

impl LabelledParts for Lesson<'_> {
    fn map<T: Send>(&self, work: impl Fn(&Labelled) -> T + Sync) -> Result<Vec<T>> {
        self.videos.parts.visit(|scored| {
            let by_code = scored
                .labels
                .values()
                .iter()
                .map(|labels| Some((self.state_of)(labels)? as u8))
                .collect_vec();
            let states = scored
                .labels
                .codes()
                .iter()
                .map(|&code| by_code.get(code as usize).copied().flatten())
                .collect_vec();
            let own: Vec<_> = self
                .columns
                .iter()
                .map(|column| column.of(scored).context("a part lacks a class"))
                .try_collect()?;
            let off = (own.len() == 1).then(|| complements(own[0]));
            let timeline = Timeline::new(scored, self.videos.max_gap);
            let videos = timeline.videos.iter().map(|video| timeline.stretches_in(&video.rows)).collect_vec();
            Ok(work(&Labelled {
                scores: &off.as_deref().into_iter().chain(own).collect_vec(),
                states: &states,
                videos: &videos,
            }))
        })
    }
}

impl Videos<'_> {
    /// Each state that some frames of videos have, with the count of those.
    fn frames_by_state(&self, state_of: StateOf) -> BTreeMap<usize, usize> {
        let sets = self.parts.overview.label_sets.iter().filter(|(_, counts)| counts.video_frames > 0);
        sets.filter_map(|(set, counts)| Some((state_of(set)?, counts.video_frames)))
            .into_grouping_map()
            .sum()
            .into_iter()
            .collect()
    }

    /// `None` unless the frames have two states or more.
    fn chain(&self, columns: &[ScoreColumn], state_of: StateOf) -> Result<Option<Chain>> {
        let fit = || {
            Chain::fit(
                &Lesson { videos: self, columns, state_of },
                self.parts.overview.scores.has_hard_labels,
            )
        };
        (self.frames_by_state(state_of).len() > 1).then(fit).transpose()
    }

    pub fn of_lesion(&self) -> Result<Option<States>> {
        Ok(self
            .chain(&[ScoreColumn::Probability], &|labels| Some(self.roles.has_lesion(labels).into()))?
            .map(States::Lesion))
    }

    pub fn of_labels(&self, classes: &[String]) -> Result<Option<States>> {
        let mut chains = Vec::new();
        for class in classes {
            let chain = self.chain(&[ScoreColumn::Class(class.clone())], &|labels| {
                Some(is_among(class, labels).into())
            })?;
            chains.extend(chain.map(|chain| (class.clone(), chain)));
        }
        Ok((!chains.is_empty()).then_some(States::Labels(chains)))
    }

    /// The states are those of the model's classes that some frame truly has. Of several, a lesion counts.
    pub fn of_classes(&self, classes: &[String]) -> Result<Option<States>> {
        ensure!(
            classes.len() <= MOST_STATES,
            "`smooth` takes at most {MOST_STATES} classes, not {}",
            classes.len()
        );
        let column_of = |labels: &[String]| {
            labels
                .iter()
                .filter_map(|label| position(label, classes))
                .min_by_key(|&column| !self.roles.is_lesion(&classes[column]))
        };
        let (by_column, labelled) = (self.frames_by_state(&column_of), self.frames_by_state(&|_| Some(0)));
        let [known, labelled] = [&by_column, &labelled].map(|frames| frames.values().sum::<usize>() as f64);
        if self.roles.has_lesions() && known < SHARE_IN_CLASSES * labelled {
            return Ok(None);
        }
        let states = by_column.keys().map(|&column| classes[column].clone()).collect_vec();
        let columns = states.iter().cloned().map(ScoreColumn::Class).collect_vec();
        let state_of = |labels: &[String]| {
            column_of(labels).and_then(|column| by_column.keys().position(|other| *other == column))
        };
        Ok(self.chain(&columns, &state_of)?.map(|chain| States::Classes(states, chain)))
    }
}
