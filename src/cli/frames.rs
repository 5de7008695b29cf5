//! `endolake frames`

use anyhow::Result;

use super::output::print_binary;
use super::{Context, Outcome};
use crate::frames::{FrameSettings, Selection};

/// Write a dataset's pixels with their keys as an Arrow stream, for your own model to score
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  endolake frames study --split test --size 224 | python score.py

The columns are keys, height, width, and pixels as rows of RGB bytes. In Python, use `endolake.frames`.")]
pub struct Args {
    /// A dataset in the lake
    dataset: String,
    #[command(flatten)]
    settings: FrameSettings,
}

pub fn run(Args { dataset, settings }: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let selection = Selection::new(&lake, &dataset, &settings)?;
    print_binary(|out| selection.write_arrow(out))?;
    Ok(Outcome::Passed)
}
