//! What a user says of an evaluation, such as its epoch or its commit.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use endolake_io::hash::sha256;
use endolake_lake::{Artifact, Lake};
use serde::Serialize;
use serde_json::json;

#[derive(Serialize)]
pub struct Tags(BTreeMap<String, String>);

impl Tags {
    /// Each is `KEY=VALUE`.
    pub fn parse(pairs: &[String]) -> Result<Self> {
        let mut tags = BTreeMap::new();
        for pair in pairs {
            let (key, value) = pair
                .split_once('=')
                .map(|(key, value)| (key.trim(), value))
                .filter(|(key, _)| !key.is_empty())
                .with_context(|| format!("the tag `{pair}` is not KEY=VALUE, as in epoch=3"))?;
            ensure!(
                tags.insert(key.to_owned(), value.to_owned()).is_none(),
                "the tag `{key}` is given twice"
            );
        }
        Ok(Self(tags))
    }

    /// The evaluation with these tags, which shares the files of the one without. Other tags thus make another
    /// version of a name, and nothing is measured again.
    pub fn attach(&self, lake: &Lake, evaluation: &Artifact) -> Result<Artifact> {
        if self.0.is_empty() {
            return Ok(evaluation.clone());
        }
        let row = |(tag, value): (&String, &String)| {
            let number = value.trim().parse::<f64>().ok().filter(|number| number.is_finite());
            json!({"tag": tag, "value": value, "number": number})
        };
        let recipe = evaluation.recipe.clone().input("tags", sha256(json!(self).to_string()));
        let built = lake.build(recipe, |draft| {
            draft.include(evaluation);
            draft.write_rows("tags", self.0.iter().map(row))?;
            Ok(&evaluation.details)
        })?;
        Ok(built.artifact)
    }
}
