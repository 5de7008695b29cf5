//! Puts together what the shards found, and notices where they have read the files in different ways.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use endolake_frames::classes::identity;
use endolake_frames::{Agreement, Checks, ClassRoles, Level, Reading, SOURCE_VIDEO, Scored};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::by_video::{TablesRead, join_tables, once_each};
use crate::meaning::leftovers::GroupSample;
use crate::predictions::blank_labels::BlankLabels;
use crate::predictions::doubts::Evidence;
use crate::predictions::input::PredictionInput;
use crate::predictions::video_tables::Coverage;

/// What reading one shard found, besides its frames.
#[derive(Serialize, Deserialize)]
pub struct ShardNotes {
    pub(super) tables: TablesRead,
    pub(super) groups: GroupSample,
    pub(super) agreement: Option<Agreement>,
    pub(super) checks: Checks,
    pub(super) evidence: Option<Evidence>,
    pub(super) coverage: Coverage,
    pub(super) blank_labels: BTreeMap<String, BlankLabels>,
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
    is_of_detector: bool,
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
            is_of_detector: scored.is_of_detector(),
            has_ood: [scored.ood_score.is_some(), scored.is_ood.is_some()],
        }
    }
}

impl ShardNotes {
    /// The reading and the checks of the whole input. `None` if it has to be read whole after all.
    pub fn join(
        mut shards: Vec<Self>,
        surveyed: Checks,
        input: &PredictionInput,
        roles: ClassRoles,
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
        let coverages = shards.iter_mut().map(|shard| std::mem::take(&mut shard.coverage));
        let of_videos = coverages.fold(Coverage::default(), Coverage::merge).checks()?;
        let (checks, (evidence, blank_labels)): (Vec<_>, (Vec<_>, Vec<_>)) =
            shards.into_iter().map(|shard| (shard.checks, (shard.evidence, shard.blank_labels))).unzip();
        let by_file =
            blank_labels.into_iter().flatten().into_grouping_map().reduce(|own, _, more| own.merge(more));
        let of_blanks = BTreeMap::from_iter(by_file).into_values().filter_map(BlankLabels::unless_meant);
        let mut checks = once_each(
            input
                .checks_of_dataset()
                .into_iter()
                .chain(surveyed)
                .chain(checks.into_iter().flatten())
                .chain(of_blanks)
                .collect(),
        );
        checks.extend(of_videos.into_iter().chain(of_groups));
        checks.refuse()?;
        if let Some(evidence) = evidence.into_iter().flatten().reduce(Evidence::merge) {
            checks.extend(evidence.checks(input, roles, &checks)?);
        }
        Ok(Some((reading, checks)))
    }

    /// Whether it raised a check that stops a pass. A few videos can look doubtful where the whole input does not.
    pub fn is_in_doubt(&self) -> bool {
        self.checks.iter().any(|check| check.level > Level::Note)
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
