//! `endolake eval`

mod headline;
pub(super) mod page;
pub(super) mod repeats;
pub(super) mod screen;
pub(super) mod why;

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use endolake_cluster::{Address, Cluster};
use endolake_ingest::PredictionInput;
use endolake_io::Location;
use endolake_lake::check_name;
use endolake_metrics::compare::{Gate, Verdict};
use endolake_metrics::{Engine, Selection, Settings};
use serde_json::json;

use super::output::{Format, print_json};
use super::verdict::exit_status;
use super::{Context, Outcome, judging, report};
use crate::evaluate::{Destination, FilePredictions, InferredPair, evaluate_inferred};
use crate::fit::FileFit;
use crate::pictures::PictureFiles;
use crate::report::{Report, mark_outdated};
use crate::tags::Tags;
use crate::verdicts::Record;

/// The name of an evaluation that is stored without `--name`.
const DEFAULT_NAME: &str = "eval";

/// Evaluate any model's predictions: lesions found, false events, stability, burden and calibration
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake eval predictions.csv                              labels in the same file
  endolake eval predictions.xlsx --labels metadata.csv --by site --report report.html
  endolake eval predictions.csv --videos videos/ --report report.html
  endolake eval predictions.csv --threshold 0.8 --min-run 3
  endolake eval runs/detect/labels --labels truth.json       a detector's boxes
  endolake eval sigmoids.csv --labels labels.csv --multi-label --lesion polyp --lesion ulcer --threshold ulcer=0.3
  endolake eval predictions.parquet --name v2                stored, for `sql` and `compare`
  endolake eval scores.csv --labels ward --tag epoch=3       the labels of a dataset in the lake
  endolake eval seeds.csv --repeats seed                     the mean of several scorings of the same frames
  endolake eval test.csv --fit steady                        smoothed and thresholded as `fit` chose
  endolake eval --dataset kvasir --model best                what `infer` stored",
    mut_arg("files", |files| files.required(false).required_unless_present("dataset"))
)]
pub struct Args {
    #[command(flatten)]
    input: PredictionInput,
    /// The names of the classes 0, 1, 2 and so on, for vectors of scores and for labels that are numbers
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "A,B,...",
        help_heading = "Input",
        conflicts_with = "dataset"
    )]
    classes: Vec<String>,
    /// Apply what `endolake fit PREDICTIONS --name NAME` learnt on other videos
    #[arg(long, value_name = "NAME", conflicts_with = "dataset")]
    fit: Option<String>,
    /// In place of files: a dataset in the lake, which `infer` has scored with --model
    #[arg(long, requires = "model", conflicts_with_all = ["PredictionInput", "PictureFiles"])]
    dataset: Option<String>,
    /// The model in the lake that scored --dataset
    #[arg(long, requires = "dataset")]
    model: Option<String>,
    /// What your own code predicts for a few frames of --dataset. It is an error if endolake's scores differ
    #[arg(long, value_name = "FILE", requires = "dataset")]
    reference: Option<Location>,
    #[command(flatten)]
    selection: Selection,
    /// Store the evaluation in the lake under this name. With --lake or --dataset alone it is named `eval`
    #[arg(long)]
    name: Option<String>,
    /// Store this with the evaluation, in the table `tags`, such as epoch=3 or commit=abc. May be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE")]
    tags: Vec<String>,
    /// Exit with 1 unless this holds and no check is open, such as 'auroc>=0.95' or 'lesion_sensitivity[finding=*].low>=0.9'; repeat for more
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    /// Also write a report: one HTML file that works offline
    #[arg(long, value_name = "FILE", value_parser = report_path)]
    report: Option<Location>,
    /// Evaluate on this scheduler's executors, which share their work through the lake
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
    /// A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: 0.5]
    #[arg(long, value_name = "P", help_heading = "Alerts")]
    threshold: Vec<String>,
    /// A metric of your own: a query that gives `video_id`, `numerator` and `denominator`. May be repeated
    #[arg(long = "metric", value_name = "NAME=FILE", help_heading = "Metrics")]
    metrics: Vec<String>,
    /// The predictions score the same frames once for each value of this column, such as a seed. Gives each metric's mean
    #[arg(long, value_name = "COLUMN", help_heading = "Metrics", conflicts_with = "dataset")]
    repeats: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    pictures: PictureFiles,
}

