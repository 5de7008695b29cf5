//! Which stress tests to run: the flags of `stress`, and the key `stress` of an evaluation.

use anyhow::Result;
use endolake_image::Stress;
use endolake_ingest::one_or_many;
use endolake_metrics::compare::Gate;
use endolake_metrics::stress::SampleSize;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct StressSettings {
    /// Only this one: motion_blur, defocus, low_light, colour_cast, debris, compression or rotation. `defocus:2` is one
    /// strength of it, and `*:2` that strength of all. Repeat for more [default: all, at the strengths 1, 2 and 3]
    #[arg(long = "corruption", value_name = "NAME")]
    #[serde(deserialize_with = "one_or_many")]
    corruptions: Vec<String>,
    /// About how many frames to test, as whole lesions and stretches of normal frames [default: 1000, or all if a gate needs them]
    #[arg(long, value_name = "N|all")]
    sample: Option<SampleSize>,
}

/// The settings with all that the gates need.
#[derive(Clone, Debug, Serialize)]
pub struct StressPlan {
    pub stresses: Vec<Stress>,
    pub sample: SampleSize,
}

impl StressSettings {
    pub fn plan(&self, gates: &[Gate]) -> Result<StressPlan> {
        let mut stresses: Vec<Stress> =
            self.corruptions.iter().map(|name| Stress::matching(name)).flatten_ok().try_collect()?;
        if stresses.is_empty() {
            stresses.extend(Stress::all());
        }
        stresses.extend(gates.iter().flat_map(Gate::named_stresses));
        let usual =
            if gates.iter().any(Gate::needs_every_frame) { SampleSize::All } else { SampleSize::default() };
        Ok(StressPlan {
            stresses: stresses.into_iter().sorted().dedup().collect(),
            sample: self.sample.unwrap_or(usual),
        })
    }
}
