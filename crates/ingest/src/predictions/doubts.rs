//! Where a file has a likelier second reading than the one that is taken.

use anyhow::{Result, ensure};
use endolake_frames::{ClassRoles, Scored, Truths};
use itertools::Itertools;

use super::{PredictionInput, ScoreKind};

/// What was seen of the files, and is not in their scored frames.
#[derive(Default)]
pub struct Clues {
    /// The one score's column, unless its name says that it is a lesion's.
    pub vague_score: Option<String>,
    /// A column beside it that may hold the class that the model chose.
    pub class_column: Option<String>,
}

pub fn warnings(
    scored: &Scored,
    clues: &Clues,
    input: &PredictionInput,
    roles: ClassRoles,
) -> Result<Vec<String>> {
    let (truths, mut warnings) = (Truths::of(scored, roles), Vec::new());
    let is_probability = input.scores.is_none() && scored.lesion_logit.is_none();
    if let Some((score, floor)) = clues
        .vague_score
        .as_ref()
        .filter(|_| is_probability)
        .and_then(|score| Some((score, floor(scored, roles)?)))
    {
        let doubt = format!(
            "`{score}` never falls below 1/{floor}, so it may be the confidence in the class that the model chose: give \
             --scores confidence, or --scores probability if it is a lesion's probability"
        );
        ensure!(
            clues.class_column.is_none(),
            "{doubt}. The class would be that in `{}`",
            clues.class_column.as_deref().unwrap_or_default()
        );
        warnings.push(doubt);
    }
    if let Some(doubt) = truths.reversal().filter(|_| input.scores != Some(ScoreKind::Probability)) {
        let advice = match (&scored.class_scores, input.scores) {
            (Some(_), _) => "if the classes are in another order, name them with --classes",
            (None, Some(ScoreKind::Normal | ScoreKind::NormalLogit)) => {
                "if the score is a lesion's, --scores must not say `normal`"
            }
            (None, _) if scored.lesion_logit.is_some() => {
                "if the score is the logit of being normal, give --scores normal-logit"
            }
            (None, _) => "if the score is the probability of being normal, give --scores normal",
        };
        warnings.push(format!("{doubt}; {advice}"));
    }
    let has_normal_frame =
        || scored.labels.values().iter().any(|set| !set.iter().any(|class| roles.is_lesion(class)));
    if scored.class_scores.is_some() && scored.labels.value_count() == 2 && !has_normal_frame() {
        warnings.push(
            "no frame is labelled normal; if the labels are 0 and 1 for no lesion and lesion, and no numbers of classes, \
             name their column `is_lesion`"
                .to_owned(),
        );
    }
    if let Some(shift) = input.label_offset.is_none().then(|| truths.shift()).flatten() {
        warnings.push(format!(
            "{shift}, as when one side counts from 1; give --label-offset {}, or --label-offset 0 if they are right",
            shift.0
        ));
    }
    Ok(warnings)
}

/// The count of classes, if no score is below one in so many, and most normal frames score above a half.
fn floor(scored: &Scored, roles: ClassRoles) -> Option<usize> {
    let sets = scored.labels.values();
    let classes = sets.iter().flatten().unique().count().max(2);
    let is_above = scored.p_lesion.iter().all(|score| score * classes as f64 >= 0.999);
    let is_normal = sets.iter().map(|set| !set.iter().any(|class| roles.is_lesion(class))).collect_vec();
    let of_normal_frames = || {
        let frames = scored.p_lesion.iter().zip(scored.labels.codes());
        frames.filter(|(_, code)| is_normal.get(**code as usize) != Some(&false)).map(|(score, _)| *score)
    };
    let is_mostly_high =
        || 2 * of_normal_frames().filter(|score| *score > 0.5).count() > of_normal_frames().count();
    (is_above && !scored.p_lesion.iter().all_equal() && is_mostly_high()).then_some(classes)
}
