//! Any other network, as an ONNX graph that ONNX Runtime runs.
//!
//! The graph is the backbone: it gives what its last linear layer takes, and that layer becomes the head. It is kept
//! unchanged among the tensors, as bytes, and so is each file of its external data.

pub mod graph;
mod runtime;
mod spec;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use ort::session::Session;
use rayon::prelude::*;

pub use self::runtime::{Files, disable_onnx_telemetry, gpu_count, onnx_runtime_version, run, session};
pub use self::spec::OnnxSpec;
use crate::backbone::{Fill, HostBackbone};
use crate::cpu::{in_pool, with_elements};
use crate::{Backend, Outputs, Preprocessing, Weights};

pub const GRAPH: &str = "onnx.graph";
/// Before the name of a file of external data.
pub const EXTERNAL: &str = "onnx.external.";

/// Each session holds its own copy of the weights, and together they may hold this much.
const SESSION_BYTES: usize = 512 << 20;

pub struct OnnxBackbone {
    spec: OnnxSpec,
    size: [usize; 2],
    /// On a CPU, a session a core is faster than one for all, since no thread waits for another.
    sessions: Vec<Mutex<Session>>,
    /// The most images in one run of a session.
    at_once: usize,
}

impl OnnxBackbone {
    pub fn new(
        spec: &OnnxSpec,
        weights: &Weights,
        preprocessing: &Preprocessing,
        backend: &Backend,
    ) -> Result<Self> {
        let bytes =
            |name: &str| with_elements(weights.require(name)?, |bytes: &[u8]| Arc::<[u8]>::from(bytes));
        let external = weights.names().filter_map(|name| Some((name.strip_prefix(EXTERNAL)?, name)));
        let files = Files {
            graph: graph::with_outputs(weights.require(GRAPH)?.to_vec1()?, &[&spec.features])?,
            external: external
                .map(|(file, name)| Ok((file.to_owned(), bytes(name)?)))
                .collect::<Result<_>>()?,
        };
        let total = files.graph.len() + files.external.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
        let (gpu, threads) = (backend.onnx_gpu, rayon::current_num_threads());
        let count = if gpu.is_some() { 1 } else { (SESSION_BYTES / total).clamp(1, threads) };
        let open = |_| Ok(Mutex::new(session(&files, gpu, threads / count)?));
        let size = [preprocessing.width, preprocessing.height];
        // On a CPU, larger batches fall out of the cache.
        let suited = if gpu.is_some() { usize::MAX } else { (224 * 224 / (size[0] * size[1])).max(1) };
        Ok(Self {
            spec: spec.clone(),
            size,
            sessions: (0..count).into_par_iter().map(open).collect::<Result<_>>()?,
            at_once: spec.batch.unwrap_or(suited),
        })
    }

    /// Fills `features` for the images from `first` on. A fixed batch is filled up with blank images.
    fn run_session(
        &self,
        session: &mut Session,
        first: usize,
        fill: &Fill,
        features: &mut [f32],
    ) -> Result<()> {
        let (images, area) = (features.len() / self.spec.feature_width, self.size[0] * self.size[1]);
        let batch = self.spec.batch.unwrap_or(images);
        let (mut input, mut pixels) = (vec![0.0; batch * area * 3], vec![[0.0; 3]; area]);
        for (index, image) in input.chunks_exact_mut(area * 3).take(images).enumerate() {
            if self.spec.channels_last {
                fill(first + index, image);
                continue;
            }
            fill(first + index, pixels.as_flattened_mut());
            for (channel, plane) in image.chunks_exact_mut(area).enumerate() {
                plane.iter_mut().zip(&pixels).for_each(|(value, pixel)| *value = pixel[channel]);
            }
        }
        let shape = self.spec.input_shape(batch, self.size);
        let output = run(session, (&self.spec.input, shape, input), &[&self.spec.features])?;
        let (_, output) = output.first().context("the graph gave nothing")?;
        ensure!(
            output.len() == batch * self.spec.feature_width,
            "the graph gives {} values for {batch} images, and not {} for each",
            output.len(),
            self.spec.feature_width
        );
        features.copy_from_slice(&output[..features.len()]);
        Ok(())
    }
}

impl HostBackbone for OnnxBackbone {
    fn batch_limit(&self) -> usize {
        usize::MAX
    }

    fn run(&self, images: usize, fill: &Fill) -> Result<Outputs> {
        let (at_once, mut features) = (self.at_once.min(images), vec![0.0; images * self.spec.feature_width]);
        let waiting = Mutex::new(features.chunks_mut(at_once * self.spec.feature_width).enumerate());
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
        in_pool(|| {
            self.sessions.par_iter().with_max_len(1).try_for_each(|session| {
                let session = &mut session.lock().unwrap_or_else(PoisonError::into_inner);
                std::iter::from_fn(next)
                    .try_for_each(|(index, rows)| self.run_session(session, index * at_once, fill, rows))
            })
        })?;
        Ok(Outputs { features, logits: Vec::new() })
    }
}
