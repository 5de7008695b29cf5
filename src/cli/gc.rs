//! `endolake gc`

use anyhow::Result;
use endolake_io::text;
use indicatif::HumanBytes;
use serde_json::json;

use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome};

/// List or remove the files that killed jobs left behind
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake gc             a dry run
  endolake gc --delete

No artifact is touched, and no file of a job that has shown life in the last hour.")]
pub struct Args {
    /// Remove the files
    #[arg(long)]
    delete: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let garbage = lake.garbage()?;
    if args.delete {
        lake.remove(&garbage)?;
    }
    let (files, running_jobs) = (&garbage.files, garbage.running_jobs);
    let bytes: u64 = files.iter().map(|file| file.bytes).sum();
    match context.format {
        Format::Json => {
            print_json(
                &json!({"deleted": args.delete, "bytes": bytes, "running_jobs": running_jobs, "files": files}),
            )?;
        }
        format => print_rows(format, files)?,
    }
    let amount = format!("{} ({})", text::count(files.len(), "file"), HumanBytes(bytes));
    tracing::info!(
        "{}",
        match (files.is_empty(), args.delete) {
            (true, _) => "There is nothing to remove.".to_owned(),
            (_, true) => format!("Removed {amount}."),
            (_, false) => format!("--delete would remove {amount}."),
        }
    );
    if running_jobs > 0 {
        tracing::info!(
            "The files of {} that showed life in the last hour stay.",
            text::count(running_jobs, "job")
        );
    }
    Ok(Outcome::Passed)
}
