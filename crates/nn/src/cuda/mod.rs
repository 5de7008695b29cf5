//! NVIDIA GPUs. The feature `cuda` opens them for the plain route, and `cudnn` adds the tuned one.
//!
//! `kernels.cu` has all but the convolutions and matrix products, and `launch` calls it through a queue, which is a GPU (`tuned`) or,
//! in tests, an emulation on the CPU.

#![allow(unsafe_code)]

#[cfg(feature = "cudnn")]
mod cublas;
#[cfg(feature = "cudnn")]
mod cudnn;
#[cfg(feature = "cuda")]
mod device;
#[cfg(all(test, target_os = "linux"))]
mod emulation;
#[cfg(any(feature = "cudnn", all(test, target_os = "linux")))]
mod launch;
#[cfg(feature = "cudnn")]
mod tuned;
#[cfg(feature = "cuda")]
mod upload;
mod versions;

pub use self::versions::CudaVersions;

#[cfg(not(feature = "cuda"))]
pub use self::absent::{cuda_versions, gpu_count, open};
#[cfg(feature = "cuda")]
pub use self::{
    device::{cuda_versions, gpu_count, open},
    upload::Uploader,
};

#[cfg(not(feature = "cuda"))]
mod absent {
    use anyhow::{Result, bail};

    use crate::{Backend, Route};

    const NO_SUPPORT: &str =
        "this build has no GPU support; install with `--features cudnn`, or use the device `cpu`";

    pub fn gpu_count() -> Result<usize> {
        bail!(NO_SUPPORT)
    }

    pub fn open(_index: usize, _route: Route) -> Result<Backend> {
        bail!(NO_SUPPORT)
    }

    /// This build links none.
    pub fn cuda_versions() -> Option<super::versions::CudaVersions> {
        None
    }
}
