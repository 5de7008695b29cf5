//! How a dataset is split.

use anyhow::{Result, ensure};
use endolake_io::Location;
use serde::{Deserialize, Serialize};

use super::lists::{self, parse_pair};

pub const MOST_FOLDS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields, expecting = "a table such as { by = \"video\", test = 0.2 }")]
#[command(next_help_heading = "Split")]
pub struct SplitSettings {
    /// What stays together [default: given, if the data has splits; else video, and a patient's videos]
    #[arg(long = "split-by", value_enum)]
    pub by: Option<SplitBy>,
    /// The share for validation. With given splits, the share of train to hold out [default: 0.1, or 0 if given]
    #[arg(long = "split-validation", value_name = "SHARE")]
    pub validation: Option<f64>,
    /// The share for test, likewise [default: 0.2, or 0 if given]
    #[arg(long = "split-test", value_name = "SHARE")]
    pub test: Option<f64>,
    /// Another seed draws another split
    #[arg(long = "split-seed", default_value_t)]
    pub seed: u64,
    /// A table for each split.
    #[arg(skip)]
    #[serde(with = "lists::pairs")]
    pub files: Vec<(String, Location)>,
    /// Another name for a given split
    #[arg(long = "split-rename", value_name = "OLD=NEW", value_parser = parse_pair)]
    #[serde(with = "lists::pairs")]
    pub rename: Vec<(String, String)>,
    /// Put every frame into this one split
    #[arg(long = "split-all", value_name = "SPLIT")]
    pub all: Option<String>,
    /// For cross-validation: a count of folds to draw, or the column that has them
    #[arg(long = "split-folds", value_name = "N|COLUMN")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folds: Option<Folds>,
    /// The fold that is `test`, from 1. A pipeline takes each in turn
    #[arg(long = "split-fold", value_name = "N")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a count of folds, or the name of a column")]
pub enum Folds {
    Count(usize),
    Column(String),
}

impl From<&str> for Folds {
    fn from(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Column(text.to_owned()), Self::Count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum SplitBy {
    Video,
    Patient,
    Frame,
    Given,
}

impl SplitSettings {
    pub(super) fn check(&self) -> Result<()> {
        for (name, share) in [("validation", self.validation), ("test", self.test)] {
            let is_share = share.is_none_or(|share| (0.0..=1.0).contains(&share));
            ensure!(is_share, "the split's `{name}` is a share from 0 to 1, such as 0.2");
        }
        let is_drawn = self.by.is_some_and(|by| by != SplitBy::Given);
        ensure!(
            !is_drawn || (self.files.is_empty() && self.rename.is_empty()),
            "split files and `rename` are for given splits; leave out `by`, or set it to \"given\""
        );
        let has_more =
            self.by.is_some() || self.validation.or(self.test).is_some() || !self.rename.is_empty();
        ensure!(
            self.all.is_none() || !has_more,
            "the split's `all` puts every frame into one split, so it stands alone"
        );
        self.check_folds()?;
        self.shares(!is_drawn).map(drop)
    }

    fn check_folds(&self) -> Result<()> {
        let Some(folds) = &self.folds else {
            ensure!(self.fold.is_none(), "the split's `fold` needs `folds`");
            return Ok(());
        };
        let gives_test = self.test.is_some() || self.all.is_some() || self.by == Some(SplitBy::Given);
        ensure!(
            !gives_test && self.rename.is_empty() && self.files.is_empty(),
            "each of the `folds` is the test split in turn, so they go only with `by`, `validation` and `seed`"
        );
        if let Folds::Count(count) = folds {
            ensure!((2..=MOST_FOLDS).contains(count), "there are 2 to {MOST_FOLDS} `folds`, not {count}");
        }
        Ok(())
    }

    /// For a fingerprint: what is in the files counts, and not where they are.
    pub(crate) fn without_files(&self) -> Self {
        Self { files: Vec::new(), ..self.clone() }
    }

    /// Of train, validation and test.
    pub(crate) fn shares(&self, is_given: bool) -> Result<[f64; 3]> {
        let validation = self.validation.unwrap_or(if is_given && self.folds.is_none() { 0.0 } else { 0.1 });
        let test = self.test.unwrap_or(if is_given || self.folds.is_some() { 0.0 } else { 0.2 });
        let train = 1.0 - validation - test;
        ensure!(
            train > -1e-9,
            "the split's `validation` ({validation}) and `test` ({test}) add up to more than 1"
        );
        Ok([if train < 1e-9 { 0.0 } else { train }, validation, test])
    }
}
