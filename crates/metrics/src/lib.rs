//! Scored frames to metrics with intervals, and the lake as SQL tables.
//!
//! An evaluation has three steps, each of which reads only those before it:
//!
//! 1. `judged` applies the alert rule and finds each frame's truth.
//! 2. `measure` makes one pass over those frames: it runs the queries in `sql/`, and sorts the scores.
//! 3. `estimate` applies the formulas of `definitions` to any group and bootstrap draw, with no further query.
//!
//! `rules` tries other alert rules, `tables` stores an evaluation, and [`compare`] sets two side by side.

pub mod compare;
mod definitions;
mod estimate;
mod judged;
mod measure;
mod rules;
mod schemas;
mod settings;
pub mod sql;
mod summary;
mod tables;
#[cfg(test)]
mod tests;
mod warnings;

use anyhow::Result;
use endolake_frames::Scored;
use endolake_io::hash::sha256;

pub use self::definitions::{Better, DEFINITIONS, Definition, SEGMENT_METRICS, SegmentKind, definition};
use self::estimate::{Estimate, Group, estimate};
pub use self::judged::{AlertRule, most_common_step};
use self::judged::{JudgedFrames, check_classes};
use self::measure::Measurements;
pub use self::measure::Segment;
pub use self::rules::{Abstention, RuleGoal, ThresholdGoal, fit_rule, fit_threshold};
pub use self::schemas::TABLES;
pub use self::settings::{Abstain, DEFAULT_DRAWS, MaxGap, Settings, parse_value};
pub use self::sql::Engine;
pub use self::summary::{GroupMetrics, Metric, Summary};
pub use self::tables::{content_hash, load};

/// Raise this when the Rust code would store other results for the same frames and settings.
const LOGIC_VERSION: u32 = 2;

/// What an evaluation's fingerprint depends on, besides its frames and settings.
pub fn logic_version() -> String {
    let queries: String = sql::FILES.iter().map(|(_, query)| *query).collect();
    sha256(format!("{LOGIC_VERSION}\n{queries}"))
}

pub struct Evaluation<'a> {
    frames: JudgedFrames<'a>,
    measurements: Measurements,
    engine: Engine,
    pub summary: Summary,
}

/// Frames with no labels at all are valid: they give alerts, and no metrics.
pub fn evaluate<'a>(scored: &'a Scored, settings: &Settings, engine: &Engine) -> Result<Evaluation<'a>> {
    check_classes(scored, &settings.normal)?;
    let frames = JudgedFrames::new(scored, settings)?;
    let measurements = Measurements::new(&frames, engine)?;
    let summary = Summary::new(&frames, &measurements);
    Ok(Evaluation { frames, measurements, engine: engine.clone(), summary })
}

/// The metrics of all labelled frames alone, for frames whose classes are known to be right.
pub fn overall_metrics(scored: &Scored, settings: &Settings) -> Result<Vec<Metric>> {
    Ok(Metric::all(&reevaluate(scored, settings)?.0))
}

/// The overall metrics with their draws, and every segment.
fn reevaluate(scored: &Scored, settings: &Settings) -> Result<(Vec<Estimate>, Vec<Segment>)> {
    let frames = JudgedFrames::new(scored, &Settings { by: Vec::new(), ..settings.clone() })?;
    let measurements = Measurements::new(&frames, &Engine::Local)?;
    let overall =
        estimate(&frames, &measurements, &[Group::overall(&frames, &measurements.segments)]).remove(0);
    Ok((overall.metrics, measurements.segments.iter().map(|segment| segment.named(&frames)).collect()))
}
