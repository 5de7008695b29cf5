//! `endolake compare`

mod leaderboard;
pub(super) mod screen;

use anyhow::{Result, ensure};
use endolake_frames::Code;
use endolake_io::Location;
use endolake_metrics::DEFAULT_DRAWS;
use endolake_metrics::compare::{Gate, LabelsOf, RankRequest, Terms};

use super::eval::report_path;
use super::verdict::{Accepted, exit_status, try_to_store};
use super::{Context, Outcome, report};
use crate::compare::{NamedPair, rank};
use crate::report::{Report, mark_outdated, write_leaderboard};

/// Compare two stored evaluations and apply release gates, or rank more as a leaderboard
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake compare v1 v2 --report changes.html
  endolake compare v1 v2 --by site --gate 'delta.recall.low>=-0.02' --gate 'delta.specificity.low>=-0.02'
  endolake compare v1 v2 v3 v4 --rank-by auroc
  endolake compare reference new --gate 'drift.ood_share_worst<=0.2'
  endolake compare nightly@3fa9 nightly --format markdown > comment.md")]
pub struct Args {
    /// The evaluation to compare against: NAME, or NAME@ID for an older one
    baseline: String,
    /// The evaluation that is judged
    candidate: String,
    /// More evaluations, for a leaderboard of them all
    others: Vec<String>,
    /// The leaderboard's metric [default: event_f1_10, or f1 for stills, or macro_f1 with no lesions]
    #[arg(long, value_name = "METRIC")]
    rank_by: Option<String>,
    /// Also give the differences for each value of this column, or each `finding`; repeat for more
    #[arg(long, value_name = "COLUMN")]
    by: Vec<String>,
    /// Exit with 1 unless this holds: a metric of the candidate, or with `delta.` its difference from
    /// the baseline; `.low` and `.high` are the ends of its interval. Or `drift.ood_share`, `drift.alert_share`
    /// and their `_worst`. Repeat for more
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    /// Judge both sides by the labels and lesion classes of this one
    #[arg(long, value_enum, value_name = "SIDE")]
    labels_of: Option<LabelsOf>,
    /// The split to judge, or `all` [default: `test`, where an evaluation has several]
    #[arg(long)]
    split: Option<String>,
    #[command(flatten)]
    accepted: Accepted,
    /// Compare evaluations that share no labelled frame as wholes. A `drift.` gate implies this
    #[arg(long)]
    unpaired: bool,
    /// Also write a report: one HTML file that works offline
    #[arg(long, value_name = "FILE", value_parser = report_path)]
    report: Option<Location>,
    /// The level of the intervals [default: the candidate's]
    #[arg(long, value_name = "LEVEL", conflicts_with_all = ["others", "rank_by"])]
    confidence: Option<f64>,
    /// Draws behind the intervals; 0 turns them off
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DRAWS)]
    bootstrap: usize,
    /// Seed of the draws
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    args.report.iter().for_each(mark_outdated);
    let lake = context.open_lake()?;
    if !args.others.is_empty() || args.rank_by.is_some() {
        ensure!(
            args.gates.is_empty() && args.by.is_empty() && !args.unpaired && args.labels_of.is_none(),
            "--gate, --by, --labels-of and --unpaired are for a baseline and one candidate, not for a leaderboard"
        );
        let names = [vec![args.baseline, args.candidate], args.others].concat();
        let request = RankRequest {
            sides: &[],
            metric: args.rank_by.as_deref(),
            split: args.split.as_deref(),
            accepts_partial_videos: args.accepted.accept.contains(&Code::PartialVideos),
            bootstrap: args.bootstrap,
            seed: args.seed,
        };
        let board = rank(&lake, &names, request)?;
        context.print(|format| leaderboard::print(&board, format))?;
        if let Some(path) = &args.report {
            write_leaderboard(&lake, &board, path)?;
            report::announce(path);
        }
        return Ok(Outcome::Passed);
    }
    let pair = NamedPair {
        baseline: &args.baseline,
        candidate: &args.candidate,
        gates: &args.gates,
        by: &args.by,
        accept: &args.accepted.accept,
        terms: Terms {
            split: args.split,
            labels_of: args.labels_of,
            allow_unpaired: args.unpaired,
            ..Terms::default()
        },
        confidence: args.confidence,
        bootstrap: args.bootstrap,
        seed: args.seed,
    };
    let compared = pair.compare(&lake)?;
    let (comparison, verdict) = (&compared.comparison, &compared.verdict);
    context.print(|format| screen::print_comparison(comparison, verdict, format))?;
    try_to_store(&compared.record(), &lake);
    if let Some(path) = &args.report {
        let (name, evaluation) = (&args.candidate, &compared.candidate);
        report::write(
            &Report { name, evaluation, verdict, comparison: Some(comparison), history: &[] },
            &lake,
            path,
        )?;
    }
    Ok(exit_status(verdict.outcome()))
}
