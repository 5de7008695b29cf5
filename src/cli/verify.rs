//! `endolake verify`

use anyhow::Result;
use endolake_io::text;
use endolake_lake::Lake;
use endolake_metrics::TABLES;
use indicatif::HumanBytes;
use serde_json::json;

use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome};

/// Check every file of the lake against its checksum
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake verify
  endolake verify --repair; endolake run pipeline.toml

Exits with 1 when it finds damage.")]
pub struct Args {
    /// Set damaged artifacts aside, so that the next run makes them again, and mend lake.json
    #[arg(long)]
    repair: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = Lake::open_to_verify(&context.lake_location(), &TABLES)?;
    let verified = lake.verify()?;
    let faults = &verified.faults;
    if args.repair {
        lake.repair(faults)?;
    }
    if context.format == Format::Json {
        let mut result = json!(verified);
        result["passed"] = faults.is_empty().into();
        print_json(&result)?;
    } else {
        let rows = faults.iter().map(|fault| json!({"path": fault.path, "problem": fault.problem}));
        print_rows(context.format, rows)?;
    }
    if !verified.awaiting_a_run.is_empty() {
        tracing::warn!("set aside, and not yet made again: {}", text::list(&verified.awaiting_a_run));
    }
    let damage = text::count(faults.len(), "fault");
    let verdict = match (faults.is_empty(), args.repair) {
        (true, _) => "all whole".to_owned(),
        (_, true) if faults.iter().all(|fault| fault.path == "lake.json") => format!("{damage} mended"),
        (_, true) => format!("{damage} set aside; run what made them again"),
        (_, false) => format!("{damage}; --repair lets the next run make them again"),
    };
    let (artifacts, files) =
        (text::count(verified.artifacts, "artifact"), text::count(verified.files, "file"));
    tracing::info!("{artifacts}, {files}, {}: {verdict}", HumanBytes(verified.bytes));
    Ok(if faults.is_empty() { Outcome::Passed } else { Outcome::Failed })
}
