//! The mistakes at each level of brightness, sharpness and glare.

use std::collections::BTreeMap;

use endolake_frames::Descriptor;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::judged::JudgedFrames;
use crate::study::Bins;

/// A range's name, and its frames by truth and then by alert.
type Bin = (String, [[usize; 2]; 2]);

/// By measure, and by the place of a range.
#[derive(Default, Serialize, Deserialize)]
pub struct QualityBins(BTreeMap<(Descriptor, i64), Bin>);

impl QualityBins {
    pub fn new(frames: &JudgedFrames) -> Self {
        let mut all = Self::default();
        for (&descriptor, values) in
            frames.scored.descriptors.iter().filter(|_| frames.problem.judges_lesions())
        {
            let Some(bins) = Bins::of_quality(descriptor) else { continue };
            for (row, value) in values.iter().map(|value| f64::from(*value)).enumerate() {
                if let Some(is_lesion) = frames.cells.truths[row].filter(|_| !value.is_nan()) {
                    let bin = all.0.entry((descriptor, bins.place(value)));
                    let (_, counts) = bin.or_insert_with(|| (bins.label(value), Default::default()));
                    counts[usize::from(is_lesion)][usize::from(frames.alerts[row])] += 1;
                }
            }
        }
        all
    }

    pub fn add(&mut self, other: Self) {
        for (key, (name, more)) in other.0 {
            let (_, counts) = self.0.entry(key).or_insert((name, Default::default()));
            counts
                .as_flattened_mut()
                .iter_mut()
                .zip(more.as_flattened())
                .for_each(|(count, more)| *count += more);
        }
    }

    /// Those of the table `quality_bins`.
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        self.0.iter().map(|((measure, place), (name, [[quiet, false_alerts], [missed, found]]))| {
            json!({
                "measure": measure,
                "bin": place + 1,
                "bin_name": name,
                "lesion_frames": missed + found,
                "missed_frames": missed,
                "normal_frames": quiet + false_alerts,
                "false_alerts": false_alerts,
            })
        })
    }
}
