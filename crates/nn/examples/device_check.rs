//! `endolake doctor --bench` without the rest of endolake, so that it builds in minutes and is small enough to
//! copy to a GPU's machine. It prints a line of JSON for each route, and fails if one does.
//!
//! Usage: `device_check DEVICE [ROUTE [PRECISION]]`

use anyhow::{Context, Result, ensure};
use endolake_nn::{DeviceChoice, Examination, Route};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let device: DeviceChoice =
        arguments.next().context("usage: device_check DEVICE [ROUTE [PRECISION]]")?.parse()?;
    let route: Option<Route> = arguments.next().map(|route| route.parse()).transpose()?;
    let precision = arguments.next().map(|precision| precision.parse()).transpose()?;
    let mut passed = true;
    for processor in device.processors()? {
        for route in processor.routes(route) {
            let examination = Examination::of(processor, route, precision, true);
            println!("{}", serde_json::to_string(&examination)?);
            passed &= examination.passed;
        }
    }
    ensure!(passed, "a check failed");
    Ok(())
}
