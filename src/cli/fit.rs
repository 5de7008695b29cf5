//! `endolake fit`

use anyhow::Result;

use super::output::print_rows;
use super::target::Target;
use super::{Context, Outcome};
use crate::fit::{self, FitSettings};
use crate::infer::Compute;
use crate::model::ModelSource;

/// Fit a model's threshold, temperature and OOD detectors on a dataset's validation split
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake fit --dataset kvasir --model probe --threshold youden
  endolake fit --dataset kvasir --model probe --threshold \"sensitivity>=0.95\"
  endolake fit --dataset kvasir --model probe --temperature --detector knn --set knn.k=10")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    settings: FitSettings,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten, next_help_heading = "For bare weights")]
    source: ModelSource,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    args.compute.check()?;
    let lake = context.open_lake()?;
    let fit = fit::fit_named(
        &lake,
        &args.target.dataset,
        &args.target.model(args.source),
        &args.settings,
        &args.compute,
    )?;
    print_rows(context.format, &[fit.details])?;
    Ok(Outcome::Passed)
}
