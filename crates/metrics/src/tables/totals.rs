//! The tables that are about all the videos together.

use anyhow::Result;
use endolake_lake::Draft;

use crate::evaluation::Evaluation;
use crate::summary::{GroupMetrics, Summary};

pub fn write_totals(evaluation: &Evaluation, summary: &Summary, draft: &mut Draft) -> Result<()> {
    let Evaluation { study, tally, groups, charts, .. } = evaluation;
    draft.write_rows("review_queue", tally.review.queue())?;
    if !study.has_labels {
        return Ok(());
    }
    let (mut metrics, definitions) = (draft.table("metrics")?, study.settings().definitions());
    metrics.write_rows(summary.rows())?;
    for groups in groups[summary.groups.len()..].chunks(256) {
        metrics.write_rows(
            Vec::from_iter(groups.iter().map(|group| GroupMetrics::new(&definitions, group)))
                .iter()
                .flat_map(GroupMetrics::rows),
        )?;
    }
    metrics.finish()?;
    draft.write_rows("froc", &charts.froc)?;
    draft.write_rows("class_metrics", &summary.classes)?;
    draft.write_rows("confusion", tally.confusion.rows())?;
    let problem = &study.any_lesion;
    if problem.why_unranked().is_none() && problem.judges_lesions() && !problem.is_of_detector {
        draft.write_rows("calibration_bins", tally.bins.calibration(problem.settings.bins))?;
        draft.write_rows("uncertainty_bins", tally.bins.uncertainty())?;
    }
    draft.write_rows("quality_bins", tally.quality_bins.rows())?;
    draft.write_rows("abstention", &summary.abstention)?;
    draft.write_rows("risk_coverage", &charts.risk_coverage)?;
    draft.write_rows("curves", &charts.curves)?;
    draft.write_rows("sweep", tally.sweep.rows(problem, summary.is_smoothed))
}
