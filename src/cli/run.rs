//! `endolake run`

use anyhow::Result;
use endolake_cluster::Address;
use endolake_io::{Location, TempFolder, log};
use endolake_lake::Lake;
use endolake_metrics::TABLES;
use endolake_metrics::compare::Verdict;
use serde_json::{Map, Value, json};

use super::compare::screen::print_comparison;
use super::eval::page::Page;
use super::eval::repeats;
use super::eval::screen::{print_summary, summary_json};
use super::ood::print_benchmark;
use super::output::{Format, markdown_text, print_json, print_line, print_rows};
use super::report::announce;
use super::verdict::{self, Accepted};
use super::{Context, Outcome};
use crate::ood::Benchmark;
use crate::pipeline::{self, Finished, Judged, Pipeline, Section, Step};

/// Run the stages of a pipeline file that are out of date
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake run pipeline.toml
  endolake run pipeline.toml --dry-run
  endolake run pipeline.toml --set evaluations.test.threshold=0.7 --set compute.device=cuda:0")]
pub struct Args {
    /// The pipeline file; `endolake init` writes one
    #[arg(default_value = "pipeline.toml")]
    pipeline: Location,
    /// Change a key, as if the file said so; may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    accepted: Accepted,
    /// Show what is out of date, and write nothing to the lake
    #[arg(long)]
    dry_run: bool,
    /// Stop after this section, as before `infer --shard`
    #[arg(long, value_enum, value_name = "SECTION")]
    until: Option<Section>,
    /// Infer and evaluate on this scheduler's executors
    #[arg(long, value_name = "URL")]
    cluster: Option<Address>,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let mark_reports = |_: &anyhow::Error| {
        if !args.dry_run && args.until.is_none() {
            pipeline::mark_named_reports(&args.pipeline, &args.set);
        }
    };
    let mut pipeline = Pipeline::load(&args.pipeline, &args.set).inspect_err(mark_reports)?;
    pipeline.compute.cluster = args.cluster.or(pipeline.compute.cluster);
    pipeline.accept(&args.accepted.accept);
    args.until.into_iter().for_each(|section| pipeline.stop_after(section));
    if !args.dry_run {
        let lake = context.create_lake().inspect_err(|_| pipeline.mark_reports_outdated())?;
        return print_finished(&pipeline::run(&lake, pipeline)?, context, None);
    }
    let empty = TempFolder::new()?;
    let lake = match context.existing_lake()? {
        Some(lake) => lake,
        None => Lake::create(&empty.path().to_string_lossy(), &TABLES)?,
    };
    log::be_quiet();
    let steps = pipeline::run(&lake.dry(), pipeline)?.steps;
    context.print(|format| match format {
        Format::Json => print_json(&json!({"steps": steps})),
        format => print_steps(&steps, format),
    })?;
    Ok(Outcome::Passed)
}

fn print_steps(steps: &[Step], format: Format) -> Result<()> {
    let row = |step: &Step| json!({"stage": step.stage, "name": step.name, "status": step.status, "detail": step.detail});
    print_rows(format, steps.iter().map(row))
}

/// Prints the results and a table of their verdicts, then any `advice`, and last where the reports are.
pub fn print_finished(finished: &Finished, context: &Context, advice: Option<String>) -> Result<Outcome> {
    context.print(|format| print_results(finished, format))?;
    if let Some(advice) = advice {
        tracing::info!("{advice}");
    }
    finished.evaluations.iter().filter_map(|judged| judged.report.as_ref()).for_each(announce);
    Ok(verdict::exit_status(finished.outcome()))
}

