//! `endolake plan`

use anyhow::Result;
use endolake_frames::{Level, kind};
use endolake_io::{log, text};
use endolake_metrics::compare::{Gate, PlanRequest, StudyPlan};
use serde_json::{Map, json};

use super::eval::page::Page;
use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome};
use crate::shown::level;

/// Tell how many patients a study needs to pass its gates, from a pilot
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake plan pilot --gate 'lesion_sensitivity.low>=0.85' --gate 'false_events_per_video.high<=5'
  endolake plan pilot --baseline v1 --gate 'delta.patient_sensitivity.low>=-0.05' --power 0.9
  endolake plan pilot --gate 'patient_sensitivity.low>=0.9' --patients 40,60,80")]
pub struct Args {
    /// A stored evaluation whose patients are like those of the study: NAME, or NAME@ID for an older one
    pilot: String,
    /// A rule that the study must pass, such as 'lesion_sensitivity.low>=0.85'; repeat for more
    #[arg(long = "gate", value_name = "RULE", required = true)]
    gates: Vec<Gate>,
    /// For `delta.` gates: a stored evaluation of the same frames
    #[arg(long, value_name = "NAME")]
    baseline: Option<String>,
    /// The chance of passing that the study should have
    #[arg(long, value_name = "CHANCE", default_value_t = 0.8)]
    power: f64,
    /// The sizes to try [default: from 10 up, until a pass is nearly sure]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    patients: Vec<usize>,
    /// Seed of the studies that are drawn
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,
}

pub fn run(args: Args, context: &Context) -> Result<Outcome> {
    let lake = context.open_lake()?;
    let pilot = lake.resolve(kind::EVALUATION, &args.pilot)?;
    let baseline = args.baseline.as_ref().map(|name| lake.resolve(kind::EVALUATION, name)).transpose()?;
    let request = PlanRequest {
        pilot: (&args.pilot, &pilot),
        baseline: args.baseline.as_deref().zip(baseline.as_ref()),
        gates: &args.gates,
        sizes: &args.patients,
        power: args.power,
        seed: args.seed,
    };
    let plan = request.plan(&lake)?;
    log::warn_all(plan.checks.iter().filter(|check| check.level > Level::Note));
    context.print(|format| print(&plan, format))?;
    Ok(Outcome::Passed)
}

fn print(plan: &StudyPlan, format: Format) -> Result<()> {
    let gates: Vec<String> = plan.gates.iter().map(Gate::to_string).collect();
    match format {
        Format::Json => print_json(&json!(plan)),
        Format::Csv => print_rows(
            format,
            plan.sizes.iter().map(|size| {
                let fixed = [
                    ("patients".to_owned(), json!(size.patients)),
                    ("chance".to_owned(), json!(size.chance)),
                ];
                Map::from_iter(
                    fixed
                        .into_iter()
                        .chain(gates.iter().cloned().zip(size.by_gate.iter().map(|chance| json!(chance)))),
                )
            }),
        ),
        Format::Table | Format::Markdown => screen(plan, &gates, Page::new(format)).print(),
    }
}

fn screen(plan: &StudyPlan, gates: &[String], mut page: Page) -> Page {
    let (percent, unit) = (|chance: f64| format!("{}%", (100.0 * chance + 1e-9).floor()), plan.unit);
    let tried = plan.sizes.last().map_or(0, |size| size.patients);
    page.heading(&match plan.patients_needed {
        Some(needed) => format!(
            "A study of {} passes with a chance of {} or more",
            text::count(needed, unit),
            percent(plan.power)
        ),
        None => format!(
            "No study of up to {} reaches a chance of {}",
            text::count(tried, unit),
            percent(plan.power)
        ),
    });
    let sizes: Vec<String> = plan.sizes.iter().map(|size| size.patients.to_string()).collect();
    let row = |name: &str, chance: &dyn Fn(usize) -> f64| {
        [name.to_owned()]
            .into_iter()
            .chain((0..sizes.len()).map(|size| percent(chance(size))))
            .collect::<Vec<_>>()
    };
    let mut rows: Vec<_> = gates
        .iter()
        .enumerate()
        .map(|(index, gate)| row(gate, &|size| plan.sizes[size].by_gate[index]))
        .collect();
    rows.extend((gates.len() > 1).then(|| row("all of them", &|size| plan.sizes[size].chance)));
    let corner = format!("{unit}s");
    let header: Vec<&str> = [&corner].into_iter().chain(&sizes).map(String::as_str).collect();
    page.table(&format!("l{}", "r".repeat(sizes.len())), &header, &rows);
    page.blank_line();
    if plan.sizes.iter().any(|size| {
        plan.patients_needed.is_some_and(|needed| size.patients > needed) && size.chance < plan.power
    }) {
        page.sentence("Some larger studies are less sure to pass. A gate on a worst case gets harder with each patient.");
    }
    page.sentence(&format!(
        "Each chance is from {} studies with {} intervals, drawn from the pilot's {}. It takes the pilot for the truth, so a pilot \
         that was lucky, or that has no failure of some kind, asks for too few.",
        plan.studies,
level(plan.confidence),
        text::count(plan.pilot_patients, unit)
    ));
    page
}
