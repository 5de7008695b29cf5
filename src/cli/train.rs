//! `endolake train`

use anyhow::Result;
use endolake_lake::check_name;
use serde_json::json;

use super::output::print_rows;
use super::{Context, Outcome};
use crate::infer::Compute;
use crate::model::ModelSource;
use crate::train::{self, TrainSettings};

/// Train a model on a dataset's train split
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake train --dataset kvasir --name probe --weights timm/resnet18.a1_in1k --layers head
  endolake train --dataset kvasir --name mlp --weights facebook/dinov2-small --layers head --hidden 256 --mixup vanilla
  endolake train --dataset kvasir --name endoood --mixup uncertainty-aware --long-tail --device cuda:0

A run that is killed resumes from its last epoch when it is given again.")]
pub struct Args {
    /// A dataset in the lake
    #[arg(long)]
    dataset: String,
    /// The name to give the model
    #[arg(long)]
    name: String,
    /// Where to start: a model in the lake, a weights file or a Hugging Face name [default: random weights]
    #[arg(long)]
    weights: Option<String>,
    #[command(flatten)]
    source: ModelSource,
    #[command(flatten)]
    settings: TrainSettings,
    #[command(flatten)]
    compute: Compute,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    check_name(&args.name)?;
    args.compute.check()?;
    let lake = context.open_lake()?;
    let source = ModelSource { weights: args.weights, ..args.source };
    let model = train::train_named(&lake, &args.name, &args.dataset, &source, &args.settings, &args.compute)?;
    print_rows(
        context.format,
        &[json!({"model": args.name, "description": model.describe(), "artifact": model.artifact.id})],
    )?;
    Ok(Outcome::Passed)
}
