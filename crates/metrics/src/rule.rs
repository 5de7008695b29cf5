//! The rule by which probabilities become alerts.

use std::fmt;
use std::ops::Range;

use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlertRule {
    pub threshold: f64,
    pub off_threshold: f64,
    pub window: usize,
    pub min_run: usize,
    #[serde(default = "one_frame")]
    pub median: usize,
    #[serde(default)]
    pub close_gaps: usize,
    #[serde(default = "one_frame")]
    pub min_event: usize,
}

fn one_frame() -> usize {
    1
}

impl AlertRule {
    /// A threshold alone.
    pub const fn at(threshold: f64) -> Self {
        Self {
            threshold,
            off_threshold: threshold,
            window: 1,
            min_run: 1,
            median: 1,
            close_gaps: 0,
            min_event: 1,
        }
    }

    /// Whether a frame's alert depends on later frames.
    pub fn looks_ahead(&self) -> bool {
        self.median > 1 || self.close_gaps > 0 || self.min_event > 1
    }

    /// Joins one stretch's runs of alerts across short gaps, and then drops the short ones.
    pub(crate) fn events(
        self,
        runs: impl Iterator<Item = Range<usize>>,
    ) -> impl Iterator<Item = Range<usize>> {
        let joined = runs.coalesce(move |run, next| {
            if next.start - run.end <= self.close_gaps { Ok(run.start..next.end) } else { Err((run, next)) }
        });
        joined.filter(move |event| event.len() >= self.min_event)
    }
}

impl fmt::Display for AlertRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.window > 1 {
            write!(out, "the {}-frame mean of ", self.window)?;
        }
        if self.median > 1 {
            write!(out, "the centred {}-frame median of ", self.median)?;
        }
        // In full: a fitted threshold is one frame's score, and rounding it would change that frame's alert.
        write!(out, "p >= {}", self.threshold)?;
        if self.off_threshold < self.threshold {
            write!(out, ", off below {}", self.off_threshold)?;
        }
        if self.min_run > 1 {
            write!(out, ", after {} frames in a row", self.min_run)?;
        }
        if self.close_gaps > 0 {
            write!(out, ", closing gaps of up to {}", text::count(self.close_gaps, "frame"))?;
        }
        if self.min_event > 1 {
            write!(out, ", dropping events under {} frames", self.min_event)?;
        }
        Ok(())
    }
}
