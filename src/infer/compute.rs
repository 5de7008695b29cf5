//! Where and how networks run.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex};

use anyhow::{Result, anyhow, ensure};
use endolake_cluster::Address;
use endolake_io::{describe_error, log};
use endolake_nn::{Architecture, Backend, DeviceChoice, Opened, Precision, Processor, Route, Work};
use rayon::prelude::*;
use serde::Deserialize;

/// Of all these settings, only the precision decides whether a stored result is reused.
#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct Compute {
    /// auto, cpu or cuda:N; or cuda:0,1 or cuda:all, to share videos among GPUs
    #[arg(long, default_value_t)]
    pub device: DeviceChoice,
    /// f32, or on a GPU f16 (inference only) or bf16
    #[arg(long, default_value_t)]
    pub precision: Precision,
    /// tuned or plain [default: the fastest that agrees with the CPU]
    #[arg(long)]
    pub route: Option<Route>,
    /// Frames inferred at once. Only `infer` has it as a flag, since training has a batch size of its own.
    #[arg(skip)]
    pub batch_size: Option<NonZeroUsize>,
    /// Infer on this scheduler's executors, a task a video
    #[arg(long, value_name = "URL")]
    pub cluster: Option<Address>,
}

impl Compute {
    /// Refuses an absent device before any work is done. It opens none, since all the work may be stored already.
    pub fn check(&self) -> Result<()> {
        let Err(error) = self.device.processors() else { return Ok(()) };
        // The model is not known yet, and ONNX Runtime reaches GPUs in any build.
        let either =
            |of_onnx| anyhow!("{}. For an ONNX model: {}", describe_error(&error), describe_error(&of_onnx));
        self.device.onnx_processors().map(drop).map_err(either)
    }

    /// Every chosen device, checked with this kind of network, or else with a ResNet.
    pub fn for_inference(&self, architecture: Option<&Architecture>) -> Result<Vec<Backend>> {
        let work = match architecture {
            Some(Architecture::Onnx(_)) => {
                ensure!(
                    self.precision == Precision::F32,
                    "an ONNX model runs in the precision of its file, so leave `precision` out"
                );
                return self.device.onnx_processors()?.into_iter().map(Backend::onnx).collect();
            }
            Some(Architecture::Vit(_)) => Work::Transformer(self.precision),
            Some(Architecture::ResNet { .. }) | None => Work::Inference(self.precision),
        };
        self.device.processors()?.into_par_iter().map(|processor| self.open(processor, work)).collect()
    }

    /// The first chosen device.
    pub fn for_gradients(&self, precision: Precision) -> Result<Backend> {
        self.open(self.device.processors()?[0], Work::Training(precision))
    }

    /// As [`Compute::for_gradients`], for a transformer.
    pub fn for_transformer_gradients(&self, precision: Precision) -> Result<Backend> {
        self.open(self.device.processors()?[0], Work::TransformerTraining(precision))
    }

    /// A device is checked, and any doubt about it told, once in a process.
    fn open(&self, processor: Processor, work: Work) -> Result<Backend> {
        type Key = (Processor, Option<Route>, Work);
        static OPEN: LazyLock<Mutex<HashMap<Key, Backend>>> = LazyLock::new(Mutex::default);
        let (open, key) = (|| OPEN.lock().expect("the map does not panic"), (processor, self.route, work));
        if let Some(backend) = open().get(&key) {
            return Ok(backend.clone());
        }
        let Opened { backend, warnings } = processor.open(self.route, work).or_else(|error| {
            // `auto` passes over a GPU that does not open at all, but never one that computes wrongly.
            if self.device != DeviceChoice::Auto || processor.open_unchecked(Route::Plain).is_ok() {
                return Err(error);
            }
            tracing::warn!("the CPU is used, since {processor} does not open: {}", describe_error(&error));
            Processor::Cpu.open(self.route, work)
        })?;
        log::warn_all(&warnings);
        Ok(open().entry(key).or_insert(backend).clone())
    }
}
