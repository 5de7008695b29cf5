//! Where a pipeline's reports go, and which of them a run marks as out of date until it has judged them again.

use anyhow::Result;
use endolake_io::Location;

use super::document;
use super::entries::{EvaluationEntry, Pipeline};
use super::named::Named;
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
    /// Leaves out the older releases, which `keep_latest` may let rest.
    pub fn mark_reports_outdated(&self) {
        let recent = self.evaluations.iter().filter(|(name, _)| self.is_recent(name));
        recent.flat_map(|(_, entry)| &entry.report).for_each(mark_outdated);
    }

    pub(super) fn is_recent(&self, evaluation: &str) -> bool {
        self.releases_of("evaluations", evaluation).iter().all(|release| release.is_recent)
    }
}

/// For a pipeline that does not load: marks the reports that its text names, as far as that is TOML.
pub fn mark_named_reports(file: &Location, changes: &[String]) {
    let (Ok(mut table), Ok(folder)) = (document::read(file), file.parent()) else { return };
    changes.iter().for_each(|change| _ = document::set(&mut table, change));
    let sections = table.values().filter_map(toml::Value::as_table);
    let lets_releases_rest =
        sections.flat_map(|section| section.values()).any(|entry| entry.get("keep_latest").is_some());
    let evaluations = table.get("evaluations").and_then(toml::Value::as_table).into_iter().flatten();
    for (name, entry) in evaluations {
        let Some(mut report) = entry.get("report").and_then(toml::Value::as_str).map(Location::parse) else {
            continue;
        };
        report.resolve(&folder);
        mark_outdated(&report);
        // An entry that shares the report has `STEM.html`. Its releases and grid points have `STEM,POINT.html`.
        let (stem, Ok(reports)) = (own_stem(&report, name), report.parent()) else { continue };
        let is_own = |file: &String| {
            file.strip_prefix(&stem).is_some_and(|rest| rest == ".html" || rest.starts_with(','))
        };
        let own =
            reports.children().unwrap_or_default().into_iter().filter(is_own).map(|file| reports.join(&file));
        if lets_releases_rest {
            // No later run would take the notice off the older ones.
            own.max_by_key(|report| report.modified().ok()).iter().for_each(mark_outdated);
        } else {
            own.for_each(|report| mark_outdated(&report));
        }
    }
}
