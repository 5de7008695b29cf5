//! What stays open about a model: whether endolake runs the network that its owner ships.

use anyhow::Result;
use endolake_frames::{Check, Checks, Code, kind};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use serde::{Deserialize, Serialize};

use super::{Model, Usage};

/// The settings that are guessed when no configuration comes with the weights.
pub const PREPROCESSING_SETTINGS: [&str; 4] = ["size", "filter", "mean", "std"];
const PROOF: &str = "show with --reference that endolake gives your own code's scores";

/// How a model's scores compared with its owner's. It is stored under the model's id.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    pub frames: usize,
    /// In probability.
    pub largest_difference: f64,
    /// `None` when they agree.
    pub disagreement: Option<String>,
}

/// For a reason why the weights might not be read as they were trained.
pub fn unverified(seen: &str) -> Check {
    Check::block(Code::UnverifiedModel, seen, PROOF)
}

impl Model {
    /// Those that every result of the model repeats. `known` are left out.
    pub fn inherited_checks(&self, lake: &Lake, known: &Checks) -> Result<Checks> {
        let Usage { checks, assumed, .. } = &self.card.usage;
        let (doubts, leaks): (Vec<_>, Vec<_>) =
            checks.iter().cloned().partition(|check| check.code == Code::UnverifiedModel);
        let leaks = leaks.into_iter().filter(|leak| !known.contains(leak));
        let mut checks: Checks = leaks.map(|leak| leak.prefixed("in the model's training data, ")).collect();
        match lake
            .latest(kind::REFERENCE, &self.artifact.id)?
            .map(|proof| proof.details::<Proof>())
            .transpose()?
        {
            Some(Proof { disagreement: None, .. }) => {}
            Some(Proof { disagreement: Some(seen), .. }) => checks.push(unverified(&seen)),
            None if lake.is_latest_damaged(kind::REFERENCE, &self.artifact.id)? => {
                let seen = "the result of its `reference` was damaged, and may have been a disagreement";
                checks.push(Check::block(Code::UnverifiedModel, seen, PROOF));
            }
            None => {
                checks.extend(doubts);
                checks.extend((!assumed.is_empty()).then(|| {
                    let seen = format!(
                        "no configuration came with the weights, so these are assumed: {}",
                        text::list(assumed)
                    );
                    Check::block(
                        Code::UnverifiedModel,
                        seen,
                        format!("state each as it was in training, or {PROOF}"),
                    )
                }));
            }
        }
        Ok(checks)
    }
}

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
    // The first release read no configuration, and kept no word of what it assumed.
    if artifact.recipe.logic == "1" && artifact.recipe.inputs.contains_key("weights") {
        let is_unstated = |name: &&str| artifact.recipe.settings[name].is_null();
        usage.assumed = PREPROCESSING_SETTINGS.into_iter().filter(is_unstated).map(str::to_owned).collect();
    }
}
