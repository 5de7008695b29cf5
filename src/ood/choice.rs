//! Which detectors to fit, and which of their settings are fixed.

use anyhow::{Context, Result, ensure};
use endolake_ood::{Kind, Settings};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

const ALL: &str = "all";

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct DetectorChoice {
    /// Detectors by name, or `all` [default: those that need no images]
    #[arg(long, value_delimiter = ',', value_name = "A,B,...")]
    pub detectors: Vec<String>,
    /// Fix a detector's setting, such as vim.d=64, so that it is not tuned; may repeat
    #[arg(long, value_name = "DETECTOR.SETTING=VALUE")]
    #[serde(deserialize_with = "deserialize_set")]
    pub set: Vec<String>,
}

/// A detector to fit. One that was asked for by name must not be skipped.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub kind: Kind,
    pub is_named: bool,
}

impl DetectorChoice {
    pub fn check(&self) -> Result<()> {
        check_settings(&self.wanted()?, &self.settings()?)
    }

    fn has_all(&self) -> bool {
        self.detectors.iter().any(|name| name.trim().eq_ignore_ascii_case(ALL))
    }

    /// Those that are named, in their order, then any others.
    pub fn wanted(&self) -> Result<Vec<Wanted>> {
        let named = self.detectors.iter().filter(|name| !name.trim().eq_ignore_ascii_case(ALL));
        let named: Vec<Kind> = named.map(|name| name.parse()).collect::<Result<_>>()?;
        let is_implied = |kind: &&Kind| self.has_all() || (self.detectors.is_empty() && !kind.needs_images());
        let mut wanted: Vec<Wanted> = Vec::new();
        for &kind in named.iter().chain(Kind::ALL.iter().filter(is_implied)) {
            if wanted.iter().all(|wanted| wanted.kind != kind) {
                wanted.push(Wanted { kind, is_named: named.contains(&kind) });
            }
        }
        Ok(wanted)
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for pair in &self.set {
            let (key, value) =
                pair.split_once('=').with_context(|| format!("write `{pair}` as DETECTOR.SETTING=VALUE"))?;
            settings.set(key, value)?;
        }
        Ok(settings)
    }

    /// A pipeline file's `set` table, whose keys may be dotted or quoted, as the flag takes them.
    pub fn pairs_of(table: &toml::Table) -> Vec<String> {
        let pairs = |(key, value): (&String, &toml::Value)| match value {
            toml::Value::Table(inner) => {
                Self::pairs_of(inner).iter().map(|pair| format!("{key}.{pair}")).collect()
            }
            toml::Value::String(text) => vec![format!("{key}={text}")],
            other => vec![format!("{key}={other}")],
        };
        table.iter().flat_map(pairs).collect()
    }
}

pub fn check_settings(wanted: &[Wanted], settings: &Settings) -> Result<()> {
    for kind in settings.kinds() {
        let is_wanted = wanted.iter().any(|wanted| wanted.kind == kind);
        ensure!(is_wanted, "a setting is given for `{}`, which is not among the detectors", kind.name());
    }
    Ok(())
}

/// For a fingerprint: the detectors and their fixed settings, however they were spelled.
pub fn as_used(wanted: &[Wanted], settings: &Settings) -> Value {
    let entry = |wanted: &Wanted| json!({"detector": wanted.kind.name(), "required": wanted.is_named, "set": settings.of(wanted.kind)});
    wanted.iter().map(entry).collect()
}

/// Reads a `set` table for [`DetectorChoice::set`].
pub fn deserialize_set<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(DetectorChoice::pairs_of(&toml::Table::deserialize(input)?))
}
