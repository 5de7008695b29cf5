//! What this machine offers, and whether it computes correctly.

use anyhow::{Context, Result};
use endolake_io::{describe_error, video};
use endolake_nn::{
    Agreement, Backend, DeviceChoice, Precision, Processor, Rate, Route, Work, cuda_libraries, gpus,
};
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
    /// What is absent, which is no failure.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Software {
    pub name: &'static str,
    pub version: String,
}

/// One route on one device.
#[derive(Serialize)]
pub struct Examination {
    pub device: String,
    pub route: Route,
    pub passed: bool,
    /// The tuned route on the CPU is what the others are compared with, so it has no checks.
    pub is_reference: bool,
    pub checks: Vec<Agreement>,
    pub errors: Vec<String>,
    pub rates: Vec<Rate>,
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
    let software = own.into_iter().chain(cuda_libraries()).map(|(name, version)| Software { name, version });

    let mut routes = Vec::new();
    for processor in processors {
        let chosen = if request.route.is_some() { request.route.as_slice() } else { processor.routes() };
        routes.extend(chosen.iter().map(|&route| Examination::of(processor, route, request)));
    }
    Ok(Diagnosis {
        passed: routes.iter().all(|route| route.passed),
        software: software.collect(),
        routes,
        notes,
    })
}

impl Examination {
    fn of(processor: Processor, route: Route, request: &Request) -> Self {
        tracing::info!("examining the {route} route on {processor}");
        let mut found = Self {
            device: processor.to_string(),
            route,
            passed: false,
            is_reference: (processor, route) == (Processor::Cpu, Route::Tuned),
            checks: Vec::new(),
            errors: Vec::new(),
            rates: Vec::new(),
        };
        let precisions = match (request.precision, processor) {
            _ if found.is_reference => vec![Precision::F32],
            (Some(precision), _) => vec![precision],
            (None, Processor::Cpu) => vec![Precision::F32],
            (None, Processor::Gpu(_)) => Precision::ALL.to_vec(),
        };
        match processor.open_unchecked(route) {
            Ok(backend) => {
                backend.device_name().clone_into(&mut found.device);
                for precision in precisions {
                    let tried = found
                        .try_out(&backend, precision, request.bench)
                        .with_context(|| format!("in {precision}"));
                    found.errors.extend(tried.err().as_ref().map(endolake_io::describe_error));
                }
            }
            Err(error) => found.errors.push(describe_error(&error)),
        }
        found.passed = found.errors.is_empty() && found.checks.iter().all(Agreement::holds);
        found
    }

    fn try_out(&mut self, backend: &Backend, precision: Precision, bench: bool) -> Result<()> {
        let trains = precision.for_training() == precision;
        if !self.is_reference {
            self.checks.extend(backend.check(if trains {
                Work::Training(precision)
            } else {
                Work::Inference(precision)
            })?);
            self.checks.extend(backend.check(Work::Transformer(precision))?);
        }
        if bench {
            for work in [Work::Inference(precision), Work::Transformer(precision)]
                .into_iter()
                .chain(trains.then_some(Work::Training(precision)))
            {
                self.rates.extend(backend.rates(work)?);
            }
        }
        Ok(())
    }
}
