//! `endolake compare`

pub(super) mod screen;

use anyhow::Result;
use endolake_io::Location;
use endolake_metrics::DEFAULT_DRAWS;
use endolake_metrics::compare::Gate;

use super::eval::{outcome, report_path};
use super::{Context, Outcome, report};
use crate::compare::{Compared, NamedPair};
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
    let pair = NamedPair {
        baseline: &args.baseline,
        candidate: &args.candidate,
        gates: &args.gates,
        allow_unpaired: args.unpaired,
        bootstrap: args.bootstrap,
        seed: args.seed,
    };
    let Compared { candidate, comparison, gates } = pair.compare(&lake)?;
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
