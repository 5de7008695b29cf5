//! `endolake fit`

use anyhow::Result;

use super::output::print_rows;
use super::subject::Subject;
use super::{Context, Outcome};
use crate::dataset::Dataset;
use crate::fit::{self, Fit, FitSettings};
use crate::infer::Compute;
use crate::leakage;
use crate::model::ModelSource;
use crate::model::named_model;
use crate::progress;

/// Fit a model's threshold, temperature and OOD detectors on a dataset's validation split
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake fit --dataset kvasir --model probe --threshold youden
  endolake fit --dataset kvasir --model probe --threshold \"sensitivity>=0.95\"
  endolake fit --dataset kvasir --model probe --temperature --detector knn --set knn.k=10")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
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
    let audited = leakage::check(&lake, Dataset::resolve(&lake, &args.subject.dataset)?)?;
    audited.caveats.iter().for_each(progress::warn);
    let (name, model) = named_model(&lake, &args.subject.model, args.subject.name, args.source)?;
    let built = fit::fit(&lake, &audited, &model, &args.settings, &args.compute)?;
    lake.set_name(&name, &built.artifact)?;
    print_rows(context.format, &[Fit::open(built.artifact)?.found])?;
    Ok(Outcome::Passed)
}
