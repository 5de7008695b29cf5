//! What stays open about a model: whether endolake runs the network that its owner ships.

use anyhow::Result;
use endolake_frames::{Check, Checks, Code, kind};
use endolake_io::text;
use endolake_lake::Lake;
use serde::{Deserialize, Serialize};

use super::card::{PROOF, Usage, unverified};
use super::stored::Model;

/// How a model's scores compared with its owner's. It is stored under the model's id.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    pub frames: usize,
    /// In probability.
    pub largest_difference: f64,
    /// `None` when they agree.
    pub disagreement: Option<String>,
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
                checks.extend(self.card.usage.needed_std().map(|std| {
                    let seen = "the graph normalises its own input, and `mean` and `std` do so a second time";
                    Check::block(
                        Code::UnverifiedModel,
                        seen,
                        format!("give --mean 0,0,0 --std {std},{std},{std}, or {PROOF}"),
                    )
                }));
                checks.extend((!assumed.is_empty()).then(|| {
                    let seen = format!(
                        "no configuration of the weights settles these, so they are assumed: {}",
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
