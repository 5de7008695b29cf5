//! What every command is given, and what it returns.

use anyhow::Result;
use endolake_ingest::PredictionInput;
use endolake_io::TempFolder;
use endolake_lake::Lake;
use endolake_metrics::{Settings, TABLES};

use super::output::{self, Format};
use crate::dataset_labels;

const DEFAULT_LAKE: &str = ".endolake";

/// What every command is given.
#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Context {
    /// The lake: a folder or an s3:// prefix [default: .endolake] [env: ENDOLAKE_LAKE]
    #[arg(long, global = true)]
    pub(super) lake: Option<String>,
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t)]
    pub(super) format: Format,
    /// For the Python package: print the result again in this format, after a form feed
    #[arg(long, global = true, value_enum, hide = true)]
    pub(super) also: Vec<Format>,
    /// Show no progress. Checks and warnings still show
    #[arg(short, long, global = true)]
    pub(super) quiet: bool,
    /// How to write progress, warnings and errors
    #[arg(long, global = true, value_enum, default_value_t, env = "ENDOLAKE_LOG", hide_env_values = true)]
    pub(super) log: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub(super) enum LogFormat {
    #[default]
    Text,
    Json,
}

impl Context {
    /// Prints a result in each format that was asked for.
    pub fn print(&self, print: impl Fn(Format) -> Result<()>) -> Result<()> {
        print(self.format)?;
        self.also.iter().try_for_each(|&format| output::print_line("\u{c}").and_then(|()| print(format)))
    }

    pub fn lake_location(&self) -> String {
        let from_environment = || std::env::var("ENDOLAKE_LAKE").ok().filter(|location| !location.is_empty());
        self.lake.clone().or_else(from_environment).unwrap_or_else(|| DEFAULT_LAKE.to_owned())
    }

    pub fn open_lake(&self) -> Result<Lake> {
        Lake::open(&self.lake_location(), &TABLES)
    }

    pub fn existing_lake(&self) -> Result<Option<Lake>> {
        Lake::open_if_exists(&self.lake_location(), &TABLES)
    }

    /// Lets a dataset's name among the labels stand for its labels. They last as long as the folder.
    pub fn use_dataset(
        &self,
        input: &mut PredictionInput,
        settings: &mut Settings,
    ) -> Result<Option<TempFolder>> {
        dataset_labels::substitute(input, settings, || self.existing_lake())
    }

    pub fn create_lake(&self) -> Result<Lake> {
        Lake::create(&self.lake_location(), &TABLES)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// A verdict is `fail` or `undecided`, or an audit, `verify` or `doctor` failed.
    Failed,
}
