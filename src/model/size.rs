//! Sizes as flags and pipeline keys give them.

use std::str::FromStr;

use endolake_image::Resize;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (width, height) = text.split_once(['x', '×']).unwrap_or((text, text));
        match (width.trim().parse(), height.trim().parse()) {
            (Ok(width), Ok(height)) => Ok(Self { width, height }),
            _ => Err(format!("`{text}` is not a size such as 224 or \"320x240\"")),
        }
    }
}

impl TryFrom<toml::Value> for Size {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

/// The size before a crop, where one number is the shorter side.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct FirstSize(pub(super) Resize);

impl FromStr for FirstSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Size { width, height } = text.parse()?;
        Ok(Self(if text.contains(['x', '×']) {
            Resize::To([width, height])
        } else {
            Resize::ShorterSide(width)
        }))
    }
}

impl TryFrom<toml::Value> for FirstSize {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}
