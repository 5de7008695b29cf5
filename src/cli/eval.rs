//! `endolake eval`

pub(super) mod page;
pub(super) mod screen;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::{Context, Outcome, report};
use crate::cluster::{Address, Cluster};
use crate::compare::{Gate, GateResult, all_passed};
use crate::evaluate::{self, Engine, Settings};
use crate::ingest::{self, Location, PredictionInput};
use crate::lake::{Artifact, Kind, Lake, Recipe, check_name};
use crate::progress;
use crate::report::Report;
use crate::scored::{ABSENT, Scored};

/// The name of an evaluation that is stored without `--name`.
const DEFAULT_NAME: &str = "eval";

/// Evaluate any model's predictions: frame metrics, stability, burden and calibration
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake eval predictions.csv                              labels in the same file
  endolake eval predictions.xlsx --labels metadata.csv --by split --report report.html
  endolake eval predictions.csv --threshold 0.8 --min-run 3 --gate 'lesion_sensitivity>=0.95'
  endolake eval predictions.parquet --name v2                stored, for `sql` and `compare`")]
pub struct Args {
    #[command(flatten)]
    input: PredictionInput,
    /// Store the evaluation in the lake under this name. With --lake alone it is named `eval`
    #[arg(long)]
    name: Option<String>,
    /// Exit with 1 unless this holds, such as 'auroc>=0.95' or 'recall.low>=0.9'; repeat for more
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    /// Also write a report: one HTML file that works offline
    #[arg(long, value_name = "FILE", value_parser = report_path)]
    report: Option<Location>,
    /// Run the queries on this scheduler's executors, which get the rows through the lake
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let settings = args.settings.as_used()?;
    if let Some(gate) = args.gates.iter().find(|gate| gate.needs_baseline()) {
        bail!(
            "the gate `{gate}` needs a baseline: store two evaluations with --name, then use `endolake compare`"
        );
    }
    let name = args.name.as_deref().or(context.lake.as_ref().map(|_| DEFAULT_NAME));
    name.map(check_name).transpose()?;

    let engine = match &args.cluster {
        Some(address) => Engine::Cluster(Cluster::connect(address)?, context.create_lake()?),
        None => Engine::Local,
    };

    let scored = ingest::read_predictions(&args.input, &settings.normal)?;
    if scored.labels.codes.iter().all(|&code| code == ABSENT) {
        let lack = "no frame has a label; add a `label` column, or give --labels FILE";
        ensure!(args.name.is_some(), "{lack}. With --name, the frames are stored for drift and review");
        progress::warn(format!("{lack}, for metrics"));
    }
    // A report is drawn from stored tables, so it gets a lake of its own when there is no other.
    let scratch = (name.is_none() && args.report.is_some()).then(tempfile::tempdir).transpose()?;
    let lake = match &scratch {
        Some(folder) => Some(Lake::create(&folder.path().to_string_lossy())?),
        None => name.map(|_| context.create_lake()).transpose()?,
    };
    let stored =
        lake.as_ref().map(|lake| store(lake, &args.input, &scored, &settings, &engine)).transpose()?;
    let summary = match &stored {
        Some(artifact) => artifact.details()?,
        None => evaluate::evaluate(&scored, &settings, &engine)?.summary,
    };
    drop(scored);

    let gates: Vec<_> = args.gates.iter().map(|gate| gate.judge(&summary, None)).collect();
    screen::print_summary(&summary, &gates, context.format)?;
    if let Some((lake, evaluation)) = lake.as_ref().zip(stored.as_ref()) {
        if let Some(name) = name {
            lake.set_name(name, evaluation)?;
            progress::note(format!("Stored as `{name}` ({}) in {}", evaluation.id, lake.root()));
        }
        if let Some(path) = &args.report {
            let name = &args.name.unwrap_or_else(|| args.input.files[0].file_name());
            report::write(
                &Report { name, evaluation, gates: &gates, comparison: None, history: &[] },
                lake,
                path,
            )?;
        }
    }
    Ok(outcome(&gates))
}

fn store(
    lake: &Lake,
    input: &PredictionInput,
    scored: &Scored,
    settings: &Settings,
    engine: &Engine,
) -> Result<Artifact> {
    let mut recorded = serde_json::to_value(settings)?;
    recorded["input"] = json!({
        "files": input.files,
        "labels": input.labels,
        "scores": format!("{:?}", input.scores).to_lowercase(),
        "column": input.column,
        "sheet": input.sheet,
        "labels_sheet": input.labels_sheet,
        "name_pattern": input.name_pattern,
        "stills": input.stills,
        "synonym": input.synonym,
        "unlabelled": input.unlabelled,
    });
    let recipe = Recipe::new(Kind::Evaluation, &evaluate::logic_version())
        .input("scored_frames", evaluate::content_hash(scored))
        .settings(&recorded)?;
    Ok(lake.build(recipe, |draft| evaluate::evaluate(scored, settings, engine)?.store(draft))?.artifact)
}

/// Keeps `--report a.csv b.csv` from writing over the predictions in `a.csv`.
pub(super) fn report_path(text: &str) -> Result<Location> {
    let path = Location::parse(text);
    crate::report::check_path(&path)?;
    Ok(path)
}

pub(super) fn outcome(gates: &[GateResult]) -> Outcome {
    if all_passed(gates) { Outcome::Passed } else { Outcome::Failed }
}
