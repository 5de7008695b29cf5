//! Where a pipeline's reports go, and which of them a run marks as out of date until it has judged them again.

use anyhow::Result;
use endolake_io::Location;

use super::document;
use super::file::{EvaluationEntry, Named, Pipeline};
use crate::report::mark_outdated;

/// Evaluations that name one report, as the points of a grid and releases do, each get `REPORT-NAME.html`.
pub fn give_own_reports(entries: &mut Named<EvaluationEntry>) -> Result<()> {
    let reports: Vec<Location> = entries.iter().filter_map(|(_, entry)| entry.report.clone()).collect();
    for (name, entry) in entries {
        let is_release = entry.series.as_ref().is_some_and(|series| series != name);
        let is_shared = |report: &&mut Location| {
            is_release || reports.iter().filter(|other| *other == &**report).count() > 1
        };
        if let Some(report) = entry.report.as_mut().filter(is_shared) {
            *report = report.parent()?.join(&format!("{}.html", own_stem(report, name)));
        }
    }
    Ok(())
}

fn own_stem(report: &Location, evaluation: &str) -> String {
    let file = report.file_name();
    format!("{}-{evaluation}", file.rsplit_once('.').map_or(&*file, |(stem, _)| stem))
}

impl Pipeline {
    /// The reports of releases that `keep_latest` lets rest are not marked, since no run replaces them.
    pub fn mark_reports_outdated(&self) {
        for (name, entry) in &self.evaluations {
            if self.releases_of("evaluations", name).iter().all(|release| release.is_recent) {
                entry.report.iter().for_each(mark_outdated);
            }
        }
    }
}

/// For a pipeline that does not load: marks the reports that its text names, as far as that is TOML.
pub fn mark_named_reports(file: &Location, changes: &[String]) {
    let (Ok(mut table), Ok(folder)) = (document::read(file), file.parent()) else { return };
    changes.iter().for_each(|change| _ = document::set(&mut table, change));
    let evaluations = table.get("evaluations").and_then(toml::Value::as_table).into_iter().flatten();
    for (name, entry) in evaluations {
        let Some(mut report) = entry.get("report").and_then(toml::Value::as_str).map(Location::parse) else {
            continue;
        };
        report.resolve(&folder);
        mark_outdated(&report);
        // An entry that shares the report has `STEM.html`. Its releases and grid points have `STEM,POINT.html`.
        let (stem, Ok(reports)) = (own_stem(&report, name), report.parent()) else { continue };
        for other in reports.children().unwrap_or_default() {
            if other.strip_prefix(&stem).is_some_and(|rest| rest == ".html" || rest.starts_with(',')) {
                mark_outdated(&reports.join(&other));
            }
        }
    }
}
