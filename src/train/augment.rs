//! The key `augment`, which is a switch or a table.

use endolake_nn::training::Augment;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct AugmentSettings {
    /// Flip frames and shift them by up to 4 pixels, at random
    #[arg(long, action = clap::ArgAction::Set, default_value_t = true)]
    pub augment: bool,
    #[command(flatten)]
    pub more: MoreAugment,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct MoreAugment {
    /// Also turn them by any angle
    #[arg(long = "augment-rotate")]
    rotate: bool,
    /// Also enlarge or reduce them by up to this share
    #[arg(long = "augment-scale", value_name = "SHARE", default_value_t)]
    scale: f64,
    /// Also change their brightness and saturation by up to this share
    #[arg(long = "augment-colour", value_name = "SHARE", default_value_t)]
    colour: f64,
}

impl Default for AugmentSettings {
    fn default() -> Self {
        Self { augment: true, more: MoreAugment::default() }
    }
}

impl AugmentSettings {
    pub fn has_more(self) -> bool {
        self.more != MoreAugment::default()
    }

    pub fn for_recipe(self) -> Option<Augment> {
        let MoreAugment { rotate, scale, colour } = self.more;
        self.augment.then_some(Augment { rotate, scale, colour })
    }
}

impl<'de> Deserialize<'de> for AugmentSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for AugmentSettings {
    type Value = Self;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("true, false, or a table such as { rotate = true, colour = 0.2 }")
    }

    fn visit_bool<E: Error>(self, augment: bool) -> Result<Self, E> {
        Ok(Self { augment, ..self })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self, A::Error> {
        Ok(Self { more: MoreAugment::deserialize(MapAccessDeserializer::new(map))?, ..self })
    }
}
