//! What a dataset's audit means for the work that follows it.

use anyhow::Result;
use endolake_frames::Checks;
use endolake_io::text;
use endolake_lake::{Built, Lake};

use crate::audit::{self, AuditSummary};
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
    pub findings: AuditSummary,
}

impl Audited {
    /// Those of the dataset and of its audit, which every result on the dataset repeats.
    pub fn checks(&self) -> Checks {
        self.dataset.summary.checks.iter().cloned().chain(self.findings.notes()).collect()
    }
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
    Ok(Audited { dataset, audit: built, findings: summary })
}
