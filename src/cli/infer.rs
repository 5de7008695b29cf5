//! `endolake infer`

use std::num::NonZeroUsize;

use anyhow::Result;
use endolake_io::Location;

use super::output::print_rows;
use super::{Context, Outcome};
use crate::infer::{self, Compute, Shard};
use crate::model::{ModelReference, ModelSource};

/// Score a dataset's frames with a model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake infer --dataset kvasir --model bleeding
  endolake infer --dataset kvasir --model timm/resnet18.a1_in1k
  endolake infer --dataset ward --model best.pt --classes Normal,Polyp,Ulcer --size 336 --device cuda:0
  endolake infer --dataset ward --model best.onnx --classes Normal,Polyp --resize 256 --crop 224 --filter bicubic
  endolake infer --dataset kvasir --model bleeding --shard 0/8

The results are the tables `predictions` and `features`. Videos that were inferred before are not inferred again.")]
pub struct Args {
    /// A dataset in the lake
    #[arg(long)]
    dataset: String,
    /// A model in the lake, a safetensors, PyTorch or ONNX file, a saved folder, or a Hugging Face name
    #[arg(long)]
    model: String,
    /// The model's name in the lake [default: its own, or the file's]
    #[arg(long)]
    name: Option<String>,
    /// What your own code predicts for a few frames of the dataset. It is an error if endolake's scores differ
    #[arg(long, value_name = "FILE")]
    reference: Option<Location>,
    /// Frames inferred at once [default: to suit the device]
    #[arg(long, value_name = "FRAMES")]
    batch_size: Option<NonZeroUsize>,
    /// Do only share I of N, from 0. A later `infer` or `run` finds the shards' work and completes it
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten, next_help_heading = "For bare weights")]
    source: ModelSource,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let compute = Compute { batch_size: args.batch_size, ..args.compute };
    compute.check()?;
    let lake = context.open_lake()?;
    let inferred = infer::infer_named(
        &lake,
        &args.dataset,
        &ModelReference { model: args.model, name: args.name, source: args.source },
        args.reference.as_ref(),
        args.shard,
        &compute,
    )?;
    print_rows(context.format, &[inferred])?;
    Ok(Outcome::Passed)
}
