//! Out-of-distribution (OOD) detectors and their metrics. Every score is higher for more OOD.
//!
//! A [`Fitter`] holds the training and validation [`Samples`] and the statistics that detectors
//! share. It makes a [`Detector`], which is plain data: settings, named arrays and a threshold.
//! The arithmetic of each [`Kind`] is one file in `methods/`.
//!
//! ```
//! use endolake_ood::{Fitter, Kind, Matrix, Model, Samples, Settings};
//!
//! let train = Matrix::new(vec![1.0, 0.0, 0.0, 1.0], 2)?;
//! let mut settings = Settings::default();
//! settings.set("knn.k", "1")?;
//! let model = Model::default();
//! let fitter = Fitter::new(&model, Samples::of_features(&train), None)?;
//! let knn = fitter.fit(Kind::Knn, &settings)?;
//!
//! let query = Matrix::new(vec![5.0, 0.0, -3.0, 0.0], 2)?;
//! assert_eq!(knn.score(Samples::of_features(&query))?, [0.0, 2f64.sqrt()]);
//! # anyhow::Ok(())
//! ```

mod detector;
mod fitter;
mod inputs;
mod kind;
mod linalg;
mod matrix;
mod methods;
mod metrics;
mod moments;
mod neighbours;
mod network;
mod parameters;
mod settings;
mod similarity;
mod spectrum;
mod state;
mod training;

pub use detector::{Detector, SavedDetector};
pub use fitter::Fitter;
pub use inputs::{Head, Model, Samples};
pub use kind::{Kind, Need};
pub use matrix::Matrix;
pub use metrics::{Accuracy, Separation, rejection_threshold};
pub use network::{Batches, GradientNetwork, Images};
pub use settings::Settings;
pub use similarity::{Bank, Neighbour};
