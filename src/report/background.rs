//! What stands behind an evaluation: its model's training and OOD benchmarks, its data's audit, and its lineage.

use std::sync::LazyLock;

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::text::shell_word;
use endolake_lake::{Artifact, Kind, Lake};
use regex::Regex;
use serde_json::{Value, json};

use crate::audit::AuditSummary;

const AUDIT_FINDINGS_SHOWN: usize = 5000;

static URL_SECRETS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"://(?:[^/]*@)?([^?#]*)[^'\x22]*").expect("the pattern is valid"));

pub fn training(lake: &Lake, evaluation: &Artifact) -> Result<Vec<Value>> {
    match evaluation.recipe.inputs.get("model") {
        Some(model) => lake.read_rows(&lake.artifact(model)?, "training_epochs"),
        None => Ok(Vec::new()),
    }
}

pub fn ood(lake: &Lake, evaluation: &Artifact) -> Result<Vec<Value>> {
    let view = |(name, benchmark): (String, Artifact)| {
        let [metrics, histograms] =
            ["ood_metrics", "ood_histograms"].map(|table| lake.read_rows::<Value>(&benchmark, table));
        Ok(json!({"name": name, "metrics": metrics?, "histograms": histograms?}))
    };
    made_from(lake, kind::OOD, evaluation.recipe.inputs.get("model"))?.into_iter().map(view).collect()
}

pub fn audits(lake: &Lake, evaluation: &Artifact) -> Result<Vec<Value>> {
    let view = |(name, audit): (String, Artifact)| {
        let findings = lake.rows::<Value>(&audit, "audit_findings").take(AUDIT_FINDINGS_SHOWN);
        Ok(json!({
            "dataset": name,
            "warnings": audit.details::<AuditSummary>()?.notes().texts(),
            "findings": findings.collect::<Result<Vec<_>>>()?,
            "total": audit.files_of("audit_findings").filter_map(|file| file.rows).sum::<u64>(),
        }))
    };
    made_from(lake, kind::AUDIT, evaluation.recipe.inputs.get("dataset"))?.into_iter().map(view).collect()
}

/// For each name, its latest artifact that has `input` among its inputs.
fn made_from(lake: &Lake, kind: Kind, input: Option<&String>) -> Result<Vec<(String, Artifact)>> {
    let Some(input) = input else {
        return Ok(Vec::new());
    };
    let mut found = Vec::new();
    for name in lake.names(kind)? {
        let artifact = lake.latest_whole_where(kind, &name, |artifact| artifact.is_made_from(input))?;
        found.extend(artifact.map(|artifact| (name, artifact)));
    }
    Ok(found)
}

/// The recipes of the artifacts, and of all that went into them.
pub fn provenance(lake: &Lake, artifacts: Vec<Artifact>) -> Result<Vec<Value>> {
    let view = |Artifact { id, recipe, program_version, created_at, .. }| {
        json!({
            "kind": recipe.kind, "id": id, "created_at": created_at, "program_version": program_version,
            "inputs": recipe.inputs, "settings": recipe.settings,
        })
    };
    Ok(lake.lineage(artifacts)?.into_iter().map(view).collect())
}

/// The command as a shell takes it, without the parts of a URL that can hold a secret.
pub fn command_line(arguments: impl Iterator<Item = String>) -> String {
    let words =
        arguments.map(|argument| format!(" {}", shell_word(&URL_SECRETS.replace_all(&argument, "://$1"))));
    format!("endolake{}", words.collect::<String>())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_is_quoted_and_loses_its_secrets() {
        let words = ["eval", "https://me:p@ss@example.org/a.csv?token=abc", "--gate", "f1>=0.9", "it's"];
        let line = super::command_line(words.map(String::from).into_iter());
        assert_eq!(line, r"endolake eval https://example.org/a.csv --gate 'f1>=0.9' 'it'\''s'");
    }
}
