//! The traits that a device implements, and the shapes that they take.

use anyhow::{Result, ensure};
use candle_core::{DType, Device, Shape, Tensor, Var};

use super::norm::{Norm, NormGradients, Normed};
use super::transformer::TransformerOps;
use crate::SgdSettings;

/// cuDNN and candle's GPU kernels count a tensor's elements in 32 bits.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The padding of the stem's 7×7 kernel, which [`Ops::fold`] adds to the image.
pub const STEM_PADDING: usize = 3;

/// The scale and the shift that normalise red, green and blue.
pub type Affine = [[f32; 3]; 2];

pub fn check_elements(sides: &[usize]) -> Result<()> {
    let elements = sides.iter().fold(1, |product: usize, &side| product.saturating_mul(side));
    ensure!(
        elements <= MAX_ELEMENTS,
        "a tensor of shape {sides:?} would have more than {MAX_ELEMENTS} values: use a smaller batch or size"
    );
    Ok(())
}

/// The shape of a batch after [`Ops::fold`].
pub fn folded_shape(images: usize, height: usize, width: usize) -> [usize; 4] {
    [images, height.div_ceil(2) + STEM_PADDING, width.div_ceil(2) + STEM_PADDING, 16]
}

/// The shapes of a convolution: NHWC for the input, and (outputs, height, width, inputs) for the kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Convolution {
    pub input: [usize; 4],
    pub kernel: [usize; 4],
    pub stride: usize,
    pub padding: usize,
}

impl Convolution {
    pub fn new(x: &Tensor, kernel: &Tensor, stride: usize, padding: usize) -> Result<Self> {
        let shapes = Self { input: x.dims4()?.into(), kernel: kernel.dims4()?.into(), stride, padding };
        ensure!(
            x.dtype() == kernel.dtype() && shapes.input[3] == shapes.kernel[3],
            "{kernel:?} cannot convolve {x:?}"
        );
        check_elements(&shapes.output())?;
        Ok(shapes)
    }

    pub fn output(&self) -> [usize; 4] {
        let side = |axis: usize| (self.input[axis] + 2 * self.padding - self.kernel[axis]) / self.stride + 1;
        [self.input[0], side(1), side(2), self.kernel[0]]
    }
}

/// The operations that a vendor's library supplies.
pub trait Convolutions {
    fn convolve(&self, shapes: Convolution, x: &Tensor, kernel: &Tensor) -> Result<Tensor>;

    fn input_gradient(&self, shapes: Convolution, kernel: &Tensor, dy: &Tensor) -> Result<Tensor>;

    fn kernel_gradient(&self, shapes: Convolution, x: &Tensor, dy: &Tensor) -> Result<Tensor>;

    /// A convolution and [`Ops::bias_relu`] in one pass, if the device has one for these shapes.
    fn convolve_bias_relu(
        &self,
        _shapes: Convolution,
        [_x, _kernel, _bias]: [&Tensor; 3],
        _residual: Option<&Tensor>,
    ) -> Result<Option<Tensor>> {
        Ok(None)
    }
}

/// Every tensor that goes in or comes out is contiguous.
pub trait Ops: Convolutions + TransformerOps + Send + Sync {
    fn device(&self) -> &Device;

    /// RGB bytes as normalised f32.
    fn normalise(&self, images: &Tensor, affine: Affine) -> Result<Tensor>;

    /// Normalises RGB bytes or f32, pads them, and folds each 2×2 pixels into 16 channels: (row, column, RGB0).
    /// That makes the 7×7 stride-2 stem a 4×4 stride-1 convolution, which fills a GPU's tensor cores.
    fn fold(&self, images: &Tensor, affine: Affine, dtype: DType) -> Result<Tensor>;

    /// The transpose of a matrix in another type. One of the two types is f32.
    fn transpose(&self, matrix: &Tensor, dtype: DType) -> Result<Tensor>;

    /// ReLU(x + bias + residual).
    fn bias_relu(&self, x: Tensor, bias: &Tensor, residual: Option<&Tensor>) -> Result<Tensor>;

    /// 3×3 with stride 2. With `keep_taps`, also which of the nine won each window: the first of equal maxima.
    fn max_pool(&self, x: &Tensor, keep_taps: bool) -> Result<(Tensor, Option<Tensor>)>;

    fn max_pool_gradient(&self, input: &Shape, taps: &Tensor, dy: &Tensor) -> Result<Tensor>;

    /// The mean over height and width, in f32.
    fn mean_pool(&self, x: &Tensor) -> Result<Tensor>;

    /// Batch norm, then any residual, then any ReLU.
    fn norm(&self, x: &Tensor, norm: &Norm) -> Result<Normed>;

    fn norm_gradients(&self, normed: &Normed, dy: &Tensor) -> Result<NormGradients>;

    /// One step of SGD on f32 tensors, in place.
    fn descend(&self, value: &Var, velocity: &Var, gradient: &Tensor, settings: SgdSettings) -> Result<()>;
}
