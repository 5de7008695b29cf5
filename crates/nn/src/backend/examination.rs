//! Every check of one route on one device, and on request its rates.

use anyhow::Result;
use serde::Serialize;

use super::{Agreement, Backend, Precision, Processor, Rate, Route, Size, Work};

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

impl Examination {
    /// With no `precision`, a GPU is examined in all of them. `bench` checks full batches too, and times them.
    pub fn of(processor: Processor, route: Route, precision: Option<Precision>, bench: bool) -> Self {
        let mut found = Self {
            device: processor.to_string(),
            route,
            passed: false,
            is_reference: (processor, route) == (Processor::Cpu, Route::Tuned),
            checks: Vec::new(),
            errors: Vec::new(),
            rates: Vec::new(),
        };
        let precisions = match (precision, processor) {
            _ if found.is_reference => vec![Precision::F32],
            (Some(precision), _) => vec![precision],
            (None, Processor::Cpu) => vec![Precision::F32],
            (None, Processor::Gpu(_)) => Precision::ALL.to_vec(),
        };
        match processor.open_unchecked(route) {
            Ok(backend) => {
                backend.device_name().clone_into(&mut found.device);
                for work in precisions.into_iter().flat_map(Work::all_in) {
                    if let Err(error) = found.try_out(&backend, work, bench) {
                        found.errors.push(format!("{work}: {error:#}"));
                    }
                }
                if !found.errors.is_empty() {
                    backend.abandon();
                }
            }
            Err(error) => found.errors.push(format!("{error:#}")),
        }
        found.passed = found.errors.is_empty() && found.checks.iter().all(Agreement::holds);
        found
    }

    fn try_out(&mut self, backend: &Backend, work: Work, bench: bool) -> Result<()> {
        // The check of training includes that of inference.
        let is_covered = matches!(work, Work::Inference(precision) | Work::Transformer(precision) if precision.for_training() == precision);
        if !self.is_reference && !is_covered {
            for size in [Size::Tiny].into_iter().chain(bench.then_some(Size::Full)) {
                self.checks.extend(backend.check(work, size)?);
            }
        }
        if bench {
            self.rates.extend(backend.rates(work)?);
        }
        Ok(())
    }
}
