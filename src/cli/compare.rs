//! `endolake compare`

pub(super) mod screen;

use anyhow::Result;

use super::eval::{outcome, report_path};
use super::{Context, Outcome, report};
use crate::compare::{Contest, Gate};
use crate::evaluate::{DEFAULT_DRAWS, Summary};
use crate::ingest::Location;
use crate::lake::Kind;
use crate::report::Report;

/// Compare two stored evaluations on the frames that they share, and apply release gates
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake compare v1 v2 --report changes.html
  endolake compare v1 v2 --gate 'delta.tji_mean<=5' --gate 'delta.recall.low>=-0.02'
  endolake compare reference new --gate 'drift.ood_share_worst<=0.2'
  endolake compare nightly@3fa9 nightly --format markdown > comment.md")]
pub struct Args {
    /// The evaluation to compare against: NAME, or NAME@ID for an older one
    baseline: String,
    /// The evaluation that is judged
    candidate: String,
    /// Exit with 1 unless this holds: a metric of the candidate, or with `delta.` its difference from
    /// the baseline; `.low` and `.high` are the ends of its interval. Or `drift.ood_share`, `drift.alert_share`
    /// and their `_worst`. Repeat for more
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    /// Compare evaluations that share no labelled frame as wholes. A `drift.` gate implies this
    #[arg(long)]
    unpaired: bool,
    /// Also write a report: one HTML file that works offline
    #[arg(long, value_name = "FILE", value_parser = report_path)]
    report: Option<Location>,
    /// Draws behind the 95% intervals; 0 turns them off
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DRAWS)]
    bootstrap: usize,
    /// Seed of the draws
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let baseline = lake.resolve(Kind::Evaluation, &args.baseline)?;
    let candidate = lake.resolve(Kind::Evaluation, &args.candidate)?;
    let contest = Contest {
        baseline: (&args.baseline, &baseline),
        candidate: (&args.candidate, &candidate),
        bootstrap: args.bootstrap,
        seed: args.seed,
        allow_unpaired: args.unpaired || args.gates.iter().any(Gate::is_on_drift),
    };
    let comparison = contest.compare(&lake)?;
    let summary: Summary = candidate.details()?;
    let gates: Vec<_> = args.gates.iter().map(|gate| gate.judge(&summary, Some(&comparison))).collect();
    screen::print_comparison(&comparison, &gates, context.format)?;
    if let Some(path) = &args.report {
        let (name, evaluation) = (&args.candidate, &candidate);
        report::write(
            &Report { name, evaluation, gates: &gates, comparison: Some(&comparison), history: &[] },
            &lake,
            path,
        )?;
    }
    Ok(outcome(&gates))
}
