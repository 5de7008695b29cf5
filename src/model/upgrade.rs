//! The cards of models that earlier releases stored.

use endolake_frames::{Check, Code};
use endolake_lake::Artifact;

use super::card::{ModelCard, PREPROCESSING_SETTINGS, PROOF, Usage, unverified};

/// Reads what a card from before there were checks says in plain text.
pub fn upgrade(artifact: &Artifact, usage: &mut Usage) {
    let doubts =
        artifact.details["doubts"].as_array().into_iter().flatten().filter_map(|doubt| doubt.as_str());
    usage.checks.extend(doubts.map(unverified));
    for line in std::mem::take(&mut usage.choices) {
        if line.starts_with("no configuration") {
            let is_named = |name: &&str| line.contains(&format!("`{name}`"));
            usage.assumed = PREPROCESSING_SETTINGS.into_iter().filter(is_named).map(str::to_owned).collect();
        } else if line.contains("assumed") {
            usage.checks.push(unverified(&line));
        } else {
            usage.choices.push(line);
        }
    }
    if artifact.details["preprocessing"]["filter"].is_null() {
        usage.choices.push("it was stored with a resizer that is up to one grey level off; give `fit` again for an OOD detector".to_owned());
    }
    // The first release read no configuration, and kept no word of what it assumed.
    if artifact.recipe.logic == "1" && artifact.recipe.inputs.contains_key("weights") {
        let is_unstated = |name: &&str| artifact.recipe.settings[name].is_null();
        usage.assumed = PREPROCESSING_SETTINGS.into_iter().filter(is_unstated).map(str::to_owned).collect();
    }
}

/// The doubt about a graph or a transformer that was imported before every setting of its files was read.
pub fn unread_settings(artifact: &Artifact, card: &ModelCard) -> Option<Check> {
    let is_early = artifact.recipe.logic == "2" && artifact.recipe.inputs.contains_key("weights");
    (is_early && card.architecture.is_some()).then(|| {
        let seen = "an earlier release imported it, and may have passed over settings in its files";
        Check::block(Code::UnverifiedModel, seen, format!("give `infer` its file again, or {PROOF}"))
    })
}
