//! `endolake stress`

use std::sync::Arc;

use anyhow::{Context as _, Result};
use endolake_cluster::Cluster;
use endolake_frames::kind;
use endolake_io::Location;
use endolake_lake::check_name;
use endolake_metrics::compare::{Gate, Verdict};
use endolake_metrics::{Engine, Selection, Settings};

use super::eval::page::Page;
use super::eval::screen::summary_json;
use super::eval::{report_path, why};
use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome, judging, report, verdict};
use crate::evaluate::{InferredPair, evaluate_inferred};
use crate::infer::{Compute, infer_named};
use crate::model::ModelReference;
use crate::report::{Report, mark_outdated};
use crate::stress::StressSettings;
use crate::verdicts::Record;

/// Score a model's frames again under synthetic blur, low light, debris and more, and show what it loses
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake stress --dataset kvasir --model best --report report.html
  endolake stress --dataset kvasir --model best --gate 'delta.lesion_sensitivity[stress=*].low>=-0.1'
  endolake stress --dataset kvasir --model best --corruption low_light --corruption compression:2 --sample all

The model keeps its fitted rule. The results are the tables `stress_tests` and `stress_metrics`.")]
pub struct Args {
    /// A dataset in the lake
    #[arg(long)]
    dataset: String,
    /// A model in the lake
    #[arg(long)]
    model: String,
    #[command(flatten)]
    stress: StressSettings,
    #[command(flatten)]
    selection: Selection,
    /// Store the evaluation, with its stress tests, under this name
    #[arg(long, default_value = "stress")]
    name: String,
    /// Exit with 1 unless this holds and no check is open, such as 'delta.recall[stress=*].low>=-0.1'; repeat for more
    #[arg(long = "gate", value_name = "RULE")]
    gates: Vec<Gate>,
    /// Also write a report: one HTML file that works offline
    #[arg(long, value_name = "FILE", value_parser = report_path)]
    report: Option<Location>,
    #[command(flatten)]
    compute: Compute,
    /// A frame alerts when its probability of a lesion is at least this. CLASS=P is for one class; repeat for more [default: the fit's, or 0.5]
    #[arg(long, value_name = "P", help_heading = "Alerts")]
    threshold: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(mut args: Args, context: &Context) -> Result<Outcome> {
    args.report.iter().for_each(mark_outdated);
    let settings = judging::complete(args.settings.clone(), &args.threshold, &[], &args.gates)?;
    let plan = args.stress.plan(&args.gates)?;
    args.selection.read_lists(&Location::parse(""))?;
    check_name(&args.name)?;
    args.compute.check()?;

    let (lake, Args { dataset, model, name, selection, compute, .. }) = (context.open_lake()?, &args);
    lake.resolve(kind::MODEL, model).context("`endolake infer` brings a model into the lake")?;
    infer_named(
        &lake,
        dataset,
        &ModelReference { model: model.clone(), ..ModelReference::default() },
        None,
        None,
        compute,
    )?;
    let engine = match &compute.cluster {
        Some(address) => Engine::Cluster(Arc::new(Cluster::connect(address)?), lake.clone()),
        None => Engine::Local,
    };
    let pair = InferredPair { dataset, model, reference: None, selection, compute, stress: Some(&plan) };
    let evaluated = evaluate_inferred(lake, pair, &settings, &engine)?;
    let (summary, (lake, evaluation)) =
        (&evaluated.summary, evaluated.stored.as_ref().context("it was stored")?);

    let verdict = &Verdict::alone(&args.gates, summary, &settings.accept);
    context.print(|format| {
        verdict::log(verdict, format);
        match format {
            Format::Json => print_json(&summary_json(summary, verdict)),
            Format::Csv => print_rows(format, summary.stress.iter().flat_map(|test| &test.metrics)),
            Format::Table | Format::Markdown => {
                let mut page = Page::new(format);
                verdict::write(&mut page, verdict);
                why::stress_tests(&mut page, summary);
                page.print()
            }
        }
    })?;
    lake.set_name(name, evaluation)?;
    Record::new(name, evaluation, None, verdict).store(lake)?;
    tracing::info!("Stored as `{name}` ({}) in {}", evaluation.id, lake.root());
    if let Some(path) = &args.report {
        report::write(&Report { name, evaluation, verdict, comparison: None, history: &[] }, lake, path)?;
    }
    Ok(verdict::exit_status(verdict.outcome()))
}
