//! A model's preprocessing: what the user sets, over what came with the weights.

use anyhow::{Context, Result, ensure};
use endolake_image::Crop;
use endolake_nn::Preprocessing;
use endolake_nn::import::Config;

use super::ModelSource;
use super::card::PREPROCESSING_SETTINGS;

impl ModelSource {
    /// All that can be checked without the weights.
    pub(super) fn check_preprocessing(&self) -> Result<()> {
        ensure!(
            self.size.is_none()
                || (self.resize.is_none() && self.crop.is_none() && self.crop_offset.is_none()),
            "`size` resizes the whole frame, so it goes with no `resize`, `crop` or `crop_offset`"
        );
        let whole = Self { size: self.size.or(self.crop), mean: self.mean, std: self.std, ..Self::default() };
        whole.preprocessing(Preprocessing::default()).map(drop)
    }

    pub(super) fn input_size(&self) -> Option<[usize; 2]> {
        self.size.or(self.crop).map(|size| [size.width, size.height])
    }

    /// The settings over `base`.
    pub(super) fn preprocessing(&self, base: Preprocessing) -> Result<Preprocessing> {
        let before = base.crop.filter(|_| self.size.is_none());
        let crop = self.resize.map(|first| first.0).or(before.map(|crop| crop.resize)).map(|resize| Crop {
            resize,
            offset: self.crop_offset.or(before.map(|crop| crop.offset)).unwrap_or_default(),
        });
        ensure!(
            crop.is_some() || (self.crop.is_none() && self.crop_offset.is_none()),
            "a `crop` needs a `resize` before it"
        );
        let size = self.size.or(self.crop);
        let preprocessing = Preprocessing {
            width: size.map_or(base.width, |size| size.width),
            height: size.map_or(base.height, |size| size.height),
            mean: self.mean.unwrap_or(base.mean),
            std: self.std.unwrap_or(base.std),
            filter: self.filter.unwrap_or(base.filter),
            crop,
        };
        preprocessing.check().map(|()| preprocessing)
    }

    /// The configuration's own, unless it has none, or cannot be followed and the settings say all.
    pub(super) fn configured(&self, config: &Config) -> Result<Option<Preprocessing>> {
        let says_all =
            self.size.or(self.crop).is_some() && self.filter.is_some() && self.mean.and(self.std).is_some();
        config
            .preprocessing()
            .or_else(|error| if says_all { Ok(None) } else { Err(error) })
            .context("give `size`, or `resize` and `crop`, with `filter`, `mean` and `std`")
    }

    /// The settings that are left to a guess when there is no configuration.
    pub(super) fn assumed(&self) -> Vec<String> {
        let given = [
            self.size.is_some() || self.resize.is_some(),
            self.filter.is_some(),
            self.mean.is_some(),
            self.std.is_some(),
        ];
        PREPROCESSING_SETTINGS
            .iter()
            .zip(given)
            .filter(|(_, is_given)| !is_given)
            .map(|(name, _)| name.to_string())
            .collect()
    }
}

/// The flags that give this preprocessing.
pub fn as_flags(Preprocessing { width, height, mean, std, filter, crop }: &Preprocessing) -> String {
    let framing = match crop {
        Some(Crop { resize, offset }) => {
            format!("--resize {resize} --crop {width}x{height} --crop-offset {offset}")
        }
        None => format!("--size {width}x{height}"),
    };
    let [mean, std] = [mean, std].map(|[red, green, blue]| format!("{red},{green},{blue}"));
    format!("{framing} --filter {filter} --mean {mean} --std {std}")
}
