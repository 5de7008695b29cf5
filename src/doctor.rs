//! What this machine offers, and whether it computes correctly.

use anyhow::Result;
use endolake_io::{describe_error, video};
use endolake_nn::{DeviceChoice, Examination, Precision, Processor, Route, cuda_versions, gpus};
use serde::Serialize;

/// `None` means all that there are.
pub struct Request {
    pub device: Option<DeviceChoice>,
    pub route: Option<Route>,
    pub precision: Option<Precision>,
    pub bench: bool,
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub passed: bool,
    pub software: Vec<Software>,
    pub routes: Vec<Examination>,
    /// What is absent or old, which by itself is no failure.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Software {
    pub name: &'static str,
    pub version: String,
}

pub fn examine(request: &Request) -> Result<Diagnosis> {
    let mut notes = Vec::new();
    let processors = match (&request.device, gpus()) {
        (Some(device), _) => device.processors()?,
        (None, Ok(gpus)) => [vec![Processor::Cpu], gpus].concat(),
        (None, Err(absence)) => {
            notes.push(describe_error(&absence));
            vec![Processor::Cpu]
        }
    };
    let ffmpeg = video::ffmpeg_version().unwrap_or_else(|absence| {
        notes.push(absence.to_string());
        "none".to_owned()
    });
    let own = [
        ("endolake", env!("CARGO_PKG_VERSION").to_owned()),
        ("ffmpeg", ffmpeg),
        ("ONNX Runtime", endolake_nn::onnx_runtime_version().unwrap_or("none").to_owned()),
    ];
    let cuda = cuda_versions();
    notes.extend(cuda.iter().flat_map(|cuda| cuda.warnings()));
    let software = own
        .into_iter()
        .chain(cuda.iter().flat_map(|cuda| cuda.named()))
        .map(|(name, version)| Software { name, version });

    let mut routes = Vec::new();
    for processor in processors {
        for route in processor.routes(request.route) {
            tracing::info!("examining the {route} route on {processor}");
            routes.push(Examination::of(processor, route, request.precision, request.bench));
        }
    }
    Ok(Diagnosis {
        passed: routes.iter().all(|route| route.passed),
        software: software.collect(),
        routes,
        notes,
    })
}
