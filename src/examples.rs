//! The frames that a model learns from or is fitted on, each with one class or with a set of them.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, is_among, position, same_class};
use endolake_frames::{ClassRoles, Frame, TRAIN};
use endolake_io::text;
use endolake_lake::Lake;
use endolake_nn::training::as_two_classes;
use itertools::Itertools;

use crate::dataset::Dataset;
use crate::model::Model;

pub struct Examples {
    pub classes: Vec<String>,
    pub frames: Vec<Frame>,
    /// Each frame's index into `label_sets`, or without those into `classes`.
    pub labels: Vec<u32>,
    /// For a multi-label model: each set of labels that occurs, as whether it has each class.
    pub label_sets: Option<Vec<Vec<bool>>>,
}

impl Examples {
    /// The frames of `train` whose one label is among `classes`, or among all classes when that is empty.
    /// A multi-label model learns from every labelled frame.
    pub fn for_training(
        lake: &Lake,
        dataset: &Dataset,
        classes: &[String],
        roles: ClassRoles,
        multi_label: bool,
    ) -> Result<Self> {
        let frames = dataset.labelled(lake, TRAIN)?;
        let present: BTreeSet<&String> = match multi_label {
            true => frames.iter().flat_map(|frame| &frame.labels).collect(),
            false => frames.iter().filter_map(only_label).collect(),
        };
        let with_several = frames.iter().filter(|frame| frame.labels.len() > 1).count();
        if !multi_label && with_several * 10 > frames.len() {
            let frames = text::count(with_several, "frame");
            tracing::warn!(
                "training leaves out {frames} with several labels; --multi-label learns from them"
            );
        }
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
        // A dataset's list may name lesions that this model is not to learn.
        let lesion = roles.lesion.iter().filter(|class| is_among(class, &classes)).cloned().collect_vec();
        if roles.lesion.is_empty() || !lesion.is_empty() {
            ClassRoles { lesion: &lesion, ..roles }.check_against(&classes)?;
        }
        ensure!(
            !roles.has_lesions() || classes.iter().any(|class| roles.is_lesion(class)),
            "all of the classes {} are normal, so there is no lesion to learn",
            text::list(&classes)
        );
        Ok(Self::among(frames, classes, multi_label))
    }

    /// The frames of another split, with the classes of these. There may be none.
    pub fn alike_in(&self, lake: &Lake, dataset: &Dataset, split: &str) -> Result<Self> {
        Ok(Self::among(dataset.labelled_in(lake, split)?, self.classes.clone(), self.label_sets.is_some()))
    }

    /// The frames of a split that the model has a class for. A model of normal against lesion has one for all.
    pub fn known_to(lake: &Lake, dataset: &Dataset, split: &str, model: &Model) -> Result<Self> {
        let (usage, mut frames) = (&model.card.usage, dataset.labelled_in(lake, split)?);
        let classes = usage.classes.clone();
        let (normal, lesion) = (dataset.normal_for(model), dataset.lesions_for(model));
        let roles = ClassRoles { normal: &normal, lesion: &lesion };
        if usage.multi_label {
            frames.retain(|frame| !has_only_unknown_lesions(frame, &classes, roles));
        }
        if usage.multi_label || !Self::is_binary(&classes) {
            return Ok(Self::among(frames, classes, usage.multi_label));
        }
        let is_lesion = |frame: &Frame| frame.labels.iter().any(|label| roles.is_lesion(label));
        let lesion_is_last = classes[0] == BINARY_NORMAL;
        let labels = frames.iter().map(|frame| u32::from(is_lesion(frame) == lesion_is_last)).collect();
        Ok(Self { classes, frames, labels, label_sets: None })
    }

    pub fn is_binary(classes: &[String]) -> bool {
        classes == [BINARY_NORMAL, BINARY_LESION] || classes == [BINARY_LESION, BINARY_NORMAL]
    }

    pub fn class_counts(&self) -> Vec<usize> {
        let count = |class| self.labels.iter().filter(|&&label| self.has(label, class)).count();
        (0..self.classes.len()).map(count).collect()
    }

