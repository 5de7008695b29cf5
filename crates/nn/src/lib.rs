//! Networks for endolake: images in; features, logits and gradients out.
//!
//! [`Weights`] holds a ResNet, a vision transformer or an ONNX graph, which `import` reads as people save them.
//! [`Classifier`] runs any of them, and [`training`] trains the first two. Both run on a [`Backend`]:
//! a device, and one of two [`Route`]s. The tuned route is `cpu` or `cuda`, and the plain one is candle's stock
//! operations. `ops` is the seam between a network and a device, and `backbone` that between a network and its users.
//!
//! ```
//! use endolake_image::Rgb;
//! use endolake_nn::{Backend, Classifier, Precision, Preprocessing, Weights};
//!
//! let weights = Weights::random(18, 2, 7)?;
//! let preprocessing = Preprocessing { width: 32, height: 32, ..Preprocessing::default() };
//! let mut classifier = Classifier::new(&weights, &preprocessing, &Backend::cpu(), Precision::F32)?;
//! let outputs = classifier.run(&[Rgb { width: 32, height: 32, pixels: vec![128; 32 * 32 * 3] }])?;
//! assert_eq!((outputs.features.len(), outputs.logits.len()), (512, 2));
//! # anyhow::Ok(())
//! ```

#![deny(unsafe_code)]

mod architecture;
mod autograd;
mod backbone;
mod backend;
mod class_maps;
mod classifier;
mod cpu;
mod cuda;
#[cfg(test)]
#[path = "../../../tests/fuzz.rs"]
mod fuzz;
pub mod import;
mod load;
mod onnx;
mod ops;
mod optimiser;
mod out_of_memory;
mod prefetch;
mod preprocessing;
mod resnet;
mod scores;

pub mod training;
mod vit;
mod weights;

pub use backbone::{Outputs, STAGES, Staged, Trainable};
pub use backend::{
    Agreement, Backend, DeviceChoice, Examination, Opened, Precision, Processor, Rate, Route, Size, Uploaded,
    Work, gpus,
};
pub use candle_core;
pub use class_maps::{ClassMapper, ClassMaps};
pub use classifier::Classifier;
pub use cpu::{Gram, InstructionSet, Projection};
pub use cuda::{CudaVersions, cuda_versions};
pub use load::load_staged;
pub use onnx::{disable_onnx_telemetry, onnx_runtime_version};
pub use optimiser::{AdamWSettings, Optimiser, SgdSettings};
pub use prefetch::prefetch;
pub use preprocessing::Preprocessing;
pub use resnet::ResNet;
pub use scores::Scores;
pub use vit::{Pooling, Transformer};
pub use weights::{Architecture, Weights, to_safetensors};
