//! Which parts of an image raised each class's logit.
//!
//! Where a linear head reads the mean over positions, the logit is exactly the mean of the class activation map
//! (Zhou et al., arXiv:1512.04150). Any other network is probed by covering one part after another (Zeiler and Fergus,
//! arXiv:1311.2901).

use anyhow::Result;
use candle_core::{Device, Tensor};
use endolake_image::Rgb;

use crate::backbone::Trainable;
use crate::backend::Implementation;
use crate::training::Readout;
use crate::vit::{Folded, TensorVit};
use crate::{Architecture, Backend, Classifier, Pooling, Precision, Preprocessing, ResNet, STAGES, Weights};

/// A cover is two of so many steps wide and high, and moves a step at a time.
const OCCLUSION_STEPS: usize = 8;

pub struct ClassMaps {
    /// Its columns and rows of cells.
    pub grid: [usize; 2],
    /// The share of the image's sides that lies outside the grid at each edge.
    pub margin: f64,
    /// For each cell, row by row, its part in each class's logit.
    pub cells: Vec<f32>,
    pub logits: Vec<f32>,
}

pub struct ClassMapper {
    method: Method,
    preprocessing: Preprocessing,
    backend: Backend,
}

enum Method {
    Activation(Positions, Readout),
    Occlusion(Box<Classifier>),
}

/// A network that stops before it pools.
enum Positions {
    ResNet(Box<ResNet>),
    Vit(Box<TensorVit>),
}

impl ClassMapper {
    pub fn new(weights: &Weights, preprocessing: &Preprocessing, backend: &Backend) -> Result<Self> {
        backend.bind_to_thread()?;
        let (readout, size) = (Readout::new(weights)?, [preprocessing.width, preprocessing.height]);
        let positions = match weights.architecture() {
            _ if !weights.has_linear_head() || Readout::is_cosine(weights) => None,
            Architecture::ResNet { .. } => {
                Some(Positions::ResNet(ResNet::frozen(weights, backend, Precision::F32)?.into()))
            }
            Architecture::Vit(spec) if spec.pooling == Pooling::Mean => {
                // The tuned route of the CPU keeps only the pooled tokens.
                let ops = |backend: &Backend| match &backend.implementation {
                    Implementation::Ops(ops) => Some(ops.clone()),
                    Implementation::Cpu(_) => None,
                };
                let ops = ops(backend).or_else(|| ops(&Backend::plain_cpu()));
                let folded =
                    Some(Folded::new(spec, weights, size)?).filter(|folded| !folded.norms_after_pooling);
                let network =
                    folded.zip(ops).map(|(folded, ops)| TensorVit::new(folded, ops, Precision::F32.dtype()));
                network.transpose()?.map(|network| Positions::Vit(network.into()))
            }
            Architecture::Vit(_) | Architecture::Onnx(_) => None,
        };
        let method = match positions {
            Some(positions) => Method::Activation(positions, readout),
            None => {
                Method::Occlusion(Classifier::new(weights, preprocessing, backend, Precision::F32)?.into())
            }
        };
        Ok(Self { method, preprocessing: preprocessing.clone(), backend: backend.clone() })
    }

    /// Such a map takes the network 50 times as long as a frame does.
    pub fn is_by_occlusion(&self) -> bool {
        matches!(self.method, Method::Occlusion(_))
    }

    /// The image already has the network's size.
    pub fn maps(&mut self, image: Rgb) -> Result<ClassMaps> {
        self.backend.bind_to_thread()?;
        match &mut self.method {
            Method::Activation(positions, readout) => {
                let features = positions.features(image, &self.preprocessing)?.to_device(&Device::Cpu)?;
                let (rows, columns, _) = features.dims3()?;
                Ok(ClassMaps {
                    grid: [columns, rows],
                    margin: 0.0,
                    cells: readout.logits(&features.flatten_all()?.to_vec1()?)?,
                    logits: readout.logits(&features.mean((0, 1))?.to_vec1()?)?,
                })
            }
            Method::Occlusion(classifier) => by_occlusion(classifier, image, &self.preprocessing),
        }
    }
}

impl Positions {
    /// Of shape (rows, columns, features).
    fn features(&self, image: Rgb, preprocessing: &Preprocessing) -> Result<Tensor> {
        let batch = match self {
            Self::ResNet(network) => {
                let input = network.input(&[image], preprocessing)?;
                (0..STAGES).try_fold(input, |x, index| network.stage(index, &x, false))?
            }
            Self::Vit(network) => network.patch_features(&preprocessing.on_host(&[image])?)?,
        };
        Ok(batch.squeeze(0)?)
    }
}

/// A cell is what each logit loses under the cover that is centred on it. A cover has the colour that normalises to 0.
fn by_occlusion(classifier: &mut Classifier, image: Rgb, preprocessing: &Preprocessing) -> Result<ClassMaps> {
    const PLACES: usize = OCCLUSION_STEPS - 1;
    let colour = preprocessing.mean.map(|mean| (255.0 * mean).round() as u8);
    let span =
        |place: usize, side: usize| place * side / OCCLUSION_STEPS..(place + 2) * side / OCCLUSION_STEPS;
    let covered = |cell: usize| {
        let mut covered = image.clone();
        for row in span(cell / PLACES, image.height) {
            covered.pixels.as_chunks_mut().0[row * image.width..][span(cell % PLACES, image.width)]
                .fill(colour);
        }
        covered
    };
    let images: Vec<Rgb> = (0..PLACES * PLACES).map(covered).chain([image.clone()]).collect();
    let mut cells = classifier.run(&images)?.logits;
    let logits = cells.split_off(cells.len() / images.len() * PLACES * PLACES);
    cells.iter_mut().zip(logits.iter().cycle()).for_each(|(cell, whole)| *cell = whole - *cell);
    Ok(ClassMaps { grid: [PLACES; 2], margin: 0.5 / OCCLUSION_STEPS as f64, cells, logits })
}
