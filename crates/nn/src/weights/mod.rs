//! A network's tensors by name, and how they are stored.

mod head;
mod resnet;
mod safetensors;
mod stored;
mod tensors;
mod vit;

pub(crate) use self::head::{HEAD_BIAS, HEAD_WEIGHT, HIDDEN};
pub(crate) use self::resnet::depth_of;
pub(crate) use self::safetensors::from_safetensors;
pub use self::safetensors::to_safetensors;
pub(crate) use self::tensors::Tensors;
pub use self::tensors::{Architecture, Weights};
