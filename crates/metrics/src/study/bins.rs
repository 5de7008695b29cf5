//! Ranges of numbers that stand as the values of a group.

use anyhow::{Context, Result, ensure};
use endolake_frames::Descriptor;
use serde::{Deserialize, Serialize};

/// The least count of frames in each range of `length` but the first.
const LENGTH_EDGES: [f64; 5] = [2.0, 5.0, 10.0, 30.0, 100.0];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Bins {
    /// Each belongs to the range above it.
    Edges(Vec<f64>),
    Width(f64),
}

impl Bins {
    pub fn of_lengths() -> Self {
        Self::Edges(LENGTH_EDGES.to_vec())
    }

    /// Those that a measure of quality has unless the user gives others.
    pub fn of_quality(descriptor: Descriptor) -> Option<Self> {
        let edges: &[f64] = match descriptor {
            Descriptor::Brightness => &[0.2, 0.3, 0.4, 0.5, 0.6],
            Descriptor::Sharpness => &[2.0, 3.0, 4.0, 6.0, 10.0],
            Descriptor::Glare => &[0.001, 0.01, 0.05],
            Descriptor::FeatureCluster | Descriptor::SimilarLesionShare => return None,
        };
        Some(Self::Edges(edges.to_vec()))
    }

    /// The same for all the numbers of one range, and lower for a lower range.
    pub fn place(&self, number: f64) -> i64 {
        match self {
            Self::Edges(edges) => edges.partition_point(|edge| *edge <= number) as i64,
            Self::Width(width) => rounded(number / width).floor() as i64,
        }
    }

    /// Reads `:40:60` or `/10`.
    pub fn parse(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        if let Some(width) = text.strip_prefix('/') {
            return number(width)
                .filter(|width| *width > 0.0)
                .map(Self::Width)
                .context("the width of a bin is a positive number");
        }
        let edges: Vec<f64> = text[1..]
            .split(':')
            .map(number)
            .collect::<Option<_>>()
            .context("the edges of bins are numbers")?;
        ensure!(edges.is_sorted_by(|a, b| a < b), "the edges of bins rise from each to the next");
        Ok(Self::Edges(edges))
    }

    /// As `<40`, `40 to <60` or `60+`.
    pub fn label(&self, number: f64) -> String {
        let (from, to) = match self {
            Self::Edges(edges) => {
                let above = edges.partition_point(|edge| *edge <= number);
                (above.checked_sub(1).map(|below| edges[below]), edges.get(above).copied())
            }
            Self::Width(width) => {
                let bin = rounded(number / width).floor();
                (Some(rounded(bin * width)), Some(rounded((bin + 1.0) * width)))
            }
        };
        match (from, to) {
            (Some(from), Some(to)) => format!("{from} to <{to}"),
            (Some(from), None) => format!("{from}+"),
            (None, to) => format!("<{}", to.unwrap_or(f64::INFINITY)),
        }
    }

    /// Where the range with this label starts.
    pub fn start_of(label: &str) -> f64 {
        label.split([' ', '+']).next().and_then(|from| from.parse().ok()).unwrap_or(f64::NEG_INFINITY)
    }
}

/// 0.3 is three tenths, whatever its last binary digit says.
fn rounded(number: f64) -> f64 {
    (number * 1e9).round() / 1e9 + 0.0
}
