//! What a dataset's audit means for the work that follows it.

use std::fmt;

use anyhow::Result;

use crate::audit::{self, AuditSummary};
use crate::dataset::Dataset;
use crate::lake::{Built, Lake};
use crate::text;

/// The error of a dataset whose splits share videos or patients without leave. Its exit status is 1.
#[derive(Debug)]
pub struct Leaks {
    dataset: String,
    shared: String,
}

impl fmt::Display for Leaks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "the splits of the dataset `{}` share {}, which would flatter every result. \
             Split by video or patient, or accept this with `allow_leakage = true` (ingest --allow-leakage)",
            self.dataset, self.shared
        )
    }
}

impl std::error::Error for Leaks {}

/// A dataset that has passed its audit.
#[derive(Clone)]
pub struct Audited {
    pub dataset: Dataset,
    pub audit: Built,
    /// A line for each kind of finding, repeated with every evaluation on the dataset.
    pub caveats: Vec<String>,
    /// The first of those lines, about shared videos and patients. They also stay with a model trained on it.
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
    let caveats = summary.warnings();
    Ok(Audited { dataset, audit: built, leaks: caveats[..shared.len()].to_vec(), caveats })
}