fn print_results(finished: &Finished, format: Format) -> Result<()> {
    let benchmarks = &finished.benchmarks;
    match (format, &finished.evaluations[..]) {
        (Format::Json, evaluations) => {
            let evaluations: Map<_, _> =
                evaluations.iter().map(|judged| (judged.name.clone(), judged_json(judged))).collect();
            let ood: Map<_, _> =
                benchmarks.iter().map(|(name, benchmark)| (name.clone(), json!(benchmark))).collect();
            finished.evaluations.iter().for_each(|judged| verdict::log(&judged.verdict, format));
            print_json(&json!({
            "verdict": finished.outcome(), "passed": finished.outcome().passed(), "steps": finished.steps,
            "ood": ood, "evaluations": evaluations, "unreadable": finished.unreadable,
            }))?;
        }
        (_, []) if benchmarks.is_empty() => print_steps(&finished.steps, format)?,
        // A CSV file is one table.
        (Format::Csv, []) => print_rows(format, &benchmark_rows(benchmarks)?)?,
        (Format::Csv, evaluations) => print_rows(format, &metric_rows(evaluations)?)?,
        (_, evaluations) => {
            for (name, benchmark) in benchmarks {
                print_heading("OOD benchmark", name, format)?;
                print_benchmark(benchmark, format)?;
            }
            let means: Vec<_> =
                evaluations.iter().filter(|judged| !judged.summary.repeats.is_empty()).collect();
            let is_repeat = |judged: &Judged| {
                means.iter().flat_map(|mean| &mean.summary.repeats).any(|repeat| repeat.name == judged.name)
            };
            for judged in evaluations {
                match is_repeat(judged) || (!judged.summary.repeats.is_empty() && judged.comparison.is_none())
                {
                    true => verdict::log(&judged.verdict, Format::Json),
                    false => print_judged(judged, format)?,
                }
            }
            if means.is_empty() || finished.outcome() != Default::default() {
                print_verdicts(finished, format)?;
            }
            if !means.is_empty() {
                let mut page = Page::new(format);
                repeats::write(
                    &mut page,
                    &Vec::from_iter(means.iter().map(|mean| (&*mean.name, &mean.summary, &mean.verdict))),
                );
                print_line("")?;
                page.print()?;
            }
        }
    }
    Ok(())
}

fn print_verdicts(Finished { evaluations, unreadable, .. }: &Finished, format: Format) -> Result<()> {
    let mut rows = Vec::new();
    for Judged { name, verdict, .. } in evaluations {
        let accepted = verdict.accepted.iter().map(|code| format!("{} is accepted", code.name()));
        let mut reasons = verdict.reasons().into_iter().chain(accepted);
        rows.push(vec![name.clone(), verdict.outcome().to_string(), reasons.next().unwrap_or_default()]);
        rows.extend(reasons.map(|reason| vec![String::new(), String::new(), reason]));
    }
    rows.extend(
        unreadable
            .iter()
            .map(|release| vec![release.name.clone(), "unreadable".to_owned(), release.error.clone()]),
    );
    if rows.is_empty() {
        return Ok(());
    }
    print_line(if format == Format::Markdown { "\n## Verdicts\n" } else { "\n── Verdicts ──" })?;
    let mut page = Page::new(format);
    page.table("lll", &["evaluation", "verdict", "reason"], &rows);
    page.print()
}

fn print_heading(kind: &str, name: &str, format: Format) -> Result<()> {
    match format {
        Format::Markdown => print_line(format!("\n## {kind} {}\n", markdown_text(name))),
        _ => print_line(format!("\n── {kind} {name} ──")),
    }
}

fn benchmark_rows(benchmarks: &[(String, Benchmark)]) -> Result<Vec<Map<String, Value>>> {
    let mut rows = Vec::new();
    for (name, benchmark) in benchmarks {
        log::warn_all(&benchmark.warnings);
        for result in &benchmark.results {
            let mut row: Map<String, Value> = serde_json::from_value(json!(result))?;
            row.shift_insert(0, "benchmark".to_owned(), name.as_str().into());
            rows.push(row);
        }
    }
    Ok(rows)
}

fn print_judged(Judged { name, summary, comparison, verdict, .. }: &Judged, format: Format) -> Result<()> {
    print_heading("Evaluation", name, format)?;
    match comparison {
        None => print_summary(summary, verdict, format),
        Some(comparison) => {
            print_summary(summary, &Verdict::default(), format)?;
            print_line("")?;
            print_comparison(comparison, verdict, format)
        }
    }
}

fn judged_json(judged: &Judged) -> Value {
    let mut json = summary_json(&judged.summary, &judged.verdict);
    json["comparison"] = json!(judged.comparison);
    json["report"] = json!(judged.report);
    json
}

fn metric_rows(evaluations: &[Judged]) -> Result<Vec<Map<String, Value>>> {
    let mut rows = Vec::new();
    for judged in evaluations {
        verdict::log(&judged.verdict, Format::Csv);
        for metric in judged.summary.rows() {
            let mut row: Map<String, Value> = serde_json::from_value(json!(metric))?;
            row.shift_insert(0, "evaluation".to_owned(), judged.name.as_str().into());
            rows.push(row);
        }
    }
    Ok(rows)
}
