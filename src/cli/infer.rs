//! `endolake infer`

use std::num::NonZeroUsize;

use anyhow::Result;
use serde_json::json;

use super::output::print_rows;
use super::subject::Subject;
use super::{Context, Outcome};
use crate::dataset::Dataset;
use crate::fit::Fit;
use crate::infer::{self, Compute, Scorer, Shard};
use crate::lake::split_reference;
use crate::model::{ModelSource, named_model};
use crate::progress;

/// Score a dataset's frames with a model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake infer --dataset kvasir --model bleeding
  endolake infer --dataset kvasir --model timm/resnet18.a1_in1k
  endolake infer --dataset ward --model best.pt --classes Normal,Polyp,Ulcer --size 336 --device cuda:0
  endolake infer --dataset kvasir --model bleeding --shard 0/8

The results are the tables `predictions` and `features`. Videos that were inferred before are not inferred again.")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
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
    let dataset = Dataset::resolve(&lake, &args.subject.dataset)?;
    let (name, model) = named_model(&lake, &args.subject.model, args.subject.name, args.source)?;
    let fit = match Fit::of_model(&lake, &name, &model)? {
        None => Fit::of_model(&lake, split_reference(&args.subject.model).0, &model)?,
        fit => fit,
    };
    if fit.as_ref().map(|fit| fit.has_outdated_pixels(&lake, &dataset)).transpose()? == Some(true) {
        progress::warn(
            "the model was fitted on video frames that an earlier release converted another way; run `fit` again",
        );
    }
    model.card.usage.caveats.iter().for_each(progress::warn);
    if model.normal_mask().is_none() {
        progress::note(
            "p_lesion is NULL, since the model has no normal class; name its outputs with --classes and --normal",
        );
    }
    let scorer = Scorer::new(&model, fit.as_ref());
    let (frames, inferred_frames, artifact) = if let Some(shard) = args.shard {
        let features = infer::predict_shard(&lake, &dataset, &scorer, &compute, shard)?;
        (features.frames, features.inferred_frames, None)
    } else {
        let predictions = infer::predict(&lake, &dataset, &scorer, &compute)?;
        lake.set_names(&[("dataset", &dataset.name), ("model", &name)], &predictions.built.artifact)?;
        (predictions.frames, predictions.inferred_frames, Some(predictions.built.artifact.id))
    };
    let row = json!({
        "dataset": dataset.name, "model": name, "frames": frames, "inferred_frames": inferred_frames, "artifact": artifact,
    });
    print_rows(context.format, &[row])?;
    Ok(Outcome::Passed)
}
