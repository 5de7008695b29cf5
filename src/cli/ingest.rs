//! `endolake ingest`

use anyhow::Result;

use endolake_ingest::{DatasetSettings, DatasetSummary, ingest, split_argument};
use endolake_io::log;
use endolake_lake::Built;
use serde_json::json;

use super::output::{self, Format};
use super::{Context, Outcome};

/// Read metadata, image folders, archives or videos into a dataset
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake ingest frames/ --name clinic                                  images in class folders
  endolake ingest metadata.csv kvasir-capsule-labeled-images.zip --name kvasir
  endolake ingest metadata.csv train=split_0.csv test=split_1.csv --name folds
  endolake ingest videos/ intervals.xlsx --name study --unlabelled normal --capture-rate 2")]
pub struct Args {
    /// Tables, folders, archives, images or videos, by path, s3:// or https://. SPLIT=TABLE lists a split's frames
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<String>,
    /// The dataset's name in the lake
    #[arg(long)]
    name: String,
    #[command(flatten)]
    settings: DatasetSettings,
}

pub fn run(Args { paths, name, mut settings }: Args, context: &Context) -> Result<Outcome> {
    for path in &paths {
        let (split, location) = split_argument(path);
        settings.add_path(split, location)?;
    }
    settings.check()?;
    let built = ingest(&context.create_lake()?, &name, &settings)?;
    let summary: DatasetSummary = built.artifact.details()?;
    log::warn_all(summary.checks.iter());

    context.print(|format| print(&name, &built, &summary, format))?;
    Ok(Outcome::Passed)
}

fn print(name: &str, built: &Built, summary: &DatasetSummary, format: Format) -> Result<()> {
    if format == Format::Json {
        let mut result = json!({ "dataset": name, "id": built.artifact.id, "is_new": built.is_new });
        result
            .as_object_mut()
            .into_iter()
            .zip(built.artifact.details.as_object())
            .for_each(|(all, more)| all.extend(more.clone()));
        return output::print_json(&result);
    }
    if format != Format::Csv {
        let state = if built.is_new { "" } else { " (unchanged)" };
        let as_text = if format == Format::Markdown { output::markdown_text } else { output::printable };
        summary.reading.line().map(|line| output::print_line(as_text(&line))).transpose()?;
        output::print_line(as_text(&format!("{name}{state}: {}", summary.describe())) + "\n")?;
    }
    let classes = summary
        .classes
        .iter()
        .map(|(class, frames)| json!({ "class": class, "kind": summary.roles().of(class).name(), "frames": frames }));
    let unlabelled = json!({ "class": "(no label)", "kind": "unknown", "frames": summary.unlabelled });
    let rows: Vec<_> = classes.chain((summary.unlabelled > 0).then_some(unlabelled)).collect();
    output::print_rows(format, &rows)
}
