//! Learnt positions, resized for another number of patches. Each library does it in its own way.

use anyhow::Result;
use candle_core::{Device, Tensor};
use endolake_image::Filter;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interpolation {
    /// PyTorch's bicubic filter: transformers.
    Bicubic,
    /// The same, scaled as if there were 0.1 patches more: DINOv2's own code.
    BicubicWithOffset,
    /// The same, with the first and last positions kept in place: torchvision.
    BicubicAlignedCorners,
    /// Pillow's bicubic filter: timm, and DINOv2 with registers everywhere.
    Antialiased,
}

impl Interpolation {
    /// `positions` has a row for each patch of a `grid` of columns and rows.
    pub fn resize(self, positions: &Tensor, grid: [usize; 2], [columns, rows]: [usize; 2]) -> Result<Tensor> {
        if [columns, rows] == grid {
            return Ok(positions.clone());
        }
        let down = self.matrix(grid[1], rows)?.matmul(&positions.reshape((grid[1], ()))?)?;
        let across = self.matrix(grid[0], columns)?.broadcast_left(rows)?.contiguous()?;
        Ok(across.matmul(&down.reshape((rows, grid[0], ()))?)?.flatten_to(1)?)
    }

    /// Takes `source` values along one axis to `resized`.
    fn matrix(self, source: usize, resized: usize) -> Result<Tensor> {
        let mut matrix = vec![0f32; resized * source];
        let antialiased = Filter::Bicubic.taps(source, resized, 0..resized);
        let scale =
            source as f64 / (resized as f64 + if self == Self::BicubicWithOffset { 0.1 } else { 0.0 });
        for (position, (row, (first, weights))) in matrix.chunks_mut(source).zip(antialiased).enumerate() {
            if self == Self::Antialiased {
                row[first..].iter_mut().zip(weights).for_each(|(entry, weight)| *entry = weight as f32);
                continue;
            }
            let centre = match self {
                Self::BicubicAlignedCorners => (position * (source - 1)) as f64 / (resized - 1).max(1) as f64,
                _ => (position as f64 + 0.5) * scale - 0.5,
            };
            for at in [-1.0, 0.0, 1.0, 2.0].map(|step| centre.floor() + step) {
                row[(at as usize).min(source - 1)] += keys_cubic((at - centre).abs()) as f32;
            }
        }
        Ok(Tensor::from_vec(matrix, (resized, source), &Device::Cpu)?)
    }
}

/// With PyTorch's a = −0.75, for a distance of at most 2.
fn keys_cubic(x: f64) -> f64 {
    if x <= 1.0 { (1.25 * x - 2.25) * x * x + 1.0 } else { -0.75 * (((x - 5.0) * x + 8.0) * x - 4.0) }
}
