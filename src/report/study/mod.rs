//! The study report: a document for a reviewer. It has no script, and is laid out for paper.

mod accounts;
mod document;
mod methods;
mod results;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use endolake_io::Location;
use endolake_io::encoding::into_text;
use endolake_lake::{Lake, split_reference};
use endolake_metrics::compare::{Gate, Rejudging};
use serde::Deserialize;

use self::document::Document;
use super::{Report, check_path};
use crate::verdicts::Record;

const LARGEST_FILE_BYTES: u64 = 1 << 20;

/// What only the people behind a study can say.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StudyFile {
    device: String,
    version: String,
    intended_use: String,
    reference_standard: String,
    notes: Option<String>,
}

impl StudyFile {
    pub fn read(file: &Location) -> Result<Self> {
        let read = || {
            let study: Self = toml::from_str(&into_text(file.read(LARGEST_FILE_BYTES)?)?)?;
            let texts = [&study.device, &study.version, &study.intended_use, &study.reference_standard];
            ensure!(texts.iter().all(|text| !text.trim().is_empty()), "only `notes` may be empty");
            Ok(study)
        };
        read().with_context(|| format!("in the study file {file}"))
    }

    pub fn write(&self, report: &Report, lake: &Lake, location: &Location) -> Result<()> {
        check_path(location)?;
        let page = self.page(report, lake)?;
        location.write(|file| Ok(file.write_all(page.as_bytes())?))
    }

    fn page(&self, report: &Report, lake: &Lake) -> Result<String> {
        let Report { name, evaluation, verdict, .. } = *report;
        let gates: Vec<Gate> =
            verdict.gates.iter().map(|result| result.gate.parse()).collect::<Result<_>>()?;
        // So the document has today's metrics, and every group that a gate names.
        let summary = Rejudging::as_stored(&gates, &verdict.accepted).summary(lake, evaluation)?;
        ensure!(
            !summary.metrics.is_empty() && summary.settings.roles().has_lesions(),
            "a study report needs labelled frames, and a class that is a lesion"
        );
        let baseline =
            Record::latest(lake, name, evaluation, None)?.and_then(|record| record.baseline_reference());

        let mut document =
            Document::new(&format!("Standalone performance of {} {}", self.device, self.version));
        document.paragraph(&format!(
            "Evaluation {}@{}, made on {} by endolake {}.",
            split_reference(name).0,
            evaluation.id,
            evaluation.created_at.split('T').next().unwrap_or_default(),
            evaluation.program_version
        ));
        document.strong(&format!("{}.", verdict.headline()));
        document.section("The device and the study");
        let texts = [
            ("Device", Some(&self.device)),
            ("Version", Some(&self.version)),
            ("Intended use", Some(&self.intended_use)),
            ("Reference standard", Some(&self.reference_standard)),
            ("Notes", self.notes.as_ref()),
        ];
        document.terms(texts.into_iter().filter_map(|(term, text)| Some((term, text?.trim().to_owned()))));
        accounts::cohort(&mut document, &summary);
        accounts::left_out(&mut document, &summary, lake, evaluation)?;
        results::gates(&mut document, &gates, verdict, baseline.as_deref());
        results::metrics(&mut document, &summary);
        results::checks(&mut document, verdict);
        methods::methods(&mut document, &summary);
        methods::inputs(&mut document, lake, evaluation)?;
        Ok(document.finish())
    }
}
