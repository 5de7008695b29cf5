//! The row-major matrix that features, logits and fitted arrays are held in.

use std::slice::ChunksExact;

use anyhow::{Result, bail, ensure};

/// One row a sample. Its values are finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<T = f32> {
    values: Vec<T>,
    width: usize,
}

impl<T: Copy + Into<f64>> Matrix<T> {
    pub fn new(values: Vec<T>, width: usize) -> Result<Self> {
        ensure!(width > 0, "the rows are empty lists");
        ensure!(
            values.len().is_multiple_of(width),
            "{} values do not make rows of width {width}",
            values.len()
        );
        if let Some(at) = values.iter().position(|&value| !value.into().is_finite()) {
            bail!(
                "row {}, value {} is {}; only finite numbers can be scored",
                at / width + 1,
                at % width + 1,
                values[at].into()
            );
        }
        Ok(Self { values, width })
    }

    /// For values computed from finite ones.
    pub(crate) fn computed(values: Vec<T>, width: usize) -> Self {
        Self { values, width }
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }

    pub fn row(&self, index: usize) -> &[T] {
        &self.values[index * self.width..][..self.width]
    }

    pub fn rows(&self) -> ChunksExact<'_, T> {
        self.values.chunks_exact(self.width)
    }
}
