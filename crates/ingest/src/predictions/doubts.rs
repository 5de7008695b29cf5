//! Where a file has a likelier second reading than the one that is taken.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use endolake_frames::{Check, Checks, ClassRoles, Code, Scored, Signs, Truths};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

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

/// All that the doubts need to know of the scored frames. Those of shards merge, since each doubt is about the whole input.
#[derive(Serialize, Deserialize)]
pub struct Evidence {
    vague_score: Option<String>,
    class_column: Option<String>,
    signs: Signs,
    frames: usize,
    label_sets: BTreeSet<Vec<String>>,
    /// Whether some frame is labelled normal, and whether some is a lesion.
    truths: [bool; 2],
    has_classes: bool,
    is_of_detector: bool,
    /// The lowest and the highest. The probabilities are looked at only for a vague score.
    logits: Option<[f64; 2]>,
    probabilities: [f64; 2],
    /// The frames that are no lesions: those that score at most a half, and those above.
    harmless: [usize; 2],
}

impl Evidence {
    pub fn of(scored: &Scored, clues: &Clues, roles: ClassRoles) -> Self {
        let (sets, mut truths, mut harmless) = (scored.labels.values(), [false; 2], [0; 2]);
        let is_lesion = sets.iter().map(|set| roles.has_lesion(set)).collect_vec();
        for (is_lesion, frames) in is_lesion.iter().zip(scored.labels.counts()) {
            truths[usize::from(*is_lesion)] |= frames > 0;
        }
        let probabilities = if clues.vague_score.is_some() { &scored.p_lesion[..] } else { &[] };
        for (score, code) in probabilities.iter().zip(scored.labels.codes()) {
            harmless[usize::from(*score > 0.5)] += usize::from(is_lesion.get(*code as usize) != Some(&true));
        }
        Self {
            vague_score: clues.vague_score.clone(),
            class_column: clues.class_column.clone(),
            signs: Truths::of(scored, roles).signs(),
            frames: scored.len(),
            label_sets: sets.into_iter().collect(),
            truths,
            has_classes: scored.class_scores.is_some(),
            is_of_detector: scored.is_of_detector(),
            logits: scored.lesion_logit.as_deref().map(extremes),
            probabilities: extremes(probabilities),
            harmless,
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.label_sets.extend(other.label_sets);
        Self {
            signs: self.signs.merge(other.signs),
            frames: self.frames + other.frames,
            truths: [0, 1].map(|side| self.truths[side] || other.truths[side]),
            logits: self.logits.zip(other.logits).map(|(own, theirs)| widest(own, theirs)),
            probabilities: widest(self.probabilities, other.probabilities),
            harmless: [0, 1].map(|side| self.harmless[side] + other.harmless[side]),
            ..self
        }
    }

    /// `raised` are the checks so far.
    pub fn checks(&self, input: &PredictionInput, roles: ClassRoles, raised: &Checks) -> Result<Checks> {
        let mut checks = Checks::default();
        let vague_score =
            self.vague_score.as_ref().filter(|_| input.scores.is_none() && self.logits.is_none());
        if let Some((score, floor)) = vague_score.zip(self.looks_like_top_class_confidence()) {
            let seen = format!(
                "`{score}` never falls below 1/{floor}, so it may be the confidence in the class that the model chose"
            );
            let advice = "give --scores confidence, or --scores probability if it is a lesion's probability";
            let check = Check::block(Code::Scores, seen, advice);
            if let Some(column) = &self.class_column {
                bail!("{}. The class would be that in `{column}`", check.text());
            }
            checks.push(check);
        }
        checks.extend(reversed(&self.signs, input, self.has_classes, self.logits.is_some()));
        let logits = self.logits.filter(|_| !self.has_classes && self.frames >= 10);
        if let Some(other) = logits.and_then(|logits| of_one_sign(&logits))
            && self.truths == [true; 2]
            && !raised.iter().any(|check| check.code == Code::Scores)
        {
            let advice =
                format!("if they are {other}, and give them as probabilities; or else give --accept scores");
            checks.push(Check::block(
                Code::Scores,
                "the logits of lesions and of normal frames all have one sign",
                advice,
            ));
        }
        let are_two_lesions =
            self.label_sets.len() == 2 && self.label_sets.iter().all(|set| roles.has_lesion(set));
        if self.has_classes && !self.is_of_detector && are_two_lesions && roles.lesion.is_empty() {
            let advice = "if the labels are 0 and 1 for no lesion and lesion, and no numbers of classes, name their \
                column `is_lesion`; if both classes are lesions, name them with --lesion";
            checks.push(Check::block(Code::Roles, "no frame is labelled normal", advice));
        }
        checks.extend(shifted(&self.signs, input));
        Ok(checks)
    }

    /// `Some(k)` if there are k classes, every score is at least 1/k, and most normal frames score above a half.
    fn looks_like_top_class_confidence(&self) -> Option<usize> {
        let classes = self.label_sets.iter().flatten().unique().count().max(2);
        let ([lowest, highest], [low, high]) = (self.probabilities, self.harmless);
        (lowest * classes as f64 >= 0.999 && lowest < highest && high > low).then_some(classes)
    }
}

fn extremes(scores: &[f64]) -> [f64; 2] {
    scores.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |so_far, &score| widest(so_far, [score; 2]))
}

fn widest(a: [f64; 2], b: [f64; 2]) -> [f64; 2] {
    [a[0].min(b[0]), a[1].max(b[1])]
}

fn reversed(signs: &Signs, input: &PredictionInput, has_classes: bool, has_logits: bool) -> Option<Check> {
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

fn shifted(signs: &Signs, input: &PredictionInput) -> Option<Check> {
    let shift = signs.shift().filter(|_| input.label_offset.is_none())?;
    let advice = format!("give --label-offset {}, or --label-offset 0 if they are right", shift.0);
    Some(Check::block(Code::Clock, format!("{shift}, as when one side counts from 1"), advice))
}
