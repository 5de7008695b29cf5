//! The frames that a model learns from, each with one class.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::classes::{normal_mask, same_class};
use crate::dataset::Dataset;
use crate::frames::{Frame, TRAIN};
use crate::lake::Lake;
use crate::text;

pub struct Examples {
    pub classes: Vec<String>,
    pub frames: Vec<Frame>,
    /// Each frame's index into `classes`.
    pub labels: Vec<u32>,
}

impl Examples {
    /// The frames of `train` whose one label is among `classes`, or among all classes when that is empty.
    pub fn for_training(
        lake: &Lake,
        dataset: &Dataset,
        classes: &[String],
        normal: &[String],
    ) -> Result<Self> {
        let frames = dataset.labelled(lake, TRAIN)?;
        let present: BTreeSet<&String> = frames.iter().filter_map(only_label).collect();
        if let Some(class) =
            classes.iter().find(|class| !present.iter().any(|label| same_class(label, class)))
        {
            bail!(
                "the split `{TRAIN}` of `{}` has no frame of `{class}`. {}",
                dataset.name,
                text::suggest(class, &present)
            );
        }
        let classes =
            if classes.is_empty() { present.into_iter().cloned().collect() } else { classes.to_vec() };
        ensure!(
            classes.len() > 1,
            "training needs two classes or more, and `{}` gives {}",
            dataset.name,
            text::list(&classes)
        );
        ensure!(
            normal_mask(&classes, normal)?.contains(&false),
            "all of the classes {} are normal, so there is no lesion to learn",
            text::list(&classes)
        );
        Ok(Self::among(frames, classes))
    }

    /// Those of `frames` whose one label is among `classes`.
    pub fn among(frames: Vec<Frame>, classes: Vec<String>) -> Self {
        let labelled = frames.into_iter().filter_map(|frame| {
            let label = only_label(&frame)?;
            let index = classes.iter().position(|class| same_class(class, label))?;
            Some((frame, index as u32))
        });
        let (frames, labels) = labelled.unzip();
        Self { classes, frames, labels }
    }
}

fn only_label(frame: &Frame) -> Option<&String> {
    frame.labels.first().filter(|_| frame.labels.len() == 1)
}
