//! The versions of NVIDIA's software, and what is lost where one is too old.

/// The first cuDNN with the fused attention that the tuned route asks for.
const FUSED_ATTENTION: usize = 91_301;

/// CUDA's are 1000 × major + 10 × minor, and the libraries' 10,000 × major + 100 × minor + patch.
#[derive(Clone, Copy, Debug)]
pub struct CudaVersions {
    pub driver: Option<usize>,
    /// The one that built this program.
    pub toolkit: usize,
    pub nvrtc: usize,
    pub cublas: usize,
    pub cudnn: Option<usize>,
}

fn of_cuda(version: usize) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

fn of_library(version: usize) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

impl CudaVersions {
    pub fn named(self) -> Vec<(&'static str, String)> {
        let cuda = [
            ("CUDA driver", self.driver.map_or("none".to_owned(), of_cuda)),
            ("CUDA toolkit", of_cuda(self.toolkit)),
            ("NVRTC", of_cuda(self.nvrtc)),
            ("cuBLAS", of_library(self.cublas)),
        ];
        cuda.into_iter().chain(self.cudnn.map(|version| ("cuDNN", of_library(version)))).collect()
    }

    /// candle's kernels are PTX from the toolkit, which an older driver cannot read.
    pub(crate) fn old_driver(self) -> Option<String> {
        let [driver, toolkit] =
            [self.driver.filter(|&driver| driver < self.toolkit)?, self.toolkit].map(of_cuda);
        Some(format!(
            "the NVIDIA driver supports CUDA {driver}, and this program was built with {toolkit}. Both routes then fail to load \
             their PTX, so `--route plain` cannot help: update the driver, or build with CUDA {driver}"
        ))
    }

    pub(crate) fn unfused_attention(self) -> Option<String> {
        let [found, needed] =
            [self.cudnn.filter(|&cudnn| cudnn < FUSED_ATTENTION)?, FUSED_ATTENTION].map(of_library);
        Some(format!(
            "cuDNN {found} is older than {needed}, so attention is not fused and transformers are slower in f16 and bf16"
        ))
    }

    pub fn warnings(self) -> Vec<String> {
        self.old_driver().into_iter().chain(self.unfused_attention()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_driver_or_cudnn_is_named() {
        let current = CudaVersions {
            driver: Some(13_000),
            toolkit: 13_000,
            nvrtc: 13_000,
            cublas: 130_100,
            cudnn: Some(91_301),
        };
        assert!(current.warnings().is_empty());
        assert!(CudaVersions { driver: None, cudnn: None, ..current }.warnings().is_empty());
        let warnings = CudaVersions { driver: Some(12_080), cudnn: Some(91_300), ..current }.warnings();
        assert!(
            warnings[0]
                .starts_with("the NVIDIA driver supports CUDA 12.8, and this program was built with 13.0.")
        );
        assert!(warnings[1].starts_with("cuDNN 9.13.0 is older than 9.13.1"));
    }
}
