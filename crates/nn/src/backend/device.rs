//! A backend, and the images that are uploaded to it.

use std::fmt;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use candle_core::{Device, Tensor};
use endolake_image::Rgb;

use super::choice::{Precision, Processor, Route};
use crate::Preprocessing;
use crate::cpu::InstructionSet;
use crate::ops::{Ops, Plain};

/// Where and how networks run. Clones share the device.
#[derive(Clone)]
pub struct Backend {
    pub(crate) implementation: Implementation,
    route: Route,
    device_name: String,
    /// Where ONNX Runtime takes the images, which it reads on the host.
    pub(crate) onnx_gpu: Option<usize>,
    #[cfg(feature = "cuda")]
    uploader: Option<Arc<crate::cuda::Uploader>>,
}

#[derive(Clone)]
pub(crate) enum Implementation {
    /// The tuned CPU route has a ResNet of its own, which plans its caches across operations.
    Cpu(InstructionSet),
    Ops(Arc<dyn Ops>),
}

impl Backend {
    /// The tuned route on the CPU, which every other is checked against.
    pub fn cpu() -> Self {
        Self::cpu_with(InstructionSet::best())
    }

    pub fn cpu_with(instructions: InstructionSet) -> Self {
        Self::new(Implementation::Cpu(instructions), Route::Tuned, format!("cpu ({instructions})"))
    }

    /// The plain route on the CPU.
    pub fn plain_cpu() -> Self {
        Self::new(Implementation::Ops(Arc::new(Plain(Device::Cpu))), Route::Plain, Self::cpu().device_name)
    }

    /// Its name has the runtime's version and provider.
    pub fn onnx(processor: Processor) -> Result<Self> {
        let (provider, onnx_gpu) = match processor {
            Processor::Cpu => ("CPU", None),
            Processor::Gpu(index) => ("CUDA", Some(index)),
        };
        let name =
            format!("{processor} (ONNX Runtime {}, {provider} provider)", crate::onnx_runtime_version()?);
        Ok(Self { onnx_gpu, ..Self::new(Implementation::Cpu(InstructionSet::best()), Route::Onnx, name) })
    }

    fn is_cpu(&self) -> bool {
        self.device().is_cpu() && self.onnx_gpu.is_none()
    }

    pub(crate) fn new(implementation: Implementation, route: Route, device_name: String) -> Self {
        Self {
            implementation,
            route,
            device_name,
            onnx_gpu: None,
            #[cfg(feature = "cuda")]
            uploader: None,
        }
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn with_uploader(self, uploader: crate::cuda::Uploader) -> Self {
        Self { uploader: Some(Arc::new(uploader)), ..self }
    }

    pub fn device(&self) -> &Device {
        match &self.implementation {
            Implementation::Cpu(_) => &Device::Cpu,
            Implementation::Ops(ops) => ops.device(),
        }
    }

    /// Such as `cpu (AVX-512)` or `cuda:0 (NVIDIA H100)`.
    pub fn device_name(&self) -> &str {
        &self.device_name
    }

    pub fn route(&self) -> Route {
        self.route
    }

    /// A batch that keeps the device busy in inference. It holds no more pixels than it would at 224×224.
    pub fn inference_batch(&self, &Preprocessing { width, height, .. }: &Preprocessing) -> usize {
        let threads = rayon::current_num_threads();
        let (fewest, most) = if self.is_cpu() { (2 * threads, 16 * threads) } else { (1, 256) };
        (most * 224 * 224 / (width * height).max(1)).clamp(fewest, most)
    }

    /// A thread must do this before it uses or frees a GPU's tensors, since candle does not always.
    pub(crate) fn bind_to_thread(&self) -> Result<()> {
        #[cfg(feature = "cuda")]
        if let Device::Cuda(gpu) = self.device() {
            gpu.cuda_stream().context().bind_to_thread()?;
        }
        Ok(())
    }

    /// Keeps the device open for good. After a fault on it, freeing candle's handles would panic and hide the error.
    pub(super) fn abandon(&self) {
        std::mem::forget(self.clone());
    }

    pub(crate) fn check_precision(&self, precision: Precision) -> Result<()> {
        ensure!(
            precision == Precision::F32 || matches!(self.implementation, Implementation::Ops(_)),
            "precision {precision} needs a GPU: on the CPU, use f32"
        );
        #[cfg(feature = "cuda")]
        if let (Device::Cuda(gpu), Precision::Bf16) = (self.device(), precision) {
            let (major, minor) = gpu.cuda_stream().context().compute_capability()?;
            ensure!(major >= 8, "bf16 needs compute capability 8.0, and this GPU has {major}.{minor}");
        }
        Ok(())
    }

    /// Puts images of the network's size where the device reads them, without waiting for its other work.
    pub fn upload(&self, images: Vec<Rgb>, preprocessing: &Preprocessing) -> Result<Uploaded> {
        ensure!(!images.is_empty(), "a batch needs at least one image");
        preprocessing.check()?;
        preprocessing.check_images(&images)?;
        let shape = [images.len(), preprocessing.height, preprocessing.width];
        let pixels = match &self.implementation {
            Implementation::Cpu(_) => Pixels::Host(images),
            Implementation::Ops(_) => {
                let parts: Vec<&[u8]> = images.iter().map(|image| &image.pixels[..]).collect();
                Pixels::Device(self.upload_bytes(&parts)?.reshape((shape[0], shape[1], shape[2], 3))?)
            }
        };
        Ok(Uploaded { pixels, shape })
    }

    fn upload_bytes(&self, parts: &[&[u8]]) -> Result<Tensor> {
        #[cfg(feature = "cuda")]
        if let Some(uploader) = &self.uploader {
            return uploader.upload(parts);
        }
        Ok(Tensor::from_vec(parts.concat(), ((),), self.device())?)
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.device_name)?;
        if self.is_cpu() {
            let threads = rayon::current_num_threads();
            write!(out, ", {threads} thread{}", if threads == 1 { "" } else { "s" })?;
        }
        write!(out, ", {} route", self.route)
    }
}

/// A batch of images, as bytes: they are a quarter of the upload that floats would be.
pub struct Uploaded {
    pixels: Pixels,
    shape: [usize; 3],
}

enum Pixels {
    Host(Vec<Rgb>),
    Device(Tensor),
}

const OTHER_BACKEND: &str = "the images were uploaded for another route";

impl Uploaded {
    /// Images, height and width.
    pub(crate) fn shape(&self) -> [usize; 3] {
        self.shape
    }

    pub(crate) fn on_host(&self) -> Result<&[Rgb]> {
        let Pixels::Host(images) = &self.pixels else { bail!(OTHER_BACKEND) };
        Ok(images)
    }

    pub(crate) fn on_device(&self) -> Result<&Tensor> {
        let Pixels::Device(images) = &self.pixels else { bail!(OTHER_BACKEND) };
        Ok(images)
    }
}
