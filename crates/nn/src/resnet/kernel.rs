//! A convolution's weights as the operations take them.

use anyhow::Result;
use candle_core::{DType, Tensor};

use super::stem;
use crate::architecture::Geometry;
use crate::ops::{Convolution, Ops};

pub struct Kernel {
    /// (outputs, height, width, inputs), in the type of the activations.
    pub tensor: Tensor,
    geometry: Geometry,
}

impl Kernel {
    /// `master` is f32, laid out as (height, width, inputs, outputs).
    pub fn new(ops: &dyn Ops, master: &Tensor, geometry: Geometry, dtype: DType) -> Result<Self> {
        let master = if geometry.is_stem() { stem::fold_kernel(&master.detach())? } else { master.detach() };
        let (height, width, inputs, outputs) = master.dims4()?;
        let tensor =
            ops.transpose(&master.flatten_to(2)?, dtype)?.reshape((outputs, height, width, inputs))?;
        Ok(Self { tensor, geometry })
    }

    pub fn shapes(&self, x: &Tensor) -> Result<Convolution> {
        let Self { tensor, geometry } = self;
        let (stride, padding) =
            if geometry.is_stem() { (1, 0) } else { (geometry.stride, geometry.padding()) };
        Convolution::new(x, tensor, stride, padding)
    }

    pub fn convolve(&self, ops: &dyn Ops, x: &Tensor) -> Result<Tensor> {
        ops.convolve(self.shapes(x)?, x, &self.tensor)
    }

    pub fn input_gradient(&self, ops: &dyn Ops, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        ops.input_gradient(self.shapes(x)?, &self.tensor, dy)
    }

    /// In the master's type and layout.
    pub fn master_gradient(&self, ops: &dyn Ops, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
        let (outputs, height, width, inputs) = self.tensor.dims4()?;
        let gradient = ops.kernel_gradient(self.shapes(x)?, x, dy)?.flatten_from(1)?;
        let gradient = ops.transpose(&gradient, DType::F32)?.reshape((height, width, inputs, outputs))?;
        if self.geometry.is_stem() { stem::unfold_kernel(&gradient) } else { Ok(gradient) }
    }
}
