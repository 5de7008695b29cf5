//! The classes that are each judged as a binary problem of their own.

use anyhow::{Result, bail};
use endolake_frames::classes::{BINARY_LESION, identity, is_among, position};
use endolake_frames::{ClassRole, ClassRoles, Scored};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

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
    pub fn new(scored: &Scored, roles: ClassRoles) -> Self {
        let mut classes = Self::default();
        for class in all_classes(scored, roles) {
            match roles.of(&class) {
                ClassRole::Lesion => classes.lesion.push(class),
                ClassRole::Normal => classes.normal.push(class),
                ClassRole::Context => classes.context.push(class),
            }
        }
        classes
    }
}

#[derive(Clone)]
pub struct Finding<'a> {
    pub class: String,
    /// It counts in `macro_` metrics and on the first screen. Context classes do only where no class is a lesion.
    pub is_headline: bool,
    /// `None` when the model has no output for the class, and so never alerts for it.
    pub scores: Option<&'a [f64]>,
}

/// Empty unless the model scores classes of the kind that the labels name.
pub fn findings<'a>(scored: &'a Scored, settings: &Settings) -> Vec<Finding<'a>> {
    let Some(scores) = &scored.class_scores else { return Vec::new() };
    let (labelled, roles) = (labelled_classes(scored), settings.roles());
    let is_binary = |classes: &[String]| classes.iter().any(|class| class == BINARY_LESION);
    let shares_a_class =
        labelled.iter().any(|class| roles.of(class) != ClassRole::Normal && is_among(class, &scores.classes));
    let names_classes = scores.is_multi_label || scored.has_hard_labels;
    if !shares_a_class && (!names_classes || is_binary(&labelled) || is_binary(&scores.classes)) {
        return Vec::new();
    }
    let finding = |class: String| Finding {
        is_headline: roles.is_lesion(&class) || (!roles.has_lesions() && scores.is_multi_label),
        scores: position(&class, &scores.classes).map(|column| &scores.columns[column][..]),
        class,
    };
    all_classes(scored, roles)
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
fn labelled_classes(scored: &Scored) -> Vec<String> {
    let mut classes: Vec<String> = scored.labels.values().into_iter().flatten().collect();
    classes.extend(scored.unscored.label_runs.iter().map(|run| &run.labels).unique().flatten().cloned());
    classes.sort();
    classes.dedup();
    classes
}

/// Those that are there, then the listed lesions that no frame has.
fn all_classes(scored: &Scored, roles: ClassRoles) -> Vec<String> {
    let present = present_classes(scored);
    let listed = roles.lesion.iter().filter(|class| roles.is_lesion(class) && !is_among(class, &present));
    let listed: Vec<String> = listed.unique_by(|class| identity(class)).cloned().collect();
    [present, listed].concat()
}

/// Those of the labels, then those that only the model has.
pub fn present_classes(scored: &Scored) -> Vec<String> {
    let mut classes = labelled_classes(scored);
    for class in scored.class_scores.iter().flat_map(|scores| &scores.classes) {
        if !is_among(class, &classes) {
            classes.push(class.clone());
        }
    }
    classes
}
