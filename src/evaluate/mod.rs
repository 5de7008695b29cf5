//! Scored frames to metrics with intervals.
//!
//! [`measured`] makes one pass over the frames: it applies the alert rule, runs the queries in `sql/`
//! and sorts the scores. [`estimate`] then applies the formulas of [`definitions`] to any group,
//! and to each bootstrap draw, without another query.

mod abstention;
mod alerts;
mod bootstrap;
mod cells;
mod definitions;
mod estimate;
mod evaluated_frames;
mod fit;
mod groups;
mod judged_frames;
mod measured;
mod multiclass;
mod queries;
mod ranking;
mod review;
mod segments;
mod settings;
mod sorted;
mod store;
mod summary;
mod sums;
mod sweep;

use std::collections::BTreeSet;

use anyhow::Result;

pub use self::abstention::Abstention;
pub use self::alerts::{AlertRule, most_common_step};
pub use self::bootstrap::{Estimate, FEWEST_CLUSTERS};
pub use self::definitions::{Better, DEFINITIONS, Definition, definition};
pub use self::evaluated_frames::{content_hash, load};
pub use self::fit::{RuleGoal, ThresholdGoal, fit_rule, fit_threshold};
use self::measured::Measured;
pub use self::queries::Engine;
pub use self::segments::Segment;
pub use self::settings::{Abstain, DEFAULT_DRAWS, MaxGap, Settings, parse_value};
pub use self::store::VideoCounts;
pub use self::summary::{GroupMetrics, Metric, Summary, interval_warnings};
use crate::classes::normal_mask;
use crate::scored::Scored;

/// Raise this when the Rust code would store other results for the same frames and settings.
const LOGIC_VERSION: u32 = 1;

/// What an evaluation's fingerprint depends on, besides its frames and settings.
pub fn logic_version() -> String {
    format!("{LOGIC_VERSION}\n{}", queries::ALL.concat())
}

pub struct Evaluation<'a> {
    measured: Measured<'a>,
    pub summary: Summary,
}

/// Frames with no labels at all are valid: they give alerts, and no metrics.
pub fn evaluate<'a>(scored: &'a Scored, settings: &Settings, engine: &Engine) -> Result<Evaluation<'a>> {
    check_classes(scored, &settings.normal)?;
    let measured = Measured::new(scored, settings, engine)?;
    let summary = Summary::new(&measured)?;
    Ok(Evaluation { measured, summary })
}

/// The overall metrics with their draws, in the order of [`DEFINITIONS`], and every segment.
/// For frames that have been evaluated before, perhaps among others.
pub fn reevaluate(scored: &Scored, settings: &Settings) -> Result<(Vec<Estimate>, Vec<Segment>)> {
    let measured = Measured::new(scored, &Settings { by: Vec::new(), ..settings.clone() }, &Engine::Local)?;
    let overall = measured.estimate(&[measured.overall()])?.remove(0);
    let segments = measured.segments.iter().map(|tally| measured.name_segment(tally));
    Ok((overall.metrics, segments.collect()))
}

/// Refuses labels of which none is normal, which is most often a matter of spelling.
fn check_classes(scored: &Scored, normal: &[String]) -> Result<()> {
    let mut classes: BTreeSet<String> = scored.labels.values.iter().flatten().cloned().collect();
    if !classes.is_empty() {
        classes.extend(scored.class_scores.iter().flat_map(|scores| scores.classes.clone()));
        normal_mask(&Vec::from_iter(classes), normal)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scored::{ABSENT, Coded};

    /// One video, from each frame's truth as `0` or `1` and its probability in tenths.
    pub fn video(truths: &str, tenths: &str) -> Scored {
        let digits = |text: &str| text.chars().filter_map(|digit| digit.to_digit(10)).collect::<Vec<_>>();
        let codes = digits(truths);
        Scored {
            video: Coded { values: vec!["v".into()], codes: vec![0; codes.len()] },
            frame_number: (0..codes.len() as i64).collect(),
            patient: Coded { values: Vec::new(), codes: vec![ABSENT; codes.len()] },
            p_lesion: digits(tenths).into_iter().map(|tenths| f64::from(tenths) / 10.0).collect(),
            labels: Coded { values: vec![vec!["normal".into()], vec!["lesion".into()]], codes },
            ..Scored::default()
        }
    }

    #[test]
    fn frames_with_no_labels_give_alert_events_and_load_back_unchanged() {
        use crate::lake::{Kind, Lake, Recipe};

        let mut scored = video("00000", "19919");
        scored.labels = Coded { values: Vec::new(), codes: vec![ABSENT; 5] };
        scored.is_ood = Some(vec![false, false, false, false, true]);
        scored.lesion_logit = Some(vec![-2.0, 2.0, f64::INFINITY, -2.0, 2.0]);
        let light = Coded { values: vec!["dim".to_owned()], codes: vec![ABSENT, 0, ABSENT, 0, ABSENT] };
        scored.attributes = vec![("light".to_owned(), light)];
        let settings = Settings { abstain: Some(Abstain::Suppress), ..Settings::default() };

        let folder = tempfile::tempdir().unwrap();
        let lake = Lake::create(folder.path().to_str().unwrap()).unwrap();
        let store = |draft: &mut _| evaluate(&scored, &settings, &Engine::Local)?.store(draft);
        let artifact = lake.build(Recipe::new(Kind::Evaluation, "test"), store).unwrap().artifact;

        let tables: Vec<_> =
            artifact.files.iter().map(|file| (file.name.as_str(), file.rows.unwrap())).collect();
        assert_eq!(
            tables,
            [("evaluated_frames", 5), ("alert_events", 1), ("video_counts", 1), ("review_queue", 1)]
        );
        let summary: Summary = artifact.details().unwrap();
        assert_eq!((summary.metrics.len(), summary.counts.alerts), (0, 2));
        assert_eq!(load(&lake, &artifact).unwrap(), (scored, settings.as_used().unwrap()));
    }
}
