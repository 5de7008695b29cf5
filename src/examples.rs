//! The frames that a model learns from or is fitted on, each with one class.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, is_normal, normal_mask, position, same_class};
use endolake_frames::{Frame, TRAIN};
use endolake_io::text;
use endolake_lake::Lake;

use crate::dataset::Dataset;
use crate::model::Model;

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

    /// The frames of a split whose one label is among `classes`. There may be none.
    pub fn of_split(lake: &Lake, dataset: &Dataset, split: &str, classes: Vec<String>) -> Result<Self> {
        Ok(Self::among(dataset.labelled_in(lake, split)?, classes))
    }

    /// The frames of a split that the model has a class for. A model of normal against lesion has one for all.
    pub fn known_to(lake: &Lake, dataset: &Dataset, split: &str, model: &Model) -> Result<Self> {
        let classes = model.card.usage.classes.clone();
        if !Self::is_binary(&classes) {
            return Self::of_split(lake, dataset, split, classes);
        }
        let (frames, normal) = (dataset.labelled_in(lake, split)?, dataset.normal_for(model));
        let is_lesion = |frame: &Frame| frame.labels.iter().any(|label| !is_normal(label, &normal));
        let lesion_is_last = classes[0] == BINARY_NORMAL;
        let labels = frames.iter().map(|frame| u32::from(is_lesion(frame) == lesion_is_last)).collect();
        Ok(Self { classes, frames, labels })
    }

    pub fn is_binary(classes: &[String]) -> bool {
        classes == [BINARY_NORMAL, BINARY_LESION] || classes == [BINARY_LESION, BINARY_NORMAL]
    }

    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        self.labels.iter().for_each(|&label| counts[label as usize] += 1);
        counts
    }

    fn among(frames: Vec<Frame>, classes: Vec<String>) -> Self {
        let labelled = frames.into_iter().filter_map(|frame| {
            let label = only_label(&frame)?;
            let index = position(label, &classes)?;
            Some((frame, index as u32))
        });
        let (frames, labels) = labelled.unzip();
        Self { classes, frames, labels }
    }
}

fn only_label(frame: &Frame) -> Option<&String> {
    frame.labels.first().filter(|_| frame.labels.len() == 1)
}
