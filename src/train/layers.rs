//! The key `layers`: which part of a network learns.

use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Layers {
    All,
    /// A head on frozen features.
    Head,
    /// The last stages of a ResNet or blocks of a transformer, and the head.
    #[serde(untagged)]
    Last(NonZeroUsize),
}

impl FromStr for Layers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "all" => Ok(Self::All),
            "head" => Ok(Self::Head),
            _ => text.parse().map(Self::Last).map_err(|_| {
                format!("`{text}` is not `all`, `head` or how many of the last stages or blocks to train")
            }),
        }
    }
}

impl<'de> Deserialize<'de> for Layers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Value::deserialize(deserializer)?;
        given.as_str().map_or_else(|| given.to_string().parse(), str::parse).map_err(D::Error::custom)
    }
}
