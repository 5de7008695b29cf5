//! What a dataset's audit means for the work that follows it.

use anyhow::Result;
use endolake_io::text;
use endolake_lake::{Built, Lake};

use crate::audit::{self, AuditSummary, Check};
use crate::dataset::Dataset;

/// The error of a dataset whose splits share videos or patients without leave. Its exit status is 1.
#[derive(Debug, thiserror::Error)]
#[error(
    "the splits of the dataset `{dataset}` share {shared}, which would flatter every result. \
     Split by video or patient, or accept this with `allow_leakage = true` (ingest --allow-leakage)"
)]
pub struct Leaks {
    dataset: String,
    shared: String,
}

/// A dataset that has passed its audit.
#[derive(Clone)]
pub struct Audited {
    pub dataset: Dataset,
    pub audit: Built,
    /// A line for each kind of finding, repeated with every evaluation on the dataset.
    pub caveats: Vec<String>,
    /// Those of the lines that are about shared videos and patients. They also stay with a model trained on it.
    pub leaks: Vec<String>,
}

pub fn check(lake: &Lake, dataset: Dataset) -> Result<Audited> {
    let built = audit::run(lake, &dataset.name, &dataset.artifact)?;
    let summary: AuditSummary = built.artifact.details()?;
    let shared: Vec<String> = [("video", &summary.shared_videos), ("patient", &summary.shared_patients)]
        .into_iter()
        .filter(|(_, ids)| !ids.is_empty())
        .map(|(noun, ids)| format!("{} ({})", text::count(ids.len(), noun), text::list(ids)))
        .collect();
    if !shared.is_empty() && !dataset.summary.allow_leakage {
        return Err(Leaks { dataset: dataset.name.clone(), shared: shared.join(" and ") }.into());
    }
    let leaks = summary
        .caveats()
        .into_iter()
        .filter(|caveat| matches!(caveat.kind, Check::SharedVideo | Check::SharedPatient));
    Ok(Audited {
        dataset,
        audit: built,
        leaks: leaks.map(|caveat| caveat.line).collect(),
        caveats: summary.warnings(),
    })
}
