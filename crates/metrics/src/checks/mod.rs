//! The checks that follow from an evaluation's frames and settings, wherever the frames came from.

mod coverage;
mod leakage;
mod roles;

use anyhow::{Result, anyhow, bail};
use endolake_frames::{ABSENT, Check, Checks, ClassRoles, Code, Scored};
use endolake_io::text;

pub use self::leakage::{shared_with_learning, training_rows};
use crate::judged::{JudgedFrames, present_classes};
use crate::measure::Measurements;

/// Refuses classes whose roles are probably wrong, and listed classes that are not there.
pub fn check_classes(scored: &Scored, roles: ClassRoles) -> Result<()> {
    let labelled: Vec<String> = scored.labels.values().concat();
    if labelled.is_empty() {
        return Ok(());
    }
    let predicted =
        scored.class_scores.iter().filter(|_| scored.has_hard_labels).flat_map(|scores| &scores.classes);
    let is_number = |class: &String| class.parse::<i64>().is_ok();
    if let Some(index) =
        predicted.into_iter().find(|class| is_number(class)).filter(|_| !labelled.iter().any(is_number))
    {
        bail!(
            "the predicted class `{index}` is a number, and the labels are not; name them in order with --classes, or each as in --synonym {index}=CLASS"
        );
    }
    roles::checks(scored, roles).refuse()?;
    let mut classes = present_classes(scored);
    classes.extend(scored.unscored.classes.iter().cloned());
    roles.check_against(&classes).map_err(|error| {
        let has_only_marks = roles.lesion.is_empty()
            && classes.iter().all(|class| roles.is_lesion(class))
            && scored.labels.codes().contains(&ABSENT);
        let advice = "if only the lesions were marked, give --unlabelled normal";
        if has_only_marks {
            anyhow!("no frame is labelled normal; {advice}. Otherwise, {error}")
        } else {
            error
        }
    })
}

/// For frames that have labels.
pub fn raised_by(frames: &JudgedFrames, measurements: &Measurements) -> Checks {
    let mut checks = roles::checks(frames.scored, frames.settings.roles());

    if frames.judges_lesions() {
        checks.extend(coverage::unknown_coverage(frames));
        checks.extend(coverage::split_lesions(frames, &measurements.lesions));
        checks.extend(frames.coverage.check(frames.cells.truths.contains(&Some(false))));
    }
    checks.extend(coverage::unlabelled(frames));
    checks.extend(classes_without_scores(frames));
    checks
}

fn classes_without_scores(frames: &JudgedFrames) -> Option<Check> {
    let multiclass = frames.multiclass.as_ref().filter(|_| frames.why_unranked.is_none())?;
    let unscored = &multiclass.classes[multiclass.scored_classes()..];
    (!unscored.is_empty()).then(|| {
        let seen = format!(
            "the model has no probability for {}: each has a recall of 0 in multiclass_balanced_accuracy, \
             and is left out of multiclass_auroc",
            text::list(unscored)
        );
        Check::note(Code::Model, seen)
    })
}
