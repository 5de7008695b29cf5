//! Tells probabilities from logits by their values.

/// How far half precision, or a few printed digits, may move a sum of probabilities.
const ROUNDING: f32 = 0.005;

/// What every one of many rows of a classifier's outputs looks like.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Scores {
    /// No value is negative, and each row adds up to 1.
    Probabilities,
    /// The logarithms of those. A softmax gives them back, but the logits' common offset is lost.
    LogProbabilities,
    /// From 0 to 1 with no fixed sum, as sigmoids give; or percentages.
    Bounded,
    Logits,
}

impl Scores {
    pub fn of<'a>(rows: impl Iterator<Item = &'a [f32]> + Clone) -> Self {
        let add_up = |share: fn(f32) -> f32| {
            rows.clone().all(|row| {
                let shares = || row.iter().map(|value| share(*value));
                row.len() > 1
                    && shares().all(|share| share >= 0.0)
                    && (shares().sum::<f32>() - 1.0).abs() <= ROUNDING
            })
        };
        if add_up(|value| value) {
            Self::Probabilities
        } else if add_up(f32::exp) {
            Self::LogProbabilities
        } else if add_up(|value| value / 100.0)
            || rows.clone().flatten().all(|value| (0.0..=1.0 + ROUNDING).contains(value))
        {
            Self::Bounded
        } else {
            Self::Logits
        }
    }
}
