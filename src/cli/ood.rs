//! `endolake ood`, and the table of a benchmark.

use anyhow::Result;
use endolake_ood::{Kind, Separation};
use serde_json::{Map, Value};

use super::output::{Format, markdown_text, print_json, print_line, print_rows, printable};
use super::{Context, Outcome};
use crate::ingest::Location;
use crate::ood::{Benchmark, DetectorChoice, MetricRow, exported};
use crate::{progress, text};

/// Fit and benchmark out-of-distribution detectors on any model's features
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake ood features.parquet --head head.safetensors
  endolake ood features.parquet --head head.safetensors --detectors vim,knn --set vim.d=64 --format json

FEATURES has a row an image, and the columns split (train, test and optionally validation), ood_set (NULL for
in-distribution rows), label (a class's index), and the lists features and logits.")]
pub struct Args {
    /// A Parquet file
    features: String,
    /// Safetensors with the model's fc.weight and fc.bias, which ViM and six others need
    #[arg(long, value_name = "FILE")]
    head: Option<String>,
    #[command(flatten)]
    choice: DetectorChoice,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let head = args.head.as_deref().map(Location::parse);
    let benchmark = exported::benchmark(&Location::parse(&args.features), head.as_ref(), &args.choice)?;
    print_benchmark(&benchmark, context.format)?;
    Ok(Outcome::Passed)
}

const COLUMNS: [&str; 5] = ["fpr95_ood", "fpr95_id", "auroc", "aupr_in", "aupr_out"];
const NAME_WIDTH: usize = "Mahalanobis++".len();

pub fn print_benchmark(benchmark: &Benchmark, format: Format) -> Result<()> {
    benchmark.warnings.iter().for_each(progress::warn);
    let detectors: Vec<&[MetricRow]> = benchmark.results.chunk_by(|a, b| a.detector == b.detector).collect();
    match (format, detectors.first()) {
        (Format::Json, _) => print_json(benchmark),
        (Format::Csv, _) | (_, None) => print_rows(format, &benchmark.results),
        (Format::Markdown, Some(sets)) => {
            print_rows(format, &detectors.iter().map(|rows| markdown_row(rows)).collect::<Vec<_>>())?;
            print_line(format!("\n{}", markdown_text(&legend(sets).join(" "))))
        }
        (Format::Table, Some(sets)) => {
            let header = COLUMNS.map(|column| format!("{column:>6}"));
            let rule = |row: &MetricRow| {
                format!("{:─^1$}", format!(" {} ", printable(&row.ood_set)), header.join("  ").len())
            };
            print_line(line("", sets.iter().map(rule)))?;
            print_line(line("detector", sets.iter().map(|_| header.join("  "))))?;
            for rows in &detectors {
                let cells = |row: &MetricRow| {
                    let pad = |(cell, header): (&String, &String)| format!("{cell:>0$}", header.len());
                    percentages(row).iter().zip(&header).map(pad).collect::<Vec<_>>().join("  ")
                };
                print_line(line(title(&rows[0]), rows.iter().map(cells)))?;
            }
            let legend: Vec<String> = legend(sets).iter().map(|line| printable(line)).collect();
            print_line(format!("\n{}", legend.join("\n")))
        }
    }
}

fn line(name: &str, sets: impl Iterator<Item = String>) -> String {
    sets.fold(format!("{name:NAME_WIDTH$}"), |line, set| format!("{line}   {set}"))
}

fn title(row: &MetricRow) -> &str {
    row.detector.parse().map_or(&row.detector, |kind: Kind| kind.title())
}

fn percentages(row: &MetricRow) -> [String; 5] {
    let Separation { fpr95_ood, fpr95_id, auroc, aupr_in, aupr_out, .. } = row.separation;
    [fpr95_ood, fpr95_id, auroc, aupr_in, aupr_out].map(|share| format!("{:.2}", 100.0 * share))
}

fn markdown_row(rows: &[MetricRow]) -> Map<String, Value> {
    let mut cells = Map::from_iter([("detector".to_owned(), title(&rows[0]).into())]);
    for row in rows {
        let names = COLUMNS.map(|column| format!("{} {column}", row.ood_set));
        cells.extend(names.into_iter().zip(percentages(row).map(Value::from)));
    }
    cells
}

fn legend(sets: &[MetricRow]) -> Vec<String> {
    let count =
        |row: &MetricRow| format!("{} of {}", text::count(row.separation.n_ood, "frame"), row.ood_set);
    let mut lines = vec![
        format!(
            "Percentages, for {} against {}.",
            text::count(sets[0].separation.n_id, "in-distribution (ID) frame"),
            sets.iter().map(count).collect::<Vec<_>>().join(" and ")
        ),
        "fpr95_ood: ID rejected when 95% of OOD is caught. fpr95_id: OOD accepted when 95% of ID is."
            .to_owned(),
    ];
    if let (Some(accuracy), Some(recall)) = (sets[0].id_accuracy, sets[0].id_mean_recall) {
        lines.push(format!(
            "ID accuracy is {:.2}, and mean recall by class {:.2}.",
            100.0 * accuracy,
            100.0 * recall
        ));
    }
    lines
}
