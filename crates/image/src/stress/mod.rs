//! Synthetic corruptions of a picture, each at three strengths. `docs/failures.md` states them.

mod blur;
mod colour;
mod debris;
mod draws;
mod rotation;

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use libjpeg_turbo_rs::{PixelFormat, Subsampling};
use serde::{Deserialize, Serialize};

use self::draws::Draws;
use self::rotation::Turn;
use crate::Rgb;

// Each of these is by strength, from 0. Sizes are percentages of the picture's shorter side.
const MOTION_LENGTHS: [f64; 4] = [0.0, 2.0, 5.0, 10.0];
const DEFOCUS_RADII: [f64; 4] = [0.0, 0.5, 1.0, 2.0];
/// The percentage of the light that is left, and the standard deviation of the noise in grey levels.
const LIGHTS: [(f32, f32); 4] = [(100.0, 0.0), (60.0, 2.0), (40.0, 3.0), (25.0, 4.0)];
const CAST_PERCENTAGES: [f64; 4] = [0.0, 10.0, 20.0, 30.0];
const DEBRIS_PATCHES: [usize; 4] = [0, 3, 6, 12];
const JPEG_QUALITIES: [Option<u8>; 4] = [None, Some(50), Some(25), Some(10)];
const TURNS: [(Turn, &str); 4] = [
    (Turn::Nothing, "no turn"),
    (Turn::Flip, "a flip"),
    (Turn::Quarters, "one to three quarter turns"),
    (Turn::Any, "any angle, and perhaps a flip"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Corruption {
    MotionBlur,
    Defocus,
    LowLight,
    ColourCast,
    Debris,
    Compression,
    Rotation,
}

/// A corruption at a strength. It is written as `defocus:2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Stress {
    corruption: Corruption,
    strength: usize,
}

impl Corruption {
    pub const ALL: [Self; 7] = [
        Self::MotionBlur,
        Self::Defocus,
        Self::LowLight,
        Self::ColourCast,
        Self::Debris,
        Self::Compression,
        Self::Rotation,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::MotionBlur => "motion_blur",
            Self::Defocus => "defocus",
            Self::LowLight => "low_light",
            Self::ColourCast => "colour_cast",
            Self::Debris => "debris",
            Self::Compression => "compression",
            Self::Rotation => "rotation",
        }
    }
}

impl Stress {
    /// Raise it when [`Self::apply`] would give other pixels.
    pub const LOGIC: &str = "1";

    /// Every corruption at the strengths 1, 2 and 3.
    pub fn all() -> impl Iterator<Item = Self> {
        let at_each = |corruption| (1..=3).map(move |strength| Self { corruption, strength });
        Corruption::ALL.into_iter().flat_map(at_each)
    }

    /// Those that a user means by `defocus:2`, `defocus`, `*:2` or `*`. Strength 0 comes only when it is named.
    pub fn matching(pattern: &str) -> Result<Vec<Self>> {
        let (name, strength) = pattern.split_once(':').unwrap_or((pattern, "*"));
        let name = name.trim().to_lowercase().replace(['-', ' '], "_");
        let strengths = match strength.trim() {
            "*" => 1..=3,
            number => {
                let strength = number.parse().ok().filter(|strength| *strength <= 3);
                let strength = strength.with_context(|| {
                    format!("`{pattern}` has no such strength; they are 1, 2 and 3, and 0 changes nothing")
                })?;
                strength..=strength
            }
        };
        let named = Corruption::ALL.into_iter().filter(|corruption| name == "*" || name == corruption.name());
        let at_each = |corruption| strengths.clone().map(move |strength| Self { corruption, strength });
        let all: Vec<Self> = named.flat_map(at_each).collect();
        ensure!(
            !all.is_empty(),
            "there is no corruption `{name}`; they are {}",
            Corruption::ALL.map(Corruption::name).join(", ")
        );
        Ok(all)
    }

    pub fn corruption(self) -> Corruption {
        self.corruption
    }

    pub fn strength(self) -> usize {
        self.strength
    }

    /// What the strength comes to, as in `JPEG quality 25`.
    pub fn describe(self) -> String {
        let strength = self.strength;
        match self.corruption {
            _ if strength == 0 => "no change".to_owned(),
            Corruption::MotionBlur => format!("a smear of {}% of the side", MOTION_LENGTHS[strength]),
            Corruption::Defocus => format!("a radius of {}% of the side", DEFOCUS_RADII[strength]),
            Corruption::LowLight => format!("{}% of the light, with noise", LIGHTS[strength].0),
            Corruption::ColourCast => format!("colours off by up to {}%", CAST_PERCENTAGES[strength]),
            Corruption::Debris => {
                let patches = DEBRIS_PATCHES[strength];
                format!("{patches} patches and {} bubbles", debris::BUBBLES_A_PATCH * patches)
            }
            Corruption::Compression => format!("JPEG quality {}", JPEG_QUALITIES[strength].unwrap_or(100)),
            Corruption::Rotation => TURNS[strength].1.to_owned(),
        }
    }

    /// All that is random follows from `seed`, and is the same at each strength.
    pub fn apply(self, image: &Rgb, seed: u64) -> Result<Rgb> {
        image.check()?;
        let (strength, mut draws) = (self.strength, Draws::new(seed.wrapping_add(self.corruption as u64)));
        let in_pixels = |percent: f64| percent / 100.0 * image.width.min(image.height) as f64;
        Ok(match self.corruption {
            Corruption::MotionBlur => {
                blur::along_line(image, in_pixels(MOTION_LENGTHS[strength]), draws.angle())
            }
            Corruption::Defocus => blur::over_disc(image, in_pixels(DEFOCUS_RADII[strength])),
            Corruption::LowLight => {
                let (percent, noise) = LIGHTS[strength];
                colour::dim(image, percent / 100.0, noise, draws.bits() as u32)
            }
            Corruption::ColourCast => colour::cast(image, CAST_PERCENTAGES[strength] / 100.0, draws.angle()),
            Corruption::Debris => debris::soil(image, DEBRIS_PATCHES[strength], &mut draws),
            Corruption::Compression => match JPEG_QUALITIES[strength] {
                Some(quality) => through_jpeg(image, quality)?,
                None => image.clone(),
            },
            Corruption::Rotation => rotation::turn(image, TURNS[strength].0, &mut draws),
        })
    }
}

fn through_jpeg(&Rgb { width, height, ref pixels }: &Rgb, quality: u8) -> Result<Rgb> {
    let file =
        libjpeg_turbo_rs::compress(pixels, width, height, PixelFormat::Rgb, quality, Subsampling::S420)?;
    Ok(Rgb { width, height, pixels: libjpeg_turbo_rs::decompress_to(&file, PixelFormat::Rgb)?.data })
}

impl fmt::Display for Stress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.corruption.name(), self.strength)
    }
}

impl FromStr for Stress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = Self::matching(text)?;
        ensure!(all.len() == 1, "`{text}` is several stresses; name one with its strength, as in {}", all[0]);
        Ok(all[0])
    }
}

impl From<Stress> for String {
    fn from(stress: Stress) -> Self {
        stress.to_string()
    }
}

impl TryFrom<String> for Stress {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
