//! The classes that are each judged as a binary problem of their own.

use anyhow::{Result, bail};
use endolake_frames::classes::{BINARY_LESION, identity, is_among, position};
use endolake_frames::{ClassRole, ClassRoles};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::parts::Overview;
use crate::settings::Settings;

/// What each class of the labels, and of the model, was taken for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClassesByRole {
    pub lesion: Vec<String>,
    pub normal: Vec<String>,
    pub context: Vec<String>,
}

impl ClassesByRole {
    pub fn new(overview: &Overview, roles: ClassRoles) -> Self {
        let mut classes = Self::default();
        for class in all_classes(overview, roles) {
            match roles.of(&class) {
                ClassRole::Lesion => classes.lesion.push(class),
                ClassRole::Normal => classes.normal.push(class),
                ClassRole::Context => classes.context.push(class),
            }
        }
        classes
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub class: String,
    /// It counts in `macro_` metrics and on the first screen. Context classes do only where no class is a lesion.
    pub is_headline: bool,
    /// The model's name for it. `None` when the model has no output for the class, and so never alerts for it.
    pub scored_as: Option<String>,
}

/// Empty unless the model scores classes of the kind that the labels name.
pub fn findings(overview: &Overview, settings: &Settings) -> Vec<Finding> {
    let scores = &overview.scores;
    if scores.classes.is_empty() {
        return Vec::new();
    }

    let (labelled, roles) = (labelled_classes(overview), settings.roles());
    let is_binary = |classes: &[String]| classes.iter().any(|class| class == BINARY_LESION);
    let shares_a_class =
        labelled.iter().any(|class| roles.of(class) != ClassRole::Normal && is_among(class, &scores.classes));
    let names_classes = scores.is_multi_label || scores.has_hard_labels;
    if !shares_a_class && (!names_classes || is_binary(&labelled) || is_binary(&scores.classes)) {
        return Vec::new();
    }
    let finding = |class: String| Finding {
        is_headline: roles.is_lesion(&class) || (!roles.has_lesions() && scores.is_multi_label),
        scored_as: position(&class, &scores.classes).map(|column| scores.classes[column].clone()),
        class,
    };
    all_classes(overview, roles)
        .into_iter()
        .filter(|class| roles.of(class) != ClassRole::Normal)
        .map(finding)
        .collect()
}

/// Refuses a threshold that would never be used.
pub fn check_thresholds(settings: &Settings, findings: &[Finding]) -> Result<()> {
    let classes: Vec<String> = findings.iter().map(|finding| finding.class.clone()).collect();
    match settings.thresholds.keys().find(|class| !is_among(class, &classes)) {
        Some(class) if classes.is_empty() => {
            bail!("`{class}` has a threshold, but the predictions have no scores for the labels' classes")
        }
        Some(class) => {
            bail!("`{class}` has a threshold, but is no finding. {}", text::suggest(class, classes))
        }
        None => Ok(()),
    }
}

/// Those of frames with no score too, sorted.
fn labelled_classes(overview: &Overview) -> Vec<String> {
    overview.label_sets.keys().flatten().chain(&overview.classes_of_runs).sorted().dedup().cloned().collect()
}

/// Those that are there, then the listed lesions that no frame has.
fn all_classes(overview: &Overview, roles: ClassRoles) -> Vec<String> {
    let present = present_classes(overview);
    let listed = roles.lesion.iter().filter(|class| roles.is_lesion(class) && !is_among(class, &present));
    let listed: Vec<String> = listed.unique_by(|class| identity(class)).cloned().collect();
    [present, listed].concat()
}

/// Those of the labels, then those that only the model has.
pub fn present_classes(overview: &Overview) -> Vec<String> {
    let mut classes = labelled_classes(overview);
    for class in &overview.scores.classes {
        if !is_among(class, &classes) {
            classes.push(class.clone());
        }
    }
    classes
}

/// The model's classes, then those that only the labels have. `None` without one probable class a frame, or when the
/// labels are of another kind, such as 0 and 1.
pub fn exclusive_classes(overview: &Overview) -> Option<Vec<String>> {
    let scores =
        Some(&overview.scores).filter(|scores| !scores.classes.is_empty() && !scores.is_multi_label)?;
    let (mut classes, mut shared) = (scores.classes.clone(), 0);
    for class in overview.sets_in_use().filter(|set| set.len() == 1).flatten() {
        shared += usize::from(is_among(class, &scores.classes));
        if !is_among(class, &classes) {
            classes.push(class.clone());
        }
    }
    // Hard labels have no column for a class that is never predicted.
    let names_classes = scores.has_hard_labels && classes.iter().all(|class| class != BINARY_LESION);
    let are_alike = shared >= 2 || (shared == 1 && (names_classes || classes.len() == scores.classes.len()));
    are_alike.then_some(classes)
}
