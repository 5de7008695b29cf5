//! Vision transformers (Dosovitskiy et al., arXiv:2010.11929), with the layer scale and registers of DINOv2
//! (Oquab et al., arXiv:2304.07193; Darcet et al., arXiv:2309.16588).

mod folded;
mod inference;
mod positions;
mod spec;
mod trainable;

use anyhow::Result;

pub use self::folded::{Block, Folded};
pub use self::inference::TensorVit;
pub use self::positions::Interpolation;
pub use self::spec::{Pooling, VitSpec};
pub use self::trainable::Transformer;
use crate::backbone::Backbone;
use crate::backend::Implementation;
use crate::{Backend, Precision, Preprocessing, Weights, cpu};

pub fn load(
    spec: &VitSpec,
    weights: &Weights,
    preprocessing: &Preprocessing,
    backend: &Backend,
    precision: Precision,
) -> Result<Box<dyn Backbone>> {
    spec.check(weights)?;
    let folded = Folded::new(spec, weights, [preprocessing.width, preprocessing.height])?;
    Ok(match &backend.implementation {
        Implementation::Cpu(instructions) => {
            Box::new(cpu::transformer::TunedVit::new(folded, *instructions)?)
        }
        Implementation::Ops(ops) => Box::new(TensorVit::new(folded, ops.clone(), precision.dtype())?),
    })
}
