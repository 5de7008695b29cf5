//! Puts together what the shards found, and notices where they have read the files in different ways.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use endolake_frames::classes::identity;
use endolake_frames::{Agreement, Check, Checks, Reading, SOURCE_VIDEO, Scored, Signs, TableReading};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::predictions::doubts;
use crate::predictions::input::PredictionInput;

/// What two checks of one fault differ in: counts, rows and names.
static PARTICULARS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:video|such as) `[^`]*`|\d[\d,. …-]*|s\b").expect("the pattern is valid")
});

/// What reading one shard found, besides its frames.
#[derive(Serialize, Deserialize)]
pub struct Findings {
    /// Each with its file, and with whether other shards have other rows of that.
    pub(super) tables: Vec<(String, TableReading, bool)>,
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

impl Findings {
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
        let mut tables = IndexMap::<_, TableReading>::new();
        for (file, table, is_parted) in shards.iter().flat_map(|shard| &shard.tables) {
            let more_rows = if *is_parted { table.rows } else { 0 };
            let layout = table.columns.iter().map(|column| &column.role).collect_vec();
            tables.entry((file, layout)).and_modify(|known| known.rows += more_rows).or_insert(table.clone());
        }
        let reading = Reading::new(tables.into_values(), first.agreement.clone());
        let (has_classes, has_logits) = (first.shape.classes.is_some(), first.shape.has_logits);
        let (checks, signs): (Vec<_>, Vec<_>) =
            shards.into_iter().map(|shard| (shard.checks, shard.signs)).unzip();
        let mut checks = once_each(surveyed.into_iter().chain(checks.into_iter().flatten()).collect());
        if let Some(signs) = signs.into_iter().reduce(Signs::merge) {
            checks.extend(doubts::reversed(&signs, input, has_classes, has_logits));
            checks.extend(doubts::shifted(&signs, input));
        }
        Ok(Some((reading, checks)))
    }

    fn agree(shards: &[Self]) -> bool {
        let layouts_of = |shard: &Self| {
            let layouts =
                shard.tables.iter().map(|(file, table, _)| (file.clone(), format!("{:?}", table.columns)));
            layouts.into_grouping_map().collect::<BTreeSet<_>>()
        };
        let layouts = shards.iter().flat_map(layouts_of).unique();
        shards.iter().map(|shard| &shard.shape).all_equal()
            && layouts.map(|(file, _)| file).all_unique()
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

/// A fault that many shards show is named once, by its first case.
fn once_each(checks: Checks) -> Checks {
    let mut by_kind = IndexMap::<_, (Check, usize)>::new();
    for check in checks {
        let kind = (
            check.code.name(),
            check.level as u8,
            check.scope as u8,
            PARTICULARS.replace_all(&check.seen, "").into_owned(),
        );
        by_kind.entry(kind).or_insert((check, 0)).1 += 1;
    }
    let named = |(check, cases): (Check, usize)| match cases {
        1 => check,
        _ => Check { seen: format!("{} (the first of {cases} such cases)", check.seen), ..check },
    };
    by_kind.into_values().map(named).collect()
}
