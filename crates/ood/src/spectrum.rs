//! The principal axes of the training features, which Residual and ViM share.

use anyhow::Result;

use crate::linalg::{add_scaled, dot, eigen, max, project};
use crate::moments::{Moments, QuickMoment};
use crate::{Head, Matrix};

/// The training features' second moment about the point where the logits vanish.
pub(crate) struct Spectrum {
    pub origin: Vec<f64>,
    /// Eigenvectors, by rising eigenvalue.
    pub axes: Matrix<f64>,
    pub eigenvalues: Vec<f64>,
    pub rank: usize,
}

impl Spectrum {
    /// `moments` is called only where the quick estimate falls short.
    pub fn of<'a>(
        features: &Matrix,
        head: &Head,
        moments: impl FnOnce() -> Result<&'a Moments>,
    ) -> Result<Self> {
        let origin = origin(head)?;
        let quick =
            QuickMoment::about(&origin, features)?.map(|quick| anyhow::Ok((eigen(&quick.moment)?, quick)));
        let (values, axes) = match quick.transpose()? {
            Some((found, quick)) if quick.resolves(&found.0) => found,
            _ => eigen(&moments()?.about(&origin))?,
        };
        let floor = 1e-10 * max(&values);
        let rank = values.iter().filter(|&&value| value > floor).count();
        Ok(Self { origin, axes, eigenvalues: values, rank })
    }
}

/// −W⁺b = −Wᵀ(WWᵀ)⁺b, without the singular values of W under 1e-6 of the largest.
fn origin(head: &Head) -> Result<Vec<f64>> {
    let (squares, axes) = eigen(&project(&head.weight, &head.weight))?;
    let floor = 1e-12 * max(&squares);
    let mut solution = vec![0.0; head.classes()];
    for (&square, axis) in squares.iter().zip(axes.rows()) {
        if square > floor {
            add_scaled(&mut solution, dot(axis, &head.bias) / square, axis);
        }
    }
    let mut origin = vec![0.0; head.width()];
    for (row, share) in head.weight.rows().zip(solution) {
        add_scaled(&mut origin, -share, row);
    }
    Ok(origin)
}
