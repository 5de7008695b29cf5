//! The settings of a step of SGD, which each route takes.

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct SgdSettings {
    pub learning_rate: f64,
    pub momentum: f64,
    pub nesterov: bool,
    pub weight_decay: f64,
}
