//! `endolake audit`

use anyhow::Result;
use endolake_frames::kind;
use endolake_ingest::{ReadingSettings, split_argument};
use endolake_io::{Location, log, text};
use endolake_lake::split_reference;

use super::eval::page::Page;
use super::output::{self, Format};
use super::{Context, Outcome};
use crate::audit::{self, AuditFinding, AuditSummary};

const FINDINGS_SHOWN: usize = 10;

/// Look for videos, patients and images that are in more than one split
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake audit kvasir                                  a dataset in the lake
  endolake audit train=split_0.csv test=split_1.csv      tables or folders, with no lake
  endolake audit frames.xlsx                             a table with a `split` column

Exits with 1 when a video, a patient or a near-identical image is in more than one split.")]
pub struct Args {
    /// A dataset's name, or files
    #[arg(required = true, value_name = "DATASET | SPLIT=FILE")]
    targets: Vec<String>,
    #[command(flatten)]
    reading: ReadingSettings,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let (summary, findings) = match dataset_named(&args.targets, context)? {
        Some(reference) => audit::of_stored(&context.open_lake()?, reference)?,
        None => {
            let files = args.targets.iter().map(|target| split_argument(target)).collect();
            let (summary, findings, checks, reading) = audit::of_files(files, &args.reading.into())?;
            log::warn_all(checks);
            let mut page = Page::new(context.format);
            page.reading(&reading);
            if !reading.is_empty() && matches!(context.format, Format::Table | Format::Markdown) {
                page.print()?;
            }
            (summary, findings)
        }
    };
    print(&summary, &findings, context.format)?;
    Ok(if summary.fails() { Outcome::Failed } else { Outcome::Passed })
}

/// A lone word is a dataset, unless the lake has none of that name and there is such a file.
fn dataset_named<'a>(targets: &'a [String], context: &Context) -> Result<Option<&'a str>> {
    let [target] = targets else { return Ok(None) };
    let lake = context.existing_lake()?;
    let dataset =
        lake.map(|lake| lake.latest(kind::DATASET, split_reference(target).0)).transpose()?.flatten();
    let is_file = !matches!(split_argument(target), (None, Location::Local(path)) if !path.exists());
    Ok((dataset.is_some() || !is_file).then_some(target))
}

fn print(summary: &AuditSummary, findings: &[AuditFinding], format: Format) -> Result<()> {
    match format {
        Format::Csv => return output::print_rows(format, findings),
        Format::Json => return output::print_json(&summary.to_json(findings)),
        Format::Table | Format::Markdown => {}
    }
    let shown = if format == Format::Markdown { output::markdown_text } else { output::printable };
    let splits: Vec<String> = summary
        .splits
        .iter()
        .map(|(split, frames)| format!("{split}: {}", text::count(*frames, "frame")))
        .collect();
    output::print_line(shown(&format!(
        "{}; {} compared",
        splits.join(", "),
        text::count(summary.images_compared, "image")
    )))?;
    for line in summary.notes().texts() {
        output::print_line(format!("- {}", shown(&line)))?;
    }

    let kinds = findings.chunk_by(|a, b| a.kind == b.kind);
    let mut first: Vec<AuditFinding> =
        kinds.flat_map(|kind| kind.iter().take(FINDINGS_SHOWN)).cloned().collect();
    if !first.is_empty() {
        first
            .iter_mut()
            .filter_map(|finding| finding.distance.as_mut())
            .for_each(|value| *value = (*value * 100.0).round() / 100.0);
        output::print_line("")?;
        output::print_rows(format, &first)?;
    }
    if findings.len() > first.len() {
        output::print_line(format!("\n{} more with --format csv", findings.len() - first.len()))?;
    }
    output::print_line(if summary.fails() {
        "\nFAILED: the splits leak"
    } else {
        "\nPassed: nothing is in more than one split"
    })
}
