//! Puts together what the shards found, and notices where they have read the files in different ways.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use endolake_frames::classes::identity;
use endolake_frames::{Agreement, Checks, Reading, SOURCE_VIDEO, Scored, Signs};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::by_video::{TablesRead, join_tables, once_each};
use crate::meaning::leftovers::GroupSample;
use crate::predictions::doubts;
use crate::predictions::input::PredictionInput;

/// What reading one shard found, besides its frames.
#[derive(Serialize, Deserialize)]
pub struct ShardNotes {
    pub(super) tables: TablesRead,
    pub(super) groups: GroupSample,
    pub(super) agreement: Option<Agreement>,
    pub(super) checks: Checks,
    pub(super) signs: Signs,
    pub(super) lacks_matches: Option<String>,
    pub(super) videos: Vec<String>,
    pub(super) has_stills: bool,
    /// Those of its labels.
    pub(super) classes: BTreeSet<String>,
    pub(super) shape: Shape,
}

/// The columns of scored frames.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Shape {
    classes: Option<(Vec<String>, bool)>,
    attributes: BTreeSet<String>,
    has_logits: bool,
    has_hard_labels: bool,
    has_ood: [bool; 2],
}

impl Shape {
    pub fn of(scored: &Scored) -> Self {
        Self {
            classes: scored
                .class_scores
                .as_ref()
                .map(|scores| (scores.classes.clone(), scores.is_multi_label)),
            attributes: scored
                .attributes
                .iter()
                .map(|(name, _)| name.clone())
                .filter(|name| name != SOURCE_VIDEO)
                .collect(),
            has_logits: scored.lesion_logit.is_some(),
            has_hard_labels: scored.has_hard_labels,
            has_ood: [scored.ood_score.is_some(), scored.is_ood.is_some()],
        }
    }
}

impl ShardNotes {
    /// The reading and the checks of the whole input. `None` if it has to be read whole after all.
    pub fn join(
        shards: Vec<Self>,
        surveyed: Checks,
        input: &PredictionInput,
    ) -> Result<Option<(Reading, Checks)>> {
        let Some(first) = shards.first().filter(|_| Self::agree(&shards)) else { return Ok(None) };
        if let Some(problem) =
            first.lacks_matches.as_ref().filter(|_| shards.iter().all(|shard| shard.lacks_matches.is_some()))
        {
            bail!("{problem}");
        }
        let Some(tables) = join_tables(shards.iter().map(|shard| &shard.tables)) else { return Ok(None) };
        let reading = Reading::new(tables, first.agreement.clone());
        let of_groups = GroupSample::check(shards.iter().map(|shard| &shard.groups));
        let (has_classes, has_logits) = (first.shape.classes.is_some(), first.shape.has_logits);
        let (checks, signs): (Vec<_>, Vec<_>) =
            shards.into_iter().map(|shard| (shard.checks, shard.signs)).unzip();
        let mut checks = once_each(surveyed.into_iter().chain(checks.into_iter().flatten()).collect());
        checks.extend(of_groups);
        checks.refuse()?;
        if let Some(signs) = signs.into_iter().reduce(Signs::merge) {
            checks.extend(doubts::reversed(&signs, input, has_classes, has_logits));
            checks.extend(doubts::shifted(&signs, input));
        }
        Ok(Some((reading, checks)))
    }

    fn agree(shards: &[Self]) -> bool {
        shards.iter().map(|shard| &shard.shape).all_equal()
            && shards
                .iter()
                .flat_map(|shard| &shard.classes)
                .unique()
                .map(|class| identity(class))
                .all_unique()
            && shards.iter().flat_map(|shard| &shard.videos).all_unique()
            && shards.iter().filter(|shard| shard.has_stills).count() <= 1
    }
}
