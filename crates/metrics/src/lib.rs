//! Scored frames to metrics with intervals, and the lake as SQL tables.
//!
//! An evaluation goes through [`Parts`] of a few whole videos, in steps that each read only those before them:
//!
//! 1. `study` settles, from an overview of all the parts, which problems and groups there are.
//! 2. `judged` applies the alert rule to one part, and finds each frame's truth.
//! 3. `measure` runs the files of `sql/` on that part, and `state` keeps what merges with the other parts.
//! 4. `estimate` ranks the scores, and applies the formulas of `definitions` to any group and bootstrap draw.
//!
//! `evaluation` runs those steps as tasks, here or on a cluster. `rules` tries other alert rules, `tables` stores an
//! evaluation, and [`compare`] sets two side by side. Before any of this, a [`Selection`] chooses the frames and a
//! [`Smoother`] changes their scores. `boxes` gives a detector's frames the scores that are judged.
//! `checks` finds what keeps the figures from carrying a pass. `slices` searches a stored evaluation for the kinds of
//! frame that it fails on, and [`stress`] sets scores under corruptions beside the clean ones.

mod boxes;
mod checks;
pub mod compare;
mod definitions;
mod estimate;
mod evaluation;
mod judged;
mod measure;
mod own_metrics;
pub mod parts;
mod ranking;
mod rule;
mod rules;
mod schemas;
mod selection;
mod settings;
mod slices;
mod smoothing;
pub mod sql;
mod state;
pub mod stress;
mod study;
mod summary;
mod tables;
#[cfg(test)]
mod tests;

use anyhow::Result;
use endolake_io::hash::sha256;

pub use self::boxes::{AddPeaks, Peaks as HeatMapPeaks, PictureSizes};
pub use self::checks::training_rows;
pub use self::definitions::{
    Better, DEFINITIONS, Definition, SEGMENT_METRICS, Section, SegmentKind, Unit, definition,
    definition_or_own,
};
pub use self::evaluation::{evaluate, evaluate_and_store, fulfil};
pub use self::measure::{Segment, plan_ahead};
pub use self::parts::{Engine, Parts, content_hash};
pub use self::ranking::{Feed, Ranking};
pub use self::rule::AlertRule;
pub use self::rules::{Abstention, RuleGoal, ThresholdGoal, fit_finding_thresholds, fit_rule, fit_threshold};
pub use self::schemas::TABLES;
pub use self::selection::{EVERY_SPLIT, Selection};
pub use self::settings::{
    Abstain, DEFAULT_DRAWS, FOLD, FoldRule, MaxGap, Settings, UnscoredLesions, parse_value,
};
pub use self::slices::{SliceSearch, WeakSlice};
pub use self::smoothing::Smoother;
pub use self::state::{MOST_SUSPECTS, SIMILAR_FRAMES, SUSPECT_LABEL};
pub use self::study::{BY_FINDING, ClassesByRole};
pub use self::summary::{GroupMetrics, Metric, Provenance, Summary};
pub use self::tables::{StoredBox, boxes_on, load, repeats_of};

/// Raise this when the Rust code would store other results for the same frames and settings.
const LOGIC_VERSION: u32 = 11;

/// The role of [`logic_version`] among the inputs of another stage that goes by a metric.
pub const LOGIC_ROLE: &str = "evaluation_logic";

/// What an evaluation's fingerprint depends on, besides its frames and settings: the files of `sql/` that it runs.
pub fn logic_version() -> String {
    let run = sql::FILES.iter().filter(|(name, _)| sql::inputs::input_schema(name).is_none());
    sha256(format!("{LOGIC_VERSION}\n{}", run.map(|(_, query)| *query).collect::<String>()))
}

/// The metrics of all labelled frames alone, for frames whose classes are known to be right.
pub fn overall_metrics(parts: &Parts, settings: &Settings) -> Result<Vec<Metric>> {
    // These figures rank the epochs of one model on one set of frames, which need not be whole videos.
    let settings = Settings { accepts_partial_videos: true, ..settings.clone() };
    Ok(evaluation::evaluate_unchecked(parts, &settings)?.metrics)
}

/// The classes that can be judged each on its own.
pub fn finding_classes(parts: &Parts, settings: &Settings) -> Vec<String> {
    study::findings(&parts.overview, settings).into_iter().map(|finding| finding.class).collect()
}
