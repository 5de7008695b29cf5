//! ResNets for endolake: images in; features, logits and gradients out.
//!
//! [`Weights`] holds a checkpoint, [`Classifier`] runs it and [`ResNet`] trains it. Both take one of two
//! [`Route`]s: this crate's SIMD kernels on a CPU, or candle's stock operations on any device.
//!
//! ```
//! use endolake_nn::{Classifier, DeviceChoice, Precision, Preprocessing, Weights, image::Rgb};
//!
//! let weights = Weights::random(18, 2, 7)?;
//! let preprocessing = Preprocessing { width: 32, height: 32, ..Preprocessing::default() };
//! let device = DeviceChoice::Cpu.open()?;
//! let mut classifier = Classifier::new(&weights, &preprocessing, &device, Precision::F32)?;
//! let outputs = classifier.run(&[Rgb { width: 32, height: 32, pixels: vec![128; 32 * 32 * 3] }])?;
//! assert_eq!((outputs.features.len(), outputs.logits.len()), (512, 2));
//! # anyhow::Ok(())
//! ```

#![deny(unsafe_code)]

mod architecture;
mod autograd;
mod classifier;
mod cpu;
mod device;
pub mod image;
mod preprocessing;
mod resnet;
mod sgd;
mod stock;
pub mod training;
mod weights;

pub use candle_core;
pub use classifier::{Classifier, Outputs};
pub use cpu::InstructionSet;
pub use device::{DeviceChoice, Precision, Route, describe_device};
pub use preprocessing::Preprocessing;
pub use resnet::{ResNet, STAGES};
pub use sgd::{Sgd, SgdSettings};
pub use weights::{Weights, to_safetensors};
