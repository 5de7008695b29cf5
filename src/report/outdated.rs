//! Marks the report that a run is about to replace, so that it cannot pass for current if the run breaks or is killed.

use std::io::Write;

use anyhow::Result;
use endolake_io::{Location, describe_error};
use endolake_lake::Lake;
use serde_json::{Value, json};

use super::{LARGEST_PAGE_BYTES, Report};

const TITLE: &str = "<title>endolake report</title>";
const BODY: &str = "<body>";
const DATA: &str = "id=\"data\">";
const NOTICE: &str = "<p id=\"outdated\" role=\"alert\" \
style=\"position:sticky;top:0;z-index:99;max-width:none;margin:0;padding:1em;background:#a50e0e;color:#fff;font-weight:bold\">\
Out of date. A later run set out to replace this report, and broke or has not finished. Do not rely on this verdict.</p>";

/// Puts a notice at the top of the report that is at `location`. Any other file is left alone.
pub fn mark_outdated(location: &Location) {
    let Some(page) = read_report(location).filter(|page| !is_marked(page)) else { return };
    let Err(error) = rewrite(location, &page.replacen(BODY, &format!("{BODY}{NOTICE}"), 1)) else { return };
    // A full disk breaks the run too, and still allows a rename.
    let is_moved = matches!(location, Location::Local(path)
        if std::fs::rename(path, path.with_extension("outdated.html")).is_ok());
    if !is_moved {
        tracing::warn!("the earlier report still looks current: {}", describe_error(&error));
    }
}

/// Takes the notice off a report whose results a run has found unchanged.
pub fn mark_current(location: &Location) -> Result<()> {
    read_report(location).map_or(Ok(()), |page| remove_notice(location, &page))
}

impl Report<'_> {
    /// Makes a report that is at `location` current. Returns whether it showed another verdict, and was drawn again.
    pub fn uphold(&self, lake: &Lake, location: &Location) -> Result<bool> {
        let Some(page) = read_report(location) else { return Ok(false) };
        let data = page.rsplit_once(DATA).and_then(|(_, rest)| rest.split_once("</script>"));
        let shown: Value = data.and_then(|(data, _)| data.parse().ok()).unwrap_or_default();
        let shown_gates = shown["gates"].as_array().into_iter().flatten().map(|gate| gate["gate"].as_str());
        // A report of the first releases has gates, and no word for their outcome.
        let is_same = page.contains(&self.evaluation.id)
            && shown_gates.eq(self.verdict.gates.iter().map(|gate| Some(gate.gate.as_str())))
            && shown.get("verdict").is_none_or(|outcome| *outcome == json!(self.verdict.outcome()));
        if is_same { remove_notice(location, &page) } else { self.write(lake, location) }?;
        Ok(!is_same)
    }
}

fn remove_notice(location: &Location, page: &str) -> Result<()> {
    if is_marked(page) { rewrite(location, &page.replacen(NOTICE, "", 1)) } else { Ok(()) }
}

fn is_marked(page: &str) -> bool {
    page.split_once(BODY).is_some_and(|(_, body)| body.starts_with(NOTICE))
}

fn read_report(location: &Location) -> Option<String> {
    // Reading a pipe or a terminal would wait for ever.
    if !matches!(location, Location::Local(path) if path.is_file() && !path.starts_with("/dev"))
        && !location.is_in_bucket()
    {
        return None;
    }
    let page = String::from_utf8(location.read(LARGEST_PAGE_BYTES).ok()?).ok()?;
    page.contains(TITLE).then_some(page)
}

/// A local file keeps its time, which is that of its results.
fn rewrite(location: &Location, page: &str) -> Result<()> {
    let written = (!location.is_in_bucket()).then(|| location.modified()).transpose()?;
    location.write(|file| {
        file.write_all(page.as_bytes())?;
        Ok(written.map_or(Ok(()), |time| file.set_modified(time))?)
    })
}
