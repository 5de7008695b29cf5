//! `endolake doctor`

use anyhow::Result;
use endolake_nn::{DeviceChoice, Examination, Precision, Route};
use serde_json::json;

use super::output::{Format, print_json, print_rows};
use super::{Context, Outcome};
use crate::doctor::{self, Request};

/// Show the devices and libraries, and check that each way of running a network agrees with the CPU
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  endolake doctor
  endolake doctor --bench --device cuda:0 --route tuned

Exits with 1 when a route fails or disagrees.")]
pub struct Args {
    /// cpu, cuda:N or cuda:0,1 [default: the CPU and every GPU]
    #[arg(long)]
    device: Option<DeviceChoice>,
    /// tuned or plain [default: both]
    #[arg(long)]
    route: Option<Route>,
    /// f32, f16 or bf16 [default: all on a GPU, and f32 on the CPU]
    #[arg(long)]
    precision: Option<Precision>,
    /// Also check and time full batches of ResNet-18 and ViT-S/14 at 224x224
    #[arg(long)]
    bench: bool,
}

pub fn run(Args { device, route, precision, bench }: Args, context: &Context) -> Result<Outcome> {
    let diagnosis = doctor::examine(&Request { device, route, precision, bench })?;
    if context.format == Format::Json {
        print_json(&diagnosis)?;
    } else {
        let software = diagnosis
            .software
            .iter()
            .map(|part| (part.name.to_owned(), "version".to_owned(), part.version.clone()));
        let rows = software.chain(diagnosis.routes.iter().flat_map(findings));
        let rows =
            rows.map(|(subject, what, result)| json!({"subject": subject, "what": what, "result": result}));
        print_rows(context.format, rows)?;
    }
    diagnosis.notes.iter().for_each(|note| tracing::info!("{note}"));
    let has_checks = diagnosis.routes.iter().any(|route| !route.checks.is_empty());
    tracing::info!(
        "{}",
        match (diagnosis.passed, has_checks) {
            (false, _) => "a check FAILED",
            (true, true) => "every check passed",
            (true, false) => "nothing was checked, since only the reference was chosen",
        }
    );
    Ok(if diagnosis.passed { Outcome::Passed } else { Outcome::Failed })
}

fn findings(examination: &Examination) -> Vec<(String, String, String)> {
    let Examination { device, route, is_reference, checks, errors, rates, .. } = examination;
    let mut rows = Vec::new();
    if *is_reference {
        rows.push(("check".to_owned(), "the reference for the others".to_owned()));
    }
    rows.extend(checks.iter().map(|check| {
        let verdict = if check.holds() { "ok" } else { "FAILED" };
        let result = format!("{verdict}: off by {:.1e}, limit {:.0e}", check.error, check.limit);
        (check.subject(), result)
    }));
    rows.extend(errors.iter().map(|error| ("check".to_owned(), format!("FAILED: {error}"))));
    rows.extend(rates.iter().map(|rate| {
        let what = format!("{} {}, batch {}", rate.precision, rate.work, rate.batch);
        (what, format!("{:.1} frames/s", rate.frames_per_second))
    }));
    rows.into_iter().map(|(what, result)| (format!("{device}, {route}"), what, result)).collect()
}
