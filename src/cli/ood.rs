//! `endolake ood`, and the table of a benchmark.

use anyhow::Result;
use comfy_table::CellAlignment;
use endolake_io::{Location, log, text};
use endolake_ood::{Kind, Separation};
use serde_json::{Map, Value};

use super::output::{Format, markdown_text, print_json, print_line, print_rows, printable};
use super::{Context, Outcome};
use crate::formats::{Gaps, aligned};
use crate::ood::{Benchmark, DetectorChoice, MetricRow, exported};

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
    context.print(|format| print_benchmark(&benchmark, format))?;
    Ok(Outcome::Passed)
}

const COLUMNS: [&str; 5] = ["fpr95_ood", "fpr95_id", "auroc", "aupr_in", "aupr_out"];
const NAME_WIDTH: usize = "Mahalanobis++".len();

pub fn print_benchmark(benchmark: &Benchmark, format: Format) -> Result<()> {
    log::warn_all(&benchmark.warnings);
    let detectors: Vec<&[MetricRow]> = benchmark.results.chunk_by(|a, b| a.detector == b.detector).collect();
    match (format, detectors.first()) {
        (Format::Json, _) => print_json(benchmark),
        (Format::Csv, _) | (_, None) => print_rows(format, &benchmark.results),
        (Format::Markdown, Some(sets)) => {
            print_rows(format, detectors.iter().map(|rows| markdown_row(rows)))?;
            print_line(format!("\n{}", markdown_text(&legend(sets).join(" "))))
        }
        (Format::Table, Some(sets)) => {
            print_line(table(&detectors).join("\n"))?;
            let legend: Vec<String> = legend(sets).iter().map(|line| printable(line)).collect();
            print_line(format!("\n{}", legend.join("\n")))
        }
    }
}

/// A block of columns for each OOD set, side by side.
fn table(detectors: &[&[MetricRow]]) -> Vec<String> {
    let names = ["", "detector"].into_iter().chain(detectors.iter().map(|rows| title(&rows[0])));
    let mut lines: Vec<Vec<String>> = names.map(|name| vec![format!("{name:NAME_WIDTH$}")]).collect();
    for (set, first) in detectors[0].iter().enumerate() {
        let mut cells = vec![COLUMNS.map(|column| format!("{column:>6}")).to_vec()];
        cells.extend(detectors.iter().map(|rows| percentages(&rows[set]).to_vec()));
        let block = aligned(&cells, &[CellAlignment::Right; COLUMNS.len()], Gaps::Spaces(2));
        let heading = format!("{:─^1$}", format!(" {} ", printable(&first.ood_set)), block[0].len());
        lines.iter_mut().zip([heading].into_iter().chain(block)).for_each(|(line, part)| line.push(part));
    }
    aligned(&lines, &vec![CellAlignment::Left; lines[0].len()], Gaps::Spaces(3))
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
