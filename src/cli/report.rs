//! `endolake report`

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::Lake;
use endolake_metrics::compare::{Gate, summary_for_gates};

use super::eval::outcome;
use super::eval::screen::warn_of_failed;
use super::{Context, Outcome};
use crate::report::Report;

/// Write a stored evaluation as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake report test
  endolake report v2 --output v2.html --gate 'lesion_sensitivity>=0.95'

For two evaluations side by side, use `endolake compare --report FILE`.")]
pub struct Args {
    /// An evaluation in the lake: NAME, or NAME@ID for an older one
    evaluation: String,
    /// The file to write
    #[arg(short, long, default_value = "report.html")]
    output: Location,
    /// A rule for the verdict, such as 'auroc>=0.95'; repeat for more. Exits with 1 if one fails
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let evaluation = lake.resolve(kind::EVALUATION, &args.evaluation)?;
    let summary = summary_for_gates(&lake, &evaluation, &args.gates)?;
    let gates: Vec<_> = args.gates.iter().map(|gate| gate.judge(&summary, None)).collect();
    write(
        &Report {
            name: &args.evaluation,
            evaluation: &evaluation,
            gates: &gates,
            comparison: None,
            history: &[],
        },
        &lake,
        &args.output,
    )?;
    warn_of_failed(&gates);
    Ok(outcome(&gates))
}

pub fn write(report: &Report, lake: &Lake, path: &Location) -> Result<()> {
    report.write(lake, path)?;
    announce(path);
    Ok(())
}

pub fn announce(path: &Location) {
    tracing::info!("Report: {path}");
}
