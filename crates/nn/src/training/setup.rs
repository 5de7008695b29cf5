//! The network and the optimiser that a recipe asks for.

use anyhow::{Result, bail, ensure};
use candle_core::Var;

use super::{HeadKind, OptimiserKind, Recipe};
use crate::{
    AdamWSettings, Architecture, Backend, Optimiser, Preprocessing, ResNet, STAGES, SgdSettings, Trainable,
    Transformer, Weights,
};

impl Recipe {
    pub(super) fn network(
        &self,
        weights: &Weights,
        preprocessing: &Preprocessing,
        backend: &Backend,
    ) -> Result<Box<dyn Trainable>> {
        let architecture = weights.architecture();
        let first_trained = |count: usize, noun: &str| {
            let last = self.last_stages.unwrap_or(count);
            ensure!(
                (1..=count).contains(&last),
                "{architecture} has {count} {noun}, so the last {last} cannot train"
            );
            Ok(count - last)
        };
        Ok(match architecture {
            Architecture::ResNet { .. } => Box::new(ResNet::from_stage(
                first_trained(STAGES, "stages")?,
                weights,
                backend,
                self.precision,
            )?),
            Architecture::Vit(spec) => {
                ensure!(self.head == HeadKind::Linear, "the ConfBranch and G-ODIN heads need a ResNet");
                ensure!(
                    !self.freeze_norm,
                    "`freeze_norm` is for batch norm, which a transformer does not have"
                );
                let first = first_trained(spec.blocks, "blocks")?;
                Box::new(Transformer::from_block(first, weights, preprocessing, backend, self.precision)?)
            }
            Architecture::Onnx(_) => bail!("an ONNX graph gives no gradients"),
        })
    }

    pub(super) fn optimiser(&self, parameters: Vec<(String, Var)>, backend: &Backend) -> Result<Optimiser> {
        let Self { learning_rate, momentum, weight_decay, .. } = *self;
        if self.optimiser == OptimiserKind::Sgd {
            let settings = SgdSettings { learning_rate, momentum, weight_decay, nesterov: momentum > 0.0 };
            return Optimiser::sgd(parameters, settings, backend);
        }
        let mut optimiser =
            Optimiser::adamw(parameters, AdamWSettings { learning_rate, momentum, weight_decay }, backend)?;
        optimiser.exempt_from_decay(|_, value| value.rank() == 1);
        Ok(optimiser)
    }
}
