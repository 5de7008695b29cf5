//! The plain route's convolutions and max-pool: gather each pixel's window, then multiply or compare.
//!
//! candle's own convolution wants NCHW, may round f32 to TF32 under cuDNN, and overflows a 32-bit count without it.

use anyhow::{Context, Result};
use candle_core::{DType, Shape, Tensor};

use super::interface::{Convolution, check_elements};

/// `index_select` gives zeros for this index.
const PADDING: u32 = u32::MAX;

/// The most gathered values at once: what stays in a CPU's cache, and what keeps a GPU busy.
const CPU_CHUNK: usize = 1 << 21;
const GPU_CHUNK: usize = 1 << 27;

/// For each pixel of a map, the pixels of another that lie under its taps.
pub struct Windows {
    indices: Tensor,
    taps: usize,
}

impl Windows {
    /// `locate` takes a pixel's and a tap's position along one axis to a position in `source`, which may be outside.
    fn new(
        source: &Tensor,
        [height, width]: [usize; 2],
        size: usize,
        locate: impl Fn(usize, usize) -> Option<usize>,
    ) -> Result<Self> {
        let (_, source_height, source_width, channels) = source.dims4()?;
        check_elements(&[height, width, size * size, channels])?;
        let mut indices = Vec::with_capacity(height * width * size * size);
        for (y, x) in (0..height).flat_map(|y| (0..width).map(move |x| (y, x))) {
            for (down, across) in (0..size).flat_map(|down| (0..size).map(move |across| (down, across))) {
                let row = locate(y, down).filter(|&row| row < source_height);
                let column = locate(x, across).filter(|&column| column < source_width);
                indices.push(
                    row.zip(column).map_or(PADDING, |(row, column)| (row * source_width + column) as u32),
                );
            }
        }
        Ok(Self { indices: Tensor::new(indices, source.device())?, taps: size * size })
    }

    /// The input's pixels that each output pixel reads.
    pub fn forward(x: &Tensor, shapes: Convolution) -> Result<Self> {
        let Convolution { kernel, stride, padding, .. } = shapes;
        let [_, height, width, _] = shapes.output();
        Self::new(x, [height, width], kernel[1], |at, tap| (at * stride + tap).checked_sub(padding))
    }

    /// The output's pixels that read each input pixel.
    pub fn backward(dy: &Tensor, shapes: Convolution) -> Result<Self> {
        let Convolution { input: [_, height, width, _], kernel, stride, padding } = shapes;
        Self::new(dy, [height, width], kernel[1], |at, tap| {
            (at + padding)
                .checked_sub(tap)
                .filter(|offset| offset % stride == 0)
                .map(|offset| offset / stride)
        })
    }

    /// Consecutive images of `source`, few enough to gather at once, as their first index and their count.
    pub fn chunks(&self, source: &Tensor) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (images, channels) = (source.dims()[0], source.dims()[3]);
        let budget = if source.device().is_cpu() { CPU_CHUNK } else { GPU_CHUNK };
        let length = (budget / (self.indices.elem_count() * channels)).max(1);
        (0..images).step_by(length).map(move |first| (first, length.min(images - first)))
    }

    /// The windows of some images: (pixels, taps, channels).
    pub fn gather(&self, source: &Tensor, (first, count): (usize, usize)) -> Result<Tensor> {
        let pixels = source.narrow(0, first, count)?.flatten(1, 2)?;
        Ok(pixels.index_select(&self.indices, 1)?.reshape(((), self.taps, source.dim(3)?))?)
    }

    /// Each window of `source` times a matrix of (taps × channels, outputs).
    pub fn multiply(&self, source: &Tensor, matrix: &Tensor, output: [usize; 4]) -> Result<Tensor> {
        let (dtype, source) = (source.dtype(), multipliable(source)?);
        let product = |chunk| Ok(self.gather(&source, chunk)?.flatten_from(1)?.matmul(matrix)?);
        let products: Vec<_> = self.chunks(&source).map(product).collect::<Result<_>>()?;
        Ok(Tensor::cat(&products, 0)?.reshape(&output)?.to_dtype(dtype)?)
    }
}

/// A GPU multiplies half precision into f32 accumulators. A CPU does the like by widening first.
pub fn multipliable(tensor: &Tensor) -> Result<Tensor> {
    Ok(if tensor.device().is_cpu() { tensor.to_dtype(DType::F32)? } else { tensor.clone() })
}

fn pool_shapes(input: [usize; 4]) -> Convolution {
    Convolution { input, kernel: [input[3], 3, 3, input[3]], stride: 2, padding: 1 }
}

pub fn max_pool(x: &Tensor, keep_taps: bool) -> Result<(Tensor, Option<Tensor>)> {
    let (images, height, width, channels) = x.dims4()?;
    let output = pool_shapes([images, height, width, channels]).output();
    // Padding must never win, so a tap that is outside reads the nearest pixel, and counts as that pixel's tap.
    let nearest = |at: usize, tap: usize, side: usize| (2 * at + tap).clamp(1, side) - 1;
    let mut winners: Option<(Tensor, Option<Tensor>)> = None;
    for tap in 0..9 {
        let pixels = (0..output[1]).flat_map(|y| (0..output[2]).map(move |x| (y, x)));
        let (indices, taps): (Vec<u32>, Vec<u8>) = pixels
            .map(|(y, x)| {
                let (row, column) = (nearest(y, tap / 3, height), nearest(x, tap % 3, width));
                ((row * width + column) as u32, ((row + 1 - 2 * y) * 3 + column + 1 - 2 * x) as u8)
            })
            .unzip();
        let values = x.flatten(1, 2)?.index_select(&Tensor::new(indices, x.device())?, 1)?;
        let spread =
            || Tensor::new(taps, x.device())?.unsqueeze(1)?.broadcast_as(values.shape())?.contiguous();
        let taps = keep_taps.then(spread).transpose()?;
        winners = Some(match winners {
            None => (values, taps),
            Some((best, best_taps)) => {
                let wins = values.gt(&best)?.maximum(&values.ne(&values)?)?;
                let taps = taps.zip(best_taps).map(|(taps, best_taps)| wins.where_cond(&taps, &best_taps));
                (wins.where_cond(&values, &best)?, taps.transpose()?)
            }
        });
    }
    let (best, taps) = winners.context("a window has no taps")?;
    Ok((best.reshape(&output)?, taps.map(|taps| taps.reshape(&output)).transpose()?))
}

pub fn max_pool_gradient(input: &Shape, taps: &Tensor, dy: &Tensor) -> Result<Tensor> {
    let windows = Windows::backward(dy, pool_shapes(input.dims4()?.into()))?;
    let own_tap = Tensor::arange(0u8, 9, dy.device())?.unsqueeze(1)?;
    let claimed = |chunk| {
        let gradients = windows.gather(dy, chunk)?.to_dtype(DType::F32)?;
        let has_won = windows.gather(taps, chunk)?.broadcast_eq(&own_tap)?;
        Ok(has_won.where_cond(&gradients, &gradients.zeros_like()?)?.sum(1)?)
    };
    let parts: Vec<_> = windows.chunks(dy).map(claimed).collect::<Result<_>>()?;
    Ok(Tensor::cat(&parts, 0)?.reshape(input)?.to_dtype(dy.dtype())?)
}
