//! `endolake fit`

use anyhow::{Result, ensure};
use endolake_ingest::PredictionInput;
use endolake_io::{Location, log};
use endolake_lake::check_name;
use endolake_metrics::{Selection, Settings, UnscoredLesions};
use serde_json::json;

use super::output::{Format, print_rows};
use super::{Context, Outcome};
use crate::fit::{self, FitSettings, Validation};
use crate::infer::Compute;
use crate::model::{Fit, ModelReference, ModelSource};

/// Fit smoothing, a threshold, a temperature and OOD detectors on validation frames
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake fit validation.csv --labels labels.csv --name steady --smooth      then: eval test.csv --fit steady
  endolake fit validation.csv --name strict --rule \"lesion_sensitivity>=0.95\"
  endolake fit --dataset kvasir --model probe --threshold \"sensitivity>=0.95\"
  endolake fit --dataset kvasir --model probe --temperature --detector knn --set knn.k=10",
    mut_arg("files", |files| files.required(false).required_unless_present("dataset").requires("name"))
)]
pub struct Args {
    #[command(flatten)]
    input: PredictionInput,
    #[command(flatten)]
    selection: Selection,
    /// In place of files: a dataset in the lake, whose validation split is scored with --model
    #[arg(long, requires = "model", conflicts_with_all = ["PredictionInput", "Selection"])]
    dataset: Option<String>,
    /// A model in the lake, a safetensors, PyTorch or ONNX file, a saved folder, or a Hugging Face name
    #[arg(long, requires = "dataset")]
    model: Option<String>,
    /// The fit's name, for `eval --fit`; or the model's in the lake [default: its own, or the file's]
    #[arg(long)]
    name: Option<String>,
    /// `missed` says that a detector was run on the labelled videos of which it has no row
    #[arg(long, value_enum, conflicts_with = "dataset")]
    unscored: Option<UnscoredLesions>,
    #[command(flatten)]
    settings: FitSettings,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten, next_help_heading = "For bare weights; the classes also for files")]
    source: ModelSource,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let Args { input, mut selection, dataset, model, name, unscored, settings, compute, source } = args;
    let fit = match dataset.zip(model) {
        Some((dataset, model)) => {
            compute.check()?;
            fit::fit_named(
                &context.open_lake()?,
                &dataset,
                &ModelReference { model, name, source },
                &settings,
                &compute,
            )?
        }
        None => {
            selection.read_lists(&Location::parse(""))?;
            on_files(input, &selection, &name.unwrap_or_default(), source, unscored, &settings, context)?
        }
    };
    context.print(|format| {
        print_rows(format, &[if format == Format::Json { fit.details.to_json() } else { fit.details.row() }])
    })?;
    Ok(Outcome::Passed)
}

fn on_files(
    input: PredictionInput,
    selection: &Selection,
    name: &str,
    source: ModelSource,
    unscored: Option<UnscoredLesions>,
    settings: &FitSettings,
    context: &Context,
) -> Result<Fit> {
    check_name(name)?;
    let ModelSource { classes, normal, lesion, multi_label, .. } = source.clone();
    let of_network = ModelSource {
        classes: Vec::new(),
        normal: Vec::new(),
        lesion: Vec::new(),
        multi_label: false,
        ..source
    };
    ensure!(
        json!(of_network) == json!(ModelSource::default()),
        "flags such as --size are for weights, and these are predictions"
    );
    let mut input = PredictionInput { classes, ..input };
    let mut given = Settings { normal, lesion, multi_label, unscored, ..Settings::default() };
    let _labels = context.use_dataset(&mut input, &mut given)?;
    let validation = Validation::read(&input, selection, &given, settings)?;
    let lake = context.create_lake()?;
    let artifact = validation.fit(&lake)?.artifact;
    lake.set_name(name, &artifact)?;
    Fit::open(artifact).inspect(|fit| log::warn_all(fit.details.checks.iter()))
}
