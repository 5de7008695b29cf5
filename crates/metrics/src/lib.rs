//! Scored frames to metrics with intervals, and the lake as SQL tables.
//!
//! An evaluation has three steps, each of which reads only those before it:
//!
//! 1. `judged` applies the alert rule and finds each frame's truth.
//! 2. `measure` makes one pass over those frames: it runs the queries in `sql/`, and sorts the scores.
//! 3. `estimate` applies the formulas of `definitions` to any group and bootstrap draw, with no further query.
//!
//! `evaluation` takes those steps for any lesion and then for each finding. `rules` tries other alert rules, `tables` stores an evaluation, and [`compare`] sets two side by side.
//! Before any of this, a [`Selection`] chooses the frames and a [`Smoother`] changes their scores. `checks` finds what
//! keeps the figures from carrying a pass.

mod checks;
pub mod compare;
mod definitions;
mod estimate;
mod evaluation;
mod judged;
mod measure;
mod rules;
mod schemas;
mod selection;
mod settings;
mod smoothing;
pub mod sql;
mod summary;
mod tables;
#[cfg(test)]
mod tests;

use anyhow::Result;
use endolake_frames::Scored;
use endolake_io::hash::sha256;

use self::checks::check_classes;
pub use self::checks::training_rows;
pub use self::definitions::{Better, DEFINITIONS, Definition, SEGMENT_METRICS, SegmentKind, definition};
use self::evaluation::Evaluation;
pub use self::judged::{AlertRule, BY_FINDING, ClassesByRole};
pub use self::measure::Segment;
pub use self::rules::{Abstention, RuleGoal, ThresholdGoal, fit_finding_thresholds, fit_rule, fit_threshold};
pub use self::schemas::TABLES;
pub use self::selection::{EVERY_SPLIT, Selection};
pub use self::settings::{Abstain, DEFAULT_DRAWS, MaxGap, Settings, UnscoredLesions, parse_value};
pub use self::smoothing::Smoother;
pub use self::sql::Engine;
pub use self::summary::{GroupMetrics, Metric, Summary};
pub use self::tables::{content_hash, evaluate_and_store, load};

/// Raise this when the Rust code would store other results for the same frames and settings.
const LOGIC_VERSION: u32 = 6;

/// The role of [`logic_version`] among the inputs of another stage that goes by a metric.
pub const LOGIC_ROLE: &str = "evaluation_logic";

/// What an evaluation's fingerprint depends on, besides its frames and settings.
pub fn logic_version() -> String {
    let queries: String = sql::FILES.iter().map(|(_, query)| *query).collect();
    sha256(format!("{LOGIC_VERSION}\n{queries}"))
}

/// Frames with no labels at all are valid: they give alerts, and no metrics.
pub fn evaluate(scored: &Scored, settings: &Settings, engine: &Engine) -> Result<Summary> {
    check_classes(scored, settings.roles())?;
    Ok(Summary::new(&Evaluation::new(scored, settings, engine, None)?))
}

/// The metrics of all labelled frames alone, for frames whose classes are known to be right.
pub fn overall_metrics(scored: &Scored, settings: &Settings) -> Result<Vec<Metric>> {
    // These figures rank the epochs of one model on one set of frames, which need not be whole videos.
    let settings = Settings { accepts_partial_videos: true, ..settings.clone() };
    Ok(Metric::all(&Evaluation::new(scored, &settings, &Engine::Local, None)?.overall.metrics))
}

/// The classes that can be judged each on its own.
pub fn finding_classes(scored: &Scored, settings: &Settings) -> Vec<String> {
    judged::findings(scored, settings).into_iter().map(|finding| finding.class).collect()
}
