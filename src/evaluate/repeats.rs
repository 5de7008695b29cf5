//! The mean of stored evaluations of the same frames.

use anyhow::{Result, ensure};
use endolake_frames::kind;
use endolake_lake::{Artifact, Built, Lake, Recipe};
use endolake_metrics::compare::store_mean;
use endolake_metrics::logic_version;
use itertools::Itertools;
use serde_json::json;

/// Each repeat has its name.
pub fn evaluate_repeats(lake: &Lake, repeats: &[(String, Artifact)]) -> Result<Built> {
    ensure!(
        repeats.len() > 1,
        "there is only one repeat, `{}`",
        repeats.iter().map(|(name, _)| name).join("")
    );
    let recipe = Recipe::new(kind::EVALUATION, &logic_version())
        .settings(&json!({"repeats": repeats.iter().map(|(name, _)| name).collect_vec()}))?;
    let recipe = (1..)
        .zip(repeats)
        .fold(recipe, |recipe, (number, (_, repeat))| recipe.input(&format!("repeat_{number}"), &repeat.id));
    lake.build(recipe, |draft| store_mean(lake, repeats, draft))
}
