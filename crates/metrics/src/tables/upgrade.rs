//! Reads an evaluation from before there were checks as it would be stored today.

use endolake_lake::Artifact;

use crate::checks::training_rows;
use crate::parts::Parts;
use crate::settings::{Settings, UnscoredLesions};

fn is_from_before_checks(evaluation: &Artifact) -> bool {
    evaluation.details.get("checks").is_none()
}

/// Labels that came with the scores were then taken to be complete.
pub fn had_own_labels(evaluation: &Artifact) -> bool {
    is_from_before_checks(evaluation)
        && evaluation.recipe.settings["input"]["labels"].as_array().is_some_and(Vec::is_empty)
}

pub fn upgrade(evaluation: &Artifact, parts: &mut Parts, settings: &mut Settings) {
    if is_from_before_checks(evaluation) {
        // `apart` was then the default.
        settings.unscored.take_if(|unscored| *unscored == UnscoredLesions::Apart);
        parts.checks.extend(training_rows(&parts.overview));
    }
}
