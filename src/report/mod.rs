//! The report: one HTML file that needs no network.
//!
//! This module gathers a stored evaluation into JSON (`page/types.d.ts` describes it), and the
//! scripts in `page/` draw that. Nothing is measured here.

mod background;
mod evaluation;
mod frames;
mod timeline;

use std::io::Write;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use endolake_io::file_types::has_extension;
use endolake_io::hash::sha256;
use endolake_io::{Location, describe_error};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::DEFINITIONS;
use endolake_metrics::compare::{Comparison, GateResult};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use self::evaluation::Gathered;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/style.css");
/// They share one scope, so each comes after those that it uses.
const SCRIPTS: [&str; 8] = [
    include_str!("page/elements.js"),
    include_str!("page/chart.js"),
    include_str!("page/timeline.js"),
    include_str!("page/viewer.js"),
    include_str!("page/verdict.js"),
    include_str!("page/evidence.js"),
    include_str!("page/monitoring.js"),
    include_str!("page/page.js"),
];

const LARGEST_PAGE_BYTES: u64 = 1 << 30;

pub struct Report<'a> {
    pub name: &'a str,
    pub evaluation: &'a Artifact,
    pub gates: &'a [GateResult],
    /// With `evaluation` as its candidate.
    pub comparison: Option<&'a Comparison>,
    /// The rows of `history`, for a series of releases.
    pub history: &'a [Value],
}

impl Report<'_> {
    pub fn write(&self, lake: &Lake, location: &Location) -> Result<()> {
        check_path(location)?;
        let page = page(&self.data(lake)?);
        location.write(|file| Ok(file.write_all(page.as_bytes())?))
    }

    /// Whether the file is a report of the same results.
    pub fn is_at(&self, location: &Location) -> bool {
        location
            .read(LARGEST_PAGE_BYTES)
            .is_ok_and(|page| String::from_utf8_lossy(&page).contains(&self.fingerprint()))
    }

    fn fingerprint(&self) -> String {
        let Self { name, evaluation, gates, comparison, history } = self;
        let baseline = comparison.map(|comparison| &comparison.baseline);
        sha256(
            json!([env!("CARGO_PKG_VERSION"), name, evaluation.id, gates, baseline, history.len()])
                .to_string(),
        )
    }

    fn data(&self, lake: &Lake) -> Result<Value> {
        let sides = 1 + usize::from(self.comparison.is_some());
        let Gathered { view, mut warnings, mistakes } =
            evaluation::gather(lake, self.name, self.evaluation, sides)?;
        let mut roots = vec![self.evaluation.clone()];
        let mut comparison_view = Value::Null;
        if let Some(comparison) = self.comparison {
            let artifact = lake.artifact(&comparison.baseline.artifact)?;
            let baseline = evaluation::gather(lake, &comparison.baseline.name, &artifact, sides)?;
            warnings =
                comparison.unlike.iter().map(|unlike| format!("not like for like: {unlike}")).collect();
            warnings.extend_from_slice(&comparison.warnings);
            comparison_view = evaluation::comparison_view(comparison, baseline.view);
            roots.push(artifact);
        }
        let worst_frames = frames::with_thumbnails(lake, self.evaluation, mistakes).unwrap_or_else(|error| {
            // The frames may have moved since, and the rest of the report does not need them.
            warnings.push(format!("there are no thumbnails: {}", describe_error(&error)));
            Vec::new()
        });
        let meanings: Map<_, _> =
            DEFINITIONS.iter().map(|metric| (metric.name.to_owned(), metric.meaning.into())).collect();
        Ok(json!({
            "program": concat!("endolake ", env!("CARGO_PKG_VERSION")),
            "command": background::command_line(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned())),
            "meanings": meanings,
            "gates": self.gates,
            "warnings": warnings,
            "evaluation": view,
            "comparison": comparison_view,
            "worst_frames": worst_frames,
            "training": background::training(lake, self.evaluation)?,
            "ood": background::ood(lake, self.evaluation)?,
            "audits": background::audits(lake, self.evaluation)?,
            "provenance": background::provenance(lake, roots)?,
            "history": self.history,
            "fingerprint": self.fingerprint(),
        }))
    }
}

/// Keeps a slip of the hand from replacing a file that is no report.
pub fn check_path(location: &Location) -> Result<()> {
    let may_exist = !matches!(location, Location::Local(path) if !path.is_file());
    ensure!(
        has_extension(&location.file_name(), &["html", "htm"]) || !may_exist,
        "{location} is not named .html, so it is not replaced by a report"
    );
    Ok(())
}

fn page(data: &Value) -> String {
    // A checkout on Windows may have other line ends, which a browser drops before it checks the hash.
    let script = SCRIPTS.concat().replace('\r', "");
    PAGE.replace("{{style}}", STYLE)
        .replace("{{script_hash}}", &BASE64.encode(Sha256::digest(&script)))
        .replace("{{script}}", &script)
        // Last, so that no user's text is taken for a placeholder. Without `<` it cannot end its element.
        .replace("{{data}}", &data.to_string().replace('<', "\\u003c"))
}