    /// Each frame's weight, of mean 1: the count of its class to the power of minus `balance`. `None` when that is 0.
    /// A frame with several classes goes by its rarest, and those with none are a class of their own.
    pub fn sample_weights(&self, balance: f64) -> Option<Vec<f64>> {
        let counts = (balance > 0.0).then(|| self.class_counts())?;
        let rarest = |label: u32| {
            (0..counts.len()).filter(|&class| self.has(label, class)).map(|class| counts[class]).min()
        };
        let without_class = self.labels.iter().filter(|&&label| rarest(label).is_none()).count();
        let weight = |&label: &u32| (rarest(label).unwrap_or(without_class) as f64).powf(-balance);
        let mean = self.labels.iter().map(weight).sum::<f64>() / self.labels.len() as f64;
        Some(self.labels.iter().map(|label| weight(label) / mean).collect())
    }

    /// Whether frames with one of `labels` have a class.
    pub fn has(&self, label: u32, class: usize) -> bool {
        self.label_sets.as_ref().map_or(label as usize == class, |sets| sets[label as usize][class])
    }

    /// The frames' logits and labels as a softmax takes them: each sigmoid becomes a problem of two classes.
    pub fn for_softmax(&self, logits: &[f32]) -> (Vec<f32>, Vec<u32>) {
        match &self.label_sets {
            Some(sets) => {
                as_two_classes(logits, self.labels.iter().flat_map(|&label| sets[label as usize].clone()))
            }
            None => (logits.to_vec(), self.labels.clone()),
        }
    }

    pub fn among(frames: Vec<Frame>, classes: Vec<String>, multi_label: bool) -> Self {
        if multi_label {
            let distinct =
                frames.iter().map(|frame| &frame.labels).collect::<BTreeSet<_>>().into_iter().collect_vec();
            let labels = frames
                .iter()
                .map(|frame| distinct.partition_point(|set| **set < frame.labels) as u32)
                .collect();
            let has_each = |set: &&Vec<String>| classes.iter().map(|class| is_among(class, set)).collect();
            return Self {
                labels,
                label_sets: Some(distinct.iter().map(has_each).collect()),
                classes,
                frames,
            };
        }
        let labelled = frames.into_iter().filter_map(|frame| {
            let label = only_label(&frame)?;
            let index = position(label, &classes)?;
            Some((frame, index as u32))
        });
        let (frames, labels) = labelled.unzip();
        Self { classes, frames, labels, label_sets: None }
    }
}

fn has_only_unknown_lesions(frame: &Frame, classes: &[String], roles: ClassRoles) -> bool {
    frame.labels.iter().all(|label| roles.is_lesion(label) && !is_among(label, classes))
}

fn only_label(frame: &Frame) -> Option<&String> {
    frame.labels.first().filter(|_| frame.labels.len() == 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn balancing_evens_out_the_classes_or_their_square_roots() {
        let examples = |labels: &[u32], label_sets| Examples {
            classes: vec![String::new(); 2],
            frames: Vec::new(),
            labels: labels.to_vec(),
            label_sets,
        };
        let hundredths = |weights: Option<Vec<f64>>| {
            weights.unwrap().iter().map(|weight| (weight * 100.0).round()).collect_vec()
        };
        let single = examples(&[0, 0, 0, 0, 1], None);
        assert_eq!(single.sample_weights(0.0), None);
        assert_eq!(single.sample_weights(1.0).unwrap(), [0.625, 0.625, 0.625, 0.625, 2.5]);
        assert_eq!(hundredths(single.sample_weights(0.5)), [83.0, 83.0, 83.0, 83.0, 167.0]);
        // The first class is in two frames, the second in one of them, and two frames have none.
        let sets = vec![vec![false, false], vec![true, false], vec![true, true]];
        assert_eq!(
            hundredths(examples(&[0, 0, 1, 2], Some(sets)).sample_weights(1.0)),
            [80.0, 80.0, 80.0, 160.0]
        );
    }
}
