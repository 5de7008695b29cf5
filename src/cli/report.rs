//! `endolake report`

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::Lake;
use endolake_metrics::compare::Gate;

use super::output::Format;
use super::verdict::{self, Accepted};
use super::{Context, Outcome};
use crate::report::{Report, StudyFile, mark_outdated};
use crate::verdicts::{self, Record};

/// Write a stored evaluation and its latest verdict as one HTML file that works offline
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake report test
  endolake report v2 --output v2.html --gate 'lesion_sensitivity>=0.95'
  endolake report test --study study.toml --output study.html

For two evaluations side by side, use `endolake compare --report FILE`.")]
pub struct Args {
    /// An evaluation in the lake: NAME, or NAME@ID for an older one
    evaluation: String,
    /// The file to write
    #[arg(short, long, default_value = "report.html")]
    output: Location,
    /// Write a document for a reviewer instead. The file gives the `device`, `version`, `intended_use`, `reference_standard` and `notes`
    #[arg(long, value_name = "FILE")]
    study: Option<Location>,
    /// A rule for a new verdict, such as 'auroc>=0.95'; repeat for more. Exits with 1 unless that verdict is a pass
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    #[command(flatten)]
    accepted: Accepted,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    mark_outdated(&args.output);
    let (study, lake) = (args.study.as_ref().map(StudyFile::read).transpose()?, context.open_lake()?);
    let (name, evaluation) = (&args.evaluation, &lake.resolve(kind::EVALUATION, &args.evaluation)?);
    let verdict = &verdicts::on_stored(&lake, name, evaluation, &args.gates, &args.accepted.accept)?;
    let report = Report { name, evaluation, verdict, comparison: None, history: &[] };
    match study {
        Some(study) => study.write(&report, &lake, &args.output).map(|()| announce(&args.output))?,
        None => write(&report, &lake, &args.output)?,
    }
    if args.gates.is_empty() {
        return Ok(Outcome::Passed);
    }
    verdict::try_to_store(&Record::new(name, evaluation, None, verdict), &lake);
    // Nothing is printed, so the log needs the gates, as it does beside CSV.
    verdict::log(verdict, Format::Csv);
    Ok(verdict::exit_status(verdict.outcome()))
}

pub fn write(report: &Report, lake: &Lake, path: &Location) -> Result<()> {
    report.write(lake, path)?;
    announce(path);
    Ok(())
}

pub fn announce(path: &Location) {
    tracing::info!("Report: {path}");
}
