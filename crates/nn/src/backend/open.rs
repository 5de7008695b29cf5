//! From a user's choice to backends that have been seen to work.

use anyhow::{Context, Error, Result, anyhow, bail, ensure};

use super::{Backend, DeviceChoice, Processor, Route, Size, Work};
use crate::{CudaVersions, Precision, cuda, cuda_versions, onnx};

/// A backend, and why any faster route was passed over.
#[derive(Clone)]
pub struct Opened {
    pub backend: Backend,
    pub warnings: Vec<String>,
}

impl DeviceChoice {
    /// One or more, none of them opened. A GPU that was asked for by name never falls back to the CPU.
    pub fn processors(&self) -> Result<Vec<Processor>> {
        self.among(gpus)
    }

    /// The same for an ONNX model, whose runtime reaches GPUs by itself, in any build.
    pub fn onnx_processors(&self) -> Result<Vec<Processor>> {
        self.among(|| Ok((0..onnx::gpu_count()?).map(Processor::Gpu).collect()))
    }

    fn among(&self, gpus: fn() -> Result<Vec<Processor>>) -> Result<Vec<Processor>> {
        let gpus = || gpus().with_context(|| format!("cannot use {self}"));
        match self {
            Self::Auto if gpus().is_ok() => Ok(vec![Processor::Gpu(0)]),
            Self::Auto | Self::Cpu => Ok(vec![Processor::Cpu]),
            Self::AllGpus => gpus(),
            Self::Gpus(indices) => {
                let last = gpus()?.len() - 1;
                ensure!(
                    indices.iter().all(|&index| index <= last),
                    "cannot use {self}: the last GPU here is cuda:{last}"
                );
                Ok(indices.iter().copied().map(Processor::Gpu).collect())
            }
        }
    }
}

/// Every visible GPU, or the reason why there is none.
pub fn gpus() -> Result<Vec<Processor>> {
    Ok((0..cuda::gpu_count()?).map(Processor::Gpu).collect())
}

impl Processor {
    /// The route that was asked for, or else those that this build has, fastest first.
    pub fn routes(self, asked: Option<Route>) -> Vec<Route> {
        match asked {
            Some(route) => vec![route],
            None if self == Self::Cpu || cfg!(feature = "cudnn") => vec![Route::Tuned, Route::Plain],
            None => vec![Route::Plain],
        }
    }

    /// Opens a route without checking its results.
    pub fn open_unchecked(self, route: Route) -> Result<Backend> {
        match (self, route) {
            (_, Route::Onnx) => Backend::onnx(self),
            (Self::Cpu, Route::Tuned) => Ok(Backend::cpu()),
            (Self::Cpu, Route::Plain) => Ok(Backend::plain_cpu()),
            (Self::Gpu(index), route) => cuda::open(index, route),
        }
    }

    /// Opens `route`, or else the fastest. On a GPU, a route must first do a tiny batch of `work` as the CPU does.
    pub fn open(self, route: Option<Route>, work: Work) -> Result<Opened> {
        if self == Self::Cpu {
            let backend = self.open_unchecked(route.unwrap_or(Route::Tuned))?;
            backend.check_precision(work.precision())?;
            return Ok(Opened { backend, warnings: Vec::new() });
        }
        let mut opened =
            first_that_agrees(self, &self.routes(route), work, |route| self.open_unchecked(route))?;
        if matches!(work, Work::Transformer(precision) if precision != Precision::F32)
            && opened.backend.route() == Route::Tuned
        {
            opened.warnings.extend(cuda_versions().and_then(CudaVersions::unfused_attention));
        }
        Ok(opened)
    }
}

pub(crate) fn first_that_agrees(
    processor: Processor,
    routes: &[Route],
    work: Work,
    open: impl Fn(Route) -> Result<Backend>,
) -> Result<Opened> {
    let checked = |route| {
        let fails = |error: Error| anyhow!("fails: {error:#}");
        let backend = open(route).map_err(fails)?;
        let agreements = backend.check(work, Size::Tiny).map_err(fails).inspect_err(|_| backend.abandon())?;
        match agreements.iter().find(|agreement| !agreement.holds()) {
            Some(agreement) => bail!("disagrees with the CPU: {agreement}"),
            None => Ok(backend),
        }
    };
    let mut faults = Vec::new();
    for &route in routes {
        match checked(route) {
            Ok(backend) => {
                let warn =
                    |fault| format!("on {processor}, {fault}. The slower {route} route is used instead");
                return Ok(Opened { backend, warnings: faults.into_iter().map(warn).collect() });
            }
            Err(fault) => faults.push(format!("the {route} route {fault}")),
        }
    }
    let faults = faults.join("; ");
    match cuda_versions().and_then(CudaVersions::old_driver) {
        Some(cause) => bail!("cannot use {processor}: {cause}. In {work}, {faults}"),
        None => bail!(
            "cannot trust {processor} with {work}: {faults}. One route's fault can spoil the next, so try `endolake doctor --route plain`, or use the device `cpu`"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUTES: [Route; 2] = [Route::Tuned, Route::Plain];
    const WORK: Work = Work::Inference(Precision::F32);

    #[test]
    fn a_route_that_fails_is_named_and_the_next_is_taken() -> Result<()> {
        let open = |route| if route == Route::Tuned { bail!("no cuDNN") } else { Ok(Backend::plain_cpu()) };
        let Opened { backend, warnings } = first_that_agrees(Processor::Gpu(1), &ROUTES, WORK, open)?;
        assert_eq!(backend.route(), Route::Plain);
        assert_eq!(
            warnings,
            ["on cuda:1, the tuned route fails: no cuDNN. The slower plain route is used instead"]
        );
        Ok(())
    }

    #[test]
    fn with_no_route_left_it_stops_and_names_every_fault() {
        let error =
            first_that_agrees(Processor::Gpu(0), &ROUTES, WORK, |route| bail!("no {route}")).err().unwrap();
        assert!(
            error.to_string().contains("the tuned route fails: no tuned; the plain route fails: no plain")
        );
    }
}
