//! What cuDNN is asked to plan.

use candle_core::DType;

use crate::ops::Convolution;

/// The bytes that any plan may ask for.
pub const LEAST_WORKSPACE: usize = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Pass {
    Forward,
    /// ReLU(convolution + residual + bias). Without a residual, cuDNN still wants one, and scales it by 0.
    Fused {
        residual: bool,
    },
    InputGradient,
    KernelGradient,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Operation {
    pub pass: Pass,
    pub dtype: DType,
    pub shapes: Convolution,
}

impl Operation {
    /// Enough for a plan that copies its input and output into another layout.
    pub(super) fn workspace_limit(&self) -> usize {
        let values: usize = [self.shapes.input, self.shapes.output()]
            .iter()
            .map(|sides| sides.iter().product::<usize>())
            .sum();
        (2 * values * self.dtype.size_in_bytes()).max(LEAST_WORKSPACE)
    }
}

/// Self-attention in half precision. `width` is that of one head.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Attention {
    pub dtype: DType,
    pub images: usize,
    pub tokens: usize,
    pub heads: usize,
    pub width: usize,
}
