//! Writes an evaluation's tables, and reads its frames back.

mod bins;
mod content_hash;
mod evaluated_frames;
mod events;
mod load;
mod metrics;
mod review_queue;
mod risk_coverage;
mod segments;
mod video_counts;

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use endolake_frames::Scored;
use endolake_lake::Draft;

pub use self::content_hash::content_hash;
pub use self::events::EventTables;
pub use self::load::load;
pub use self::segments::segment_batches;
pub use self::video_counts::VideoCounts;
use crate::checks::check_classes;
use crate::estimate::confusion;
use crate::evaluation::Evaluation;
use crate::judged::JudgedFrames;
use crate::rules::sweep;
use crate::settings::Settings;
use crate::sql::columns::counts;
use crate::sql::{Engine, Query};
use crate::summary::{GroupMetrics, Summary};

/// Evaluates and writes every table, working out those that the summary does not need.
pub fn evaluate_and_store(
    scored: &Scored,
    settings: &Settings,
    engine: &Engine,
    draft: &mut Draft,
) -> Result<Summary> {
    check_classes(scored, settings.roles())?;
    let mut event_tables = EventTables::default();
    let evaluation = Evaluation::new(scored, settings, engine, Some(&mut event_tables))?;
    let (frames, summary) = (&evaluation.frames, Summary::new(&evaluation));
    let (written, review_queue) =
        rayon::join(|| evaluated_frames::write(frames, draft), || review_queue::review_queue(frames));
    written?;
    let [alert_events, uncertainty_bins] =
        engine.run(frames, ["alert_events", "uncertainty_bins"].map(Query::of_file))?;
    let alert_events = alert_events.iter().filter(|events| events.num_rows() > 0);
    let alert_events: Vec<_> =
        alert_events.map(|events| with_video_names(events, frames)).collect::<Result<_>>()?;
    draft.write_batches("alert_events", &alert_events)?;
    draft.write_rows("video_counts", video_counts::video_counts(frames))?;
    draft.write_rows("review_queue", review_queue)?;
    if frames.has_labels() {
        event_tables.write(draft)?;
        draft.write_rows("label_runs", &scored.unscored.label_runs)?;
        store_what_needs_labels(&evaluation, &summary, draft, &uncertainty_bins)?;
    }
    Ok(summary)
}

fn store_what_needs_labels(
    evaluation: &Evaluation,
    summary: &Summary,
    draft: &mut Draft,
    uncertainty_bins: &[RecordBatch],
) -> Result<()> {
    let Evaluation { frames, measurements, .. } = evaluation;
    let has_scores = frames.why_unranked.is_none() && frames.judges_lesions();
    // Each of these keeps one core busy for most of its time.
    let ((groups, risk_coverage), (curves, trials)) = rayon::join(
        || {
            rayon::join(
                || metrics::standard_groups(evaluation),
                || has_scores.then(|| risk_coverage::risk_coverage(frames)),
            )
        },
        || {
            rayon::join(
                || measurements.ranking.curves(&frames.cells, |score| frames.probability_of(score)),
                || sweep(frames, measurements, &[]),
            )
        },
    );
    draft.write_batches("segments", &segment_batches(frames, &measurements.segments)?)?;
    draft.write_rows(
        "metrics",
        summary.rows().into_iter().chain(groups.iter().flat_map(GroupMetrics::rows)),
    )?;
    draft.write_rows("class_metrics", &summary.classes)?;
    draft.write_rows("confusion", confusion(frames, measurements))?;
    let (calibration, uncertainty) =
        (bins::calibration_bins(frames, measurements), bins::uncertainty_bins(uncertainty_bins)?);
    draft.write_rows("calibration_bins", calibration.into_iter().filter(|_| has_scores))?;
    draft.write_rows("uncertainty_bins", uncertainty.into_iter().filter(|_| has_scores))?;
    draft.write_rows("abstention", &summary.abstention)?;
    draft.write_rows("risk_coverage", risk_coverage.unwrap_or_default())?;
    draft.write_rows("curves", curves)?;
    draft.write_rows("sweep", trials.iter().map(|trial| trial.row(frames)))
}

/// Puts names in place of the numbers in a result's `video_id`.
fn with_video_names(result: &RecordBatch, frames: &JudgedFrames) -> Result<RecordBatch> {
    let [videos] = counts(result, ["video_id"])?;
    let names: ArrayRef =
        Arc::new(StringArray::from_iter_values(videos.iter().map(|&video| frames.timeline.video_id(video))));
    let columns = result.schema_ref().fields().iter().zip(result.columns());
    let named = columns.map(|(field, column)| {
        (field.name(), if field.name() == "video_id" { &names } else { column }.clone())
    });
    Ok(RecordBatch::try_from_iter(named)?)
}
