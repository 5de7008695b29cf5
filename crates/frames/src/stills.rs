//! Joins the stills of several sets of scored frames, since an evaluation keeps all its stills together.

use itertools::Itertools;

use crate::{Boxes, BoxesBuilder, ClassScores, Descriptor, Dictionary, Scored};

impl Scored {
    /// Each has only stills, and scores of the same kind. No still is in two.
    pub fn of_stills(sets: Vec<Self>) -> Self {
        let names = |of: &dyn Fn(&Self) -> Option<&Dictionary<String>>| {
            let own = |set: &Self| {
                of(set)
                    .filter(|column| column.has_values())
                    .cloned()
                    .unwrap_or_else(|| Dictionary::absent(set.len()))
            };
            Dictionary::concat(sets.iter().map(own).collect())
        };
        let attributes = sets.iter().flat_map(|set| &set.attributes).map(|(name, _)| name).unique();
        let class_scores = sets[0].class_scores.as_ref().and_then(|first| {
            let column = |class: usize| joined(&sets, |set| set.class_scores.as_ref()?.columns.get(class));
            Some(ClassScores {
                columns: (0..first.classes.len()).map(column).collect::<Option<_>>()?,
                ..first.clone()
            })
        });
        let described = |descriptor: Descriptor| {
            let own = |set: &Self| {
                set.descriptors.get(&descriptor).cloned().unwrap_or_else(|| vec![f32::NAN; set.len()])
            };
            (descriptor, sets.iter().flat_map(own).collect())
        };
        Self {
            video: names(&|_| None),
            frame_number: sets.iter().flat_map(|set| set.frame_number.clone()).collect(),
            still_keys: sets.iter().flat_map(|set| set.still_keys.clone()).collect(),
            patient: names(&|set| Some(&set.patient)),
            labels: Dictionary::concat(sets.iter().map(|set| set.labels.clone()).collect()),
            p_lesion: sets.iter().flat_map(|set| set.p_lesion.clone()).collect(),
            lesion_logit: joined(&sets, |set| set.lesion_logit.as_ref()),
            class_scores,
            // Smoothing leaves stills as they are.
            raw: None,
            // The folds' models are classifiers.
            shown: None,
            boxes: sets.iter().any(|set| set.boxes.is_some()).then(|| joined_boxes(&sets)),
            has_hard_labels: sets[0].has_hard_labels,
            were_float32: sets[0].were_float32,
            ood_score: joined(&sets, |set| set.ood_score.as_ref()),
            is_ood: joined(&sets, |set| set.is_ood.as_ref()),
            descriptors: sets
                .iter()
                .flat_map(|set| set.descriptors.keys().copied())
                .sorted()
                .dedup()
                .map(described)
                .collect(),
            attributes: attributes.map(|name| (name.clone(), names(&|set| set.attribute(name)))).collect(),
            unscored: Default::default(),
            checks: Default::default(),
        }
    }
}

/// `None` unless every set has the column.
fn joined<T: Clone>(sets: &[Scored], column: impl Fn(&Scored) -> Option<&Vec<T>>) -> Option<Vec<T>> {
    Some(sets.iter().map(|set| column(set).cloned()).collect::<Option<Vec<_>>>()?.concat())
}

fn joined_boxes(sets: &[Scored]) -> Boxes {
    let mut all = BoxesBuilder::with_capacity(0);
    for (boxes, row) in sets.iter().flat_map(|set| (0..set.len()).map(|row| (&set.boxes, row))) {
        boxes.iter().for_each(|boxes| boxes.of(row).for_each(|own| all.push_from(boxes, own)));
        all.end_frame();
    }
    all.finish()
}
