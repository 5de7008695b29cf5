//! The report: one HTML file that needs no network.
//!
//! This module gathers a stored evaluation into JSON (`page/types.d.ts` describes it), and the
//! scripts in `page/` draw that. Nothing is measured here.

mod background;
mod evaluation;
mod frames;
mod timeline;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use self::evaluation::Gathered;
use crate::compare::{Comparison, GateResult};
use crate::evaluate::DEFINITIONS;
use crate::lake::{Artifact, Lake};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/style.css");
/// They share one scope, so each comes after those that it uses.
const SCRIPTS: [&str; 7] = [
    include_str!("page/elements.js"),
    include_str!("page/chart.js"),
    include_str!("page/timeline.js"),
    include_str!("page/viewer.js"),
    include_str!("page/verdict.js"),
    include_str!("page/evidence.js"),
    include_str!("page/page.js"),
];

pub struct Report<'a> {
    pub name: &'a str,
    pub evaluation: &'a Artifact,
    pub gates: &'a [GateResult],
    /// With `evaluation` as its candidate.
    pub comparison: Option<&'a Comparison>,
}

impl Report<'_> {
    pub fn write(&self, lake: &Lake, path: &Path) -> Result<()> {
        check_path(path)?;
        let page = page(&self.data(lake)?);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, page))
            .with_context(|| format!("cannot write the report {}", path.display()))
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
            warnings.push(format!("there are no thumbnails: {error:#}"));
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
            "provenance": background::provenance(lake, roots),
        }))
    }
}

/// Keeps a slip of the hand from replacing a file that is no report.
pub fn check_path(path: &Path) -> Result<()> {
    let is_html = path
        .extension()
        .is_some_and(|ending| ["html", "htm"].iter().any(|html| ending.eq_ignore_ascii_case(html)));
    ensure!(
        is_html || !path.is_file(),
        "{} exists and is not named .html, so it is not replaced",
        path.display()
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
