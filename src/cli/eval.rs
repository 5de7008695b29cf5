//! `endolake eval`

pub(super) mod page;
pub(super) mod screen;

use anyhow::{Result, bail, ensure};

use super::{Context, Outcome};
use crate::compare::{Gate, GateResult};
use crate::evaluate::{self, Settings, Summary};
use crate::ingest::{self, PredictionInput};
use crate::lake::{Artifact, Kind, Lake, Recipe, check_name};
use crate::progress;
use crate::scored::{ABSENT, Scored};

/// The name of an evaluation that is stored without `--name`.
const DEFAULT_NAME: &str = "eval";

/// Evaluate any model's predictions: frame metrics, stability, burden and calibration
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake eval predictions.csv                              labels in the same file
  endolake eval predictions.xlsx --labels metadata.csv --by split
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

    let scored = ingest::read_predictions(&args.input, &settings.normal)?;
    ensure!(
        scored.labels.codes.iter().any(|&code| code != ABSENT),
        "no frame has a label; add a `label` column, or give --labels FILE"
    );
    let summary: Summary = match name {
        None => evaluate::evaluate(&scored, &settings)?.summary,
        Some(name) => {
            let lake = context.create_lake()?;
            let artifact = store(&lake, &scored, &settings)?;
            lake.set_name(name, &artifact)?;
            progress::note(format!("Stored as `{name}` ({}) in {}", artifact.id, lake.root()));
            artifact.details()?
        }
    };
    let gates: Vec<_> = args.gates.iter().map(|gate| gate.judge(&summary, None)).collect();
    screen::print_summary(&summary, &gates, context.format)?;
    Ok(outcome(&gates))
}

fn store(lake: &Lake, scored: &Scored, settings: &Settings) -> Result<Artifact> {
    let recipe = Recipe::new(Kind::Evaluation, &evaluate::logic_version())
        .input("scored_frames", evaluate::content_hash(scored))
        .settings(settings)?;
    Ok(lake.build(recipe, |draft| evaluate::evaluate(scored, settings)?.store(draft))?.artifact)
}

pub(super) fn outcome(gates: &[GateResult]) -> Outcome {
    if gates.iter().all(|gate| gate.passed) { Outcome::Passed } else { Outcome::Failed }
}
