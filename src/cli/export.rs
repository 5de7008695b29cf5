//! `endolake export`

use anyhow::Result;
use endolake_cluster::Address;
use endolake_io::{Location, text};

use super::{Context, Outcome};
use crate::clips::{self, ClipSettings};
use crate::export::{Exported, export};

/// Write a table, a query's result or a model's weights to one file, or rows' frames as clips
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake export segments -o segments.parquet
  endolake export review_queue --name test -o queue.csv
  endolake export \"SELECT * FROM metrics WHERE group_by IS NULL\" -o s3://capsule/metrics.csv
  endolake export models --name probe -o probe.safetensors
  endolake export review_queue --name test --clips -o clips
  endolake export \"SELECT * FROM lesions WHERE evaluation = 'test' AND finding IS NULL AND NOT found\" --clips --as-images -o missed")]
pub struct Args {
    /// A table, or a query
    table: String,
    /// A path or s3:// address that ends in .parquet, .csv, .json or .safetensors; a folder for --clips
    #[arg(short, long, value_name = "FILE")]
    output: Location,
    /// Only the rows of this evaluation, dataset or model
    #[arg(long)]
    name: Option<String>,
    /// Run the query on this scheduler's executors
    #[arg(long, value_name = "URL", conflicts_with = "clips")]
    cluster: Option<Address>,
    #[command(flatten)]
    clips: ClipSettings,
}

pub fn run(Args { table, output, name, cluster, clips }: Args, context: &Context) -> Result<Outcome> {
    if clips.clips {
        let count = clips::export(&context.open_lake()?, &table, name.as_deref(), &output, &clips)?;
        tracing::info!("Wrote {} to {output}; clips.csv lists them", text::count(count, "clip"));
        return Ok(Outcome::Passed);
    }
    match export(&context.open_lake()?, &table, name.as_deref(), &output, cluster)? {
        Exported::Rows(rows) => tracing::info!("Wrote {} to {output}", text::count(rows, "row")),
        Exported::Weights(model) => {
            let classes = text::list(&model.card.usage.classes);
            tracing::info!("Wrote {output}: {}; its classes are {classes}", model.describe());
        }
    }
    Ok(Outcome::Passed)
}
