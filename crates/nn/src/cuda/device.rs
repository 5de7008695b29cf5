//! Finds and opens GPUs.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use candle_core::Device;
use candle_core::cuda::cudarc::driver::{CudaContext, sys};
use candle_core::cuda::cudarc::{cublaslt, nvrtc};

use super::{CudaVersions, Uploader};
use crate::backend::Implementation;
use crate::ops::{Ops, Plain};
use crate::{Backend, Route};

/// At least one.
pub fn gpu_count() -> Result<usize> {
    // The driver's own description of an error needs a working driver, so only its code is shown.
    let count = CudaContext::device_count().map_err(|error| anyhow::anyhow!("{:?}", error.0));
    let count = count.context("the NVIDIA driver finds no GPU")?;
    ensure!(count > 0, "the NVIDIA driver finds no GPU");
    Ok(count as usize)
}

pub fn open(index: usize, route: Route) -> Result<Backend> {
    // `new_cuda` gives each thread a stream of its own, which cuDNN's handle would not follow.
    let device = Device::new_cuda_with_stream(index)?;
    let gpu = device.as_cuda_device()?;
    let context = gpu.cuda_stream().context().clone();
    // SAFETY: every tensor is used on the device's one stream. The uploader waits for its own before it hands one over.
    unsafe { gpu.disable_event_tracking() };
    if context.has_async_alloc() {
        keep_freed_memory(&context)?;
    }
    let ops: Arc<dyn Ops> = match route {
        Route::Plain => Arc::new(Plain(device.clone())),
        #[cfg(feature = "cudnn")]
        Route::Tuned => Arc::new(super::tuned::Tuned::new(&device)?),
        #[cfg(not(feature = "cudnn"))]
        Route::Tuned => anyhow::bail!("this build has no cuDNN; install with `--features cudnn`"),
        Route::Onnx => anyhow::bail!("ONNX Runtime opens its own GPU"),
    };
    let name = format!("cuda:{index} ({})", context.name()?);
    Ok(Backend::new(Implementation::Ops(ops), route, name).with_uploader(Uploader::new(gpu)?))
}

/// By default, the pool gives its memory back to the system at every synchronisation.
fn keep_freed_memory(context: &CudaContext) -> Result<()> {
    let (mut pool, mut kept_bytes) = (std::ptr::null_mut(), u64::MAX);
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    // SAFETY: both pointers are to locals of the types that the driver expects.
    unsafe {
        sys::cuDeviceGetDefaultMemPool(&mut pool, context.cu_device()).result()?;
        Ok(sys::cuMemPoolSetAttribute(pool, threshold, (&raw mut kept_bytes).cast()).result()?)
    }
}

/// It needs no GPU.
pub fn cuda_versions() -> Option<CudaVersions> {
    let (mut driver, mut major, mut minor) = (0, 0, 0);
    // SAFETY: each call only writes the numbers that it is given.
    let (has_driver, cublas) = unsafe {
        nvrtc::sys::nvrtcVersion(&mut major, &mut minor);
        (sys::cuDriverGetVersion(&mut driver).result().is_ok(), cublaslt::sys::cublasLtGetVersion())
    };
    Some(CudaVersions {
        driver: has_driver.then_some(driver as usize),
        toolkit: sys::CUDA_VERSION as usize,
        nvrtc: (1000 * major + 10 * minor) as usize,
        cublas,
        #[cfg(feature = "cudnn")]
        cudnn: Some(cudarc::cudnn::result::get_version()),
        #[cfg(not(feature = "cudnn"))]
        cudnn: None,
    })
}
