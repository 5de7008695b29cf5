//! The settings of one step, which each route takes.

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct SgdSettings {
    pub learning_rate: f64,
    pub momentum: f64,
    pub nesterov: bool,
    pub weight_decay: f64,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct AdamWSettings {
    pub learning_rate: f64,
    /// The decay of the mean gradient: Adam's β₁.
    pub momentum: f64,
    pub weight_decay: f64,
}

impl AdamWSettings {
    /// The decay of the mean squared gradient: Adam's β₂.
    pub(crate) const SQUARES_DECAY: f64 = 0.999;
    pub(crate) const EPSILON: f64 = 1e-8;

    /// Both means start at 0, and so are too small by these factors at a step, which is counted from 1.
    pub(crate) fn biases(self, step: u64) -> [f64; 2] {
        [self.momentum, Self::SQUARES_DECAY].map(|decay| 1.0 - decay.powf(step as f64))
    }
}