pub fn run(mut args: Args, context: &Context) -> Result<Outcome> {
    args.report.iter().for_each(mark_outdated);
    args.gates.iter().try_for_each(Gate::refuse_if_on_stress)?;
    let mut settings = judging::complete(args.settings, &args.threshold, &args.metrics, &args.gates)?;
    args.selection.read_lists(&Location::parse(""))?;
    let mut input = PredictionInput { classes: args.classes, ..args.input };
    let name =
        args.name.as_deref().or((context.lake.is_some() || args.dataset.is_some()).then_some(DEFAULT_NAME));
    name.map(check_name).transpose()?;

    let tags = Tags::parse(&args.tags)?;
    let _labels = context.use_dataset(&mut input, &mut settings)?;

    let engine = match &args.cluster {
        Some(address) => Engine::Cluster(Arc::new(Cluster::connect(address)?), context.create_lake()?),
        None => Engine::Local,
    };

    let location = context.lake_location();
    let destination = match name {
        Some(_) => Destination::Lake { location: &location, allow_unlabelled: args.name.is_some() },
        None if args.report.is_some() => Destination::Temporary,
        None => Destination::Nowhere,
    };
    let evaluated = match args.dataset.as_deref().zip(args.model.as_deref()) {
        Some((dataset, model)) => {
            let (reference, selection) = (args.reference.as_ref(), &args.selection);
            let pair = InferredPair {
                dataset,
                model,
                reference,
                selection,
                compute: &Default::default(),
                stress: None,
            };
            evaluate_inferred(context.open_lake()?, pair, &settings, &engine)?
        }
        None => {
            let fit = args.fit.map(|name| FileFit::resolve(&context.open_lake()?, &name)).transpose()?;
            let read = |input| {
                let predictions = FilePredictions::read(
                    input,
                    &args.pictures,
                    &args.selection,
                    &settings,
                    fit.as_ref(),
                    &engine,
                )?;
                anyhow::Ok(predictions.named(name.unwrap_or(DEFAULT_NAME)))
            };
            let repeats = args.repeats.map(|column| input.repeats(&column)).transpose()?.unwrap_or_default();
            let named = repeats
                .iter()
                .flat_map(|input| input.repeat.iter().map(move |repeat| (input, repeat)))
                .map(|(input, repeat)| {
                    let label = format!("{}={}", repeat.column, repeat.value);
                    let name =
                        format!("{},{}", name.unwrap_or(DEFAULT_NAME), label.replace(['/', '\\', '@'], "-"));
                    Ok((name, read(input).with_context(|| format!("in the repeat {label}"))?))
                });
            if repeats.is_empty() {
                read(&input)?.evaluate(destination)?
            } else {
                FilePredictions::evaluate_mean(named, destination)?
            }
        }
    };
    // A detector's boxes may have needed the pictures' size.
    ensure!(
        !args.pictures.are_given()
            || evaluated.stored.is_some()
            || evaluated.summary.settings.min_iou.is_some(),
        "pictures are for a report or a stored evaluation; add --report FILE or --name NAME"
    );
    let verdict = &Verdict::alone(&args.gates, &evaluated.summary, &settings.accept);
    context.print(|format| {
        if format != Format::Json {
            return screen::print_summary(&evaluated.summary, verdict, format);
        }
        super::verdict::log(verdict, format);
        let mut json = screen::summary_json(&evaluated.summary, verdict);
        json["tags"] = json!(tags);
        print_json(&json)
    })?;
    if let Some((lake, evaluation)) = &evaluated.stored {
        let evaluation = &tags.attach(lake, evaluation)?;
        if let Some(name) = name {
            lake.set_name(name, evaluation)?;
            Record::new(name, evaluation, None, verdict).store(lake)?;
            tracing::info!("Stored as `{name}` ({}) in {}", evaluation.id, lake.root());
        }
        if let Some(path) = &args.report {
            let name = &args.name.or(args.model).unwrap_or_else(|| input.files[0].file_name());
            report::write(&Report { name, evaluation, verdict, comparison: None, history: &[] }, lake, path)?;
        }
    }
    Ok(exit_status(verdict.outcome()))
}

/// Keeps `--report a.csv b.csv` from writing over the predictions in `a.csv`.
pub(super) fn report_path(text: &str) -> Result<Location> {
    let path = Location::parse(text);
    crate::report::check_path(&path)?;
    Ok(path)
}
