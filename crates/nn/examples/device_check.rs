//! `endolake doctor --bench` without the rest of endolake, so that it builds in minutes and is small enough to
//! copy to a GPU's machine. With a Python that has torch and torchvision, it also gives PyTorch's rates.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use endolake_nn::{DeviceChoice, Examination, Processor, Rate, Route, cuda_versions};
use serde::Deserialize;

const USAGE: &str = "usage: device_check DEVICE [ROUTE [PRECISION]] [--python=PYTHON]";
const PEER: &str = include_str!("../../../benches/peers/with_pytorch.py");

#[derive(Deserialize)]
struct PeerRate {
    eager: f64,
    compiled: Option<f64>,
}

fn main() -> Result<()> {
    let (options, arguments): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let python = options.last().map(|option| option.strip_prefix("--python=").context(USAGE)).transpose()?;
    let device: DeviceChoice = arguments.first().context(USAGE)?.parse()?;
    let route: Option<Route> = arguments.get(1).map(|route| route.parse()).transpose()?;
    let precision = arguments.get(2).map(|precision| precision.parse()).transpose()?;
    if let Some(versions) = cuda_versions() {
        versions.named().iter().for_each(|(name, version)| println!("{name}: {version}"));
        versions.warnings().iter().for_each(|warning| println!("warning: {warning}"));
    }
    let mut passed = true;
    for processor in device.processors()? {
        let mut fastest_route = None;
        for route in processor.routes(route) {
            let examination = Examination::of(processor, route, precision, true);
            print(&examination);
            passed &= examination.passed;
            fastest_route.get_or_insert(examination.rates);
        }
        if let Some((python, rates)) = python.zip(fastest_route) {
            print_beside_pytorch(python, processor, &rates)?;
        }
    }
    ensure!(passed, "a check failed");
    Ok(())
}

fn describe(rate: &Rate) -> String {
    format!("{} {}, batch {}: {:.1} frames/s", rate.precision, rate.work, rate.batch, rate.frames_per_second)
}

fn print(examination: &Examination) {
    println!("\n{}, {} route", examination.device, examination.route);
    for check in &examination.checks {
        println!("  {}: {check}", if check.holds() { "ok" } else { "FAILED" });
    }
    examination.errors.iter().for_each(|error| println!("  FAILED: {error}"));
    examination.rates.iter().for_each(|rate| println!("  {}", describe(rate)));
}

fn print_beside_pytorch(python: &str, processor: Processor, rates: &[Rate]) -> Result<()> {
    // `torch.compile` reads the source of what it compiles, so the script must be a file.
    let script = tempfile::Builder::new().suffix(".py").tempfile()?;
    std::fs::write(&script, PEER)?;
    let mut peer = Command::new(python);
    peer.arg(script.path()).args(["rates", &processor.to_string(), &serde_json::to_string(rates)?]);
    let output = peer.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run `{python}`"))?;
    ensure!(output.status.success(), "PyTorch's side failed");
    println!("\n{processor}, beside PyTorch");
    for (rate, peer) in rates.iter().zip(serde_json::from_slice::<Vec<PeerRate>>(&output.stdout)?) {
        let against = |mode: &str, peer: f64| {
            format!("; {:.2} times {mode}, at {peer:.1}", rate.frames_per_second / peer)
        };
        let compiled = peer.compiled.map(|peer| against("compiled", peer)).unwrap_or_default();
        println!("  {}{}{compiled}", describe(rate), against("eager", peer.eager));
    }
    Ok(())
}
