//! Where a file has a likelier second reading than the one that is taken.

use anyhow::{Result, bail};
use endolake_frames::{Check, Checks, ClassRoles, Code, Scored, Signs, Truths};
use itertools::Itertools;

use super::input::PredictionInput;
use crate::meaning::scores::{ScoreKind, of_one_sign};

/// What was seen of the files, and is not in their scored frames.
#[derive(Default)]
pub struct Clues {
    /// The one score's column, unless its name says that it is a lesion's.
    pub vague_score: Option<String>,
    /// A column beside it that may hold the class that the model chose.
    pub class_column: Option<String>,
    /// The left-over attributes that may be the truth, each with whether only the files of labels have it.
    pub leftovers: Vec<(String, bool)>,
}

/// A shard gives no `signs`, since those of all the shards are judged together.
pub fn checks(
    scored: &Scored,
    clues: &Clues,
    input: &PredictionInput,
    roles: ClassRoles,
    signs: Option<&Signs>,
) -> Result<Checks> {
    let (truths, mut checks) = (Truths::of(scored, roles), Checks::default());
    let is_probability = input.scores.is_none() && scored.lesion_logit.is_none();
    if let Some((score, floor)) = clues
        .vague_score
        .as_ref()
        .filter(|_| is_probability)
        .and_then(|score| Some((score, looks_like_top_class_confidence(scored, roles)?)))
    {
        let check = Check::block(
            Code::Scores,
            format!(
                "`{score}` never falls below 1/{floor}, so it may be the confidence in the class that the model chose"
            ),
            "give --scores confidence, or --scores probability if it is a lesion's probability",
        );
        if let Some(column) = &clues.class_column {
            bail!("{}. The class would be that in `{column}`", check.text());
        }
        checks.push(check);
    }
    checks.extend(signs.and_then(|signs| {
        reversed(signs, input, scored.class_scores.is_some(), scored.lesion_logit.is_some())
    }));
    let logits = scored.lesion_logit.as_ref().filter(|_| scored.class_scores.is_none() && scored.len() >= 10);
    if let Some(other) = logits.and_then(|logits| of_one_sign(logits))
        && !truths.rows().map(|(_, is_lesion)| is_lesion).all_equal()
        && !scored.checks.iter().any(|check| check.code == Code::Scores)
    {
        let advice =
            format!("if they are {other}, and give them as probabilities; or else give --accept scores");
        checks.push(Check::block(
            Code::Scores,
            "the logits of lesions and of normal frames all have one sign",
            advice,
        ));
    }
    let has_normal_frame = || scored.labels.values().iter().any(|set| !roles.has_lesion(set));
    if scored.class_scores.is_some()
        && scored.labels.value_count() == 2
        && !has_normal_frame()
        && roles.lesion.is_empty()
    {
        let advice = "if the labels are 0 and 1 for no lesion and lesion, and no numbers of classes, name their \
                      column `is_lesion`; if both classes are lesions, name them with --lesion";
        checks.push(Check::block(Code::Roles, "no frame is labelled normal", advice));
    }
    checks.extend(signs.and_then(|signs| shifted(signs, input)));
    Ok(checks)
}

pub fn reversed(
    signs: &Signs,
    input: &PredictionInput,
    has_classes: bool,
    has_logits: bool,
) -> Option<Check> {
    let seen = signs.reversal().filter(|_| input.scores != Some(ScoreKind::Probability))?;
    let advice = match input.scores {
        _ if has_classes => "if the classes are in another order, name them with --classes",
        Some(ScoreKind::Normal | ScoreKind::NormalLogit) => {
            "if the score is a lesion's, --scores must not say `normal`"
        }
        _ if has_logits => "if the score is the logit of being normal, give --scores normal-logit",
        _ => "if the score is the probability of being normal, give --scores normal",
    };
    Some(Check::block(Code::Scores, seen, advice))
}

pub fn shifted(signs: &Signs, input: &PredictionInput) -> Option<Check> {
    let shift = signs.shift().filter(|_| input.label_offset.is_none())?;
    let advice = format!("give --label-offset {}, or --label-offset 0 if they are right", shift.0);
    Some(Check::block(Code::Clock, format!("{shift}, as when one side counts from 1"), advice))
}

/// `Some(k)` if there are k classes, every score is at least 1/k, and most normal frames score above a half.
fn looks_like_top_class_confidence(scored: &Scored, roles: ClassRoles) -> Option<usize> {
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
