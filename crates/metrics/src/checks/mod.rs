//! The checks that follow from an evaluation's frames and settings, wherever the frames came from.

mod boxes;
mod coverage;
mod leakage;
mod roles;

use anyhow::{Result, anyhow, bail};
use endolake_frames::{Check, ClassRoles, Code};
use endolake_io::text;

pub use self::boxes::unboxed_lesions;
pub use self::coverage::LesionGaps;
pub use self::leakage::{shared_with_learning, training_rows};
use crate::parts::Overview;
use crate::study::{Study, present_classes};

/// Refuses classes whose roles are probably wrong, and listed classes that are not there.
pub fn check_classes(overview: &Overview, roles: ClassRoles) -> Result<()> {
    let labelled: Vec<&String> = overview.label_sets.keys().flatten().collect();
    if labelled.is_empty() {
        return Ok(());
    }
    let predicted = overview.scores.classes.iter().filter(|_| overview.scores.has_hard_labels);
    let is_number = |class: &String| class.parse::<i64>().is_ok();
    if let Some(index) = predicted
        .into_iter()
        .find(|class| is_number(class))
        .filter(|_| !labelled.iter().copied().any(is_number))
    {
        bail!(
            "the predicted class `{index}` is a number, and the labels are not; name them in order with --classes, or each as in --synonym {index}=CLASS"
        );
    }
    roles::checks(overview, roles).refuse()?;
    let mut classes = present_classes(overview);
    classes.extend(overview.unscored.classes.iter().cloned());
    classes.sort();
    classes.dedup();
    roles.check_against(&classes).map_err(|error| {
        let has_only_marks = roles.lesion.is_empty()
            && classes.iter().all(|class| roles.is_lesion(class))
            && overview.labelled_frames() < overview.frames;
        let advice = "if only the lesions were marked, give --unlabelled normal";
        if has_only_marks {
            anyhow!("no frame is labelled normal; {advice}. Otherwise, {error}")
        } else {
            error
        }
    })
}

/// For frames that have labels: the checks that are listed before [`LesionGaps::check`], and those after it.
pub fn raised_by(overview: &Overview, study: &Study) -> [Vec<Check>; 2] {
    let roles = study.settings().roles();
    let (mut before, mut after) = (roles::checks(overview, roles).to_vec(), Vec::new());
    if roles.has_lesions() {
        before.extend(coverage::unknown_coverage(overview));
        after.extend(overview.coverage.check(overview.sets_in_use().any(|set| !roles.has_lesion(set))));
    }
    after.extend(coverage::unlabelled(overview));
    after.extend(classes_without_scores(study));
    after.extend(boxes::no_shared_class(study));
    [before, after]
}

fn classes_without_scores(study: &Study) -> Option<Check> {
    let classes = study.exclusive_classes.as_ref().filter(|_| study.any_lesion.why_unranked().is_none())?;
    let unscored = &classes[study.model_classes.len()..];
    (!unscored.is_empty()).then(|| {
        let seen = format!(
            "the model has no probability for {}: each has a recall of 0 in multiclass_balanced_accuracy, \
             and is left out of multiclass_auroc",
            text::list(unscored)
        );
        Check::note(Code::Model, seen)
    })
}
