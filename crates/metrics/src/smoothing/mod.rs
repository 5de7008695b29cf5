//! Smooths a model's scores over time, with hidden Markov chains that are fitted on labelled videos.

mod chain;
mod states;

use std::fmt;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::{is_among, position};
use endolake_frames::{ABSENT, Check, ClassScores, Code, Scored};
use endolake_io::text;
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::chain::{Chain, Scores};
use self::states::{States, Videos, complements};
use crate::checks::check_classes;
use crate::judged::{Timeline, check_probabilities};
use crate::parts::{Overview, Parts};
use crate::settings::{MaxGap, Settings};

/// It is stored with a fit, as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Smoother {
    states: States,
    takes_hard_labels: bool,
    max_gap: MaxGap,
    /// The usual step between the frames that it was fitted on.
    step: i64,
}

impl Smoother {
    pub fn fit(parts: &Parts, settings: &Settings) -> Result<Self> {
        check_classes(&parts.overview, settings.roles())?;
        let have_neighbours = parts.visit(|scored| {
            check_probabilities(scored)?;
            let has_label = |row: usize| scored.labels.codes()[row] != ABSENT;
            let stretches = Timeline::new(scored, settings.max_gap).stretches;
            Ok(stretches.into_iter().any(|rows| rows.skip(1).any(|row| has_label(row - 1) && has_label(row))))
        })?;
        ensure!(
            have_neighbours.contains(&true),
            "`smooth` learns from labelled neighbours in a video, and there are none; `max_gap` says which frames are neighbours"
        );
        let (videos, scores) =
            (Videos { parts, max_gap: settings.max_gap, roles: settings.roles() }, &parts.overview.scores);
        let states = match &scores.classes[..] {
            [] => videos.of_lesion()?,
            classes if scores.is_multi_label => videos.of_labels(classes)?,
            classes => {
                videos.of_classes(classes)?.map_or_else(|| videos.of_lesion(), |states| Ok(Some(states)))?
            }
        };
        let Some(states) = states else {
            bail!(
                "`smooth` needs videos with frames of two or more of the model's classes, or with and without a lesion"
            );
        };
        Ok(Self {
            states,
            takes_hard_labels: scores.has_hard_labels,
            max_gap: settings.max_gap,
            step: usual_step(&parts.overview),
        })
    }

    /// Says so if the frames to be smoothed lie further apart, or closer, than those that it was fitted on.
    pub fn note_on_step(&self, overview: &Overview) -> Option<Check> {
        let step = usual_step(overview);
        let is_smoothed = overview.videos.iter().any(|video| {
            video.frames > 1 && !matches!(self.max_gap, MaxGap::Frames(gap) if gap < video.step)
        });
        let seen = format!("smoothing was fitted on frames {} apart, and these are {step} apart", self.step);
        (step != self.step && is_smoothed)
            .then(|| Check::note(Code::Model, seen).with_advice("fit it on videos that are scored alike"))
    }

    /// Puts the posterior in place of the scores of video frames, and keeps those in `raw`. It reads no label.
    pub fn apply(&self, scored: &mut Scored, settings: &Settings) -> Result<()> {
        ensure!(
            self.takes_hard_labels == scored.has_hard_labels,
            "hard labels and scores are not smoothed alike"
        );
        let stretches = Timeline::new(scored, self.max_gap).stretches;
        let columns = self.columns(scored)?;
        scored.raw = Some(scored.score_set());
        (scored.has_hard_labels, scored.lesion_logit) = (false, None);

        let rows = 0..scored.video_frames();
        let Scored { p_lesion, class_scores, checks, .. } = scored;
        let is_lesion = |class: &String| settings.roles().is_lesion(class);
        match (&self.states, &mut *class_scores) {
            (States::Lesion(chain), scores) => {
                smooth_one(chain, p_lesion, &stretches);
                if let Some(scores) = scores {
                    let (lesions, others): (Vec<_>, Vec<_>) =
                        (0..scores.classes.len()).partition(|&at| is_lesion(&scores.classes[at]));
                    for row in rows {
                        share_out(scores, &lesions, row, p_lesion[row]);
                        share_out(scores, &others, row, 1.0 - p_lesion[row]);
                    }
                }
                return Ok(());
            }
            (States::Classes(_, chain), Some(scores)) => smooth_classes(chain, scores, &columns, &stretches),
            (States::Labels(chains), Some(scores)) => {
                for ((_, chain), &column) in chains.iter().zip(&columns) {
                    smooth_one(chain, &mut scores.columns[column], &stretches);
                }
            }
            (_, None) => {
                bail!("the fit smooths a score for each class, and these predictions have one score")
            }
        }
        let Some(scores) = class_scores else { return Ok(()) };
        let lesions = scores.classes.iter().zip(&scores.columns).filter(|(class, _)| is_lesion(class));
        let combine = if scores.is_multi_label { f64::max } else { |sum: f64, p: f64| (sum + p).min(1.0) };
        p_lesion[rows.clone()].fill(0.0);
        for (_, column) in lesions {
            p_lesion[rows.clone()].iter_mut().zip(column).for_each(|(any, own)| *any = combine(*any, *own));
        }
        let unlearnt = scores.classes.iter().enumerate().filter(|(column, _)| !columns.contains(column));
        if let classes @ [_, ..] = &unlearnt.map(|(_, class)| class).collect_vec()[..] {
            let seen = format!(
                "the scores of {} are not smoothed, since the fit's videos had nothing to learn from",
                text::list(classes)
            );
            checks.push(Check::note(Code::Model, seen));
        }
        Ok(())
    }

    /// Where each class of the fit stands among the scores. Hard labels get a column for one that they never name.
    fn columns(&self, scored: &mut Scored) -> Result<Vec<usize>> {
        let (rows, classes) = (scored.len(), self.classes());
        let Some(scores) = &mut scored.class_scores else { return Ok(Vec::new()) };
        ensure!(
            scores.is_multi_label == matches!(self.states, States::Labels(_)),
            "the fit and these predictions differ in whether a frame may have several classes; fit again with --multi-label"
        );
        let may_lack = self.takes_hard_labels
            && (scores.is_multi_label || classes.iter().any(|class| is_among(class, &scores.classes)));
        let mut column_of = |class: &String| match position(class, &scores.classes) {
            Some(column) => Ok(column),
            None if may_lack => {
                scores.classes.push(class.clone());
                scores.columns.push(vec![0.0; rows]);
                Ok(scores.columns.len() - 1)
            }
            None => bail!(
                "the fit smooths the class `{class}`, and these predictions have {}",
                text::list(&scores.classes)
            ),
        };
        classes.into_iter().map(&mut column_of).collect()
    }

    fn classes(&self) -> Vec<&String> {
        match &self.states {
            States::Lesion(_) => Vec::new(),
            States::Classes(classes, _) => classes.iter().collect(),
            States::Labels(chains) => chains.iter().map(|(class, _)| class).collect(),
        }
    }
}

impl fmt::Display for Smoother {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (states, powers) = match &self.states {
            States::Lesion(chain) => ("normal and lesion".to_owned(), vec![chain.power]),
            States::Classes(classes, chain) => (text::count(classes.len(), "class"), vec![chain.power]),
            States::Labels(chains) => {
                (text::count(chains.len(), "label"), chains.iter().map(|(_, chain)| chain.power).collect())
            }
        };
        let ends = [f64::min, f64::max].map(|pick| powers.iter().copied().fold(powers[0], pick));
        write!(out, "{states}, evidence to the power {}", ends.iter().dedup().join(" to "))
    }
}

fn usual_step(overview: &Overview) -> i64 {
    let steps = overview.videos.iter().map(|video| video.step).sorted().dedup_with_count();
    steps.max().map_or(1, |(_, step)| step)
}

/// Row-major, for the rows of videos.
fn posterior(chain: &Chain, scores: &Scores, stretches: &[Range<usize>]) -> Vec<f64> {
    stretches.par_iter().flat_map_iter(|stretch| chain.posterior(scores, stretch.clone())).collect()
}

fn smooth_one(chain: &Chain, scores: &mut [f64], stretches: &[Range<usize>]) {
    let off_and_on = posterior(chain, &[&complements(scores), scores], stretches);
    scores.iter_mut().zip(off_and_on.chunks(2)).for_each(|(score, states)| *score = states[1]);
}

/// A class that is no state keeps its probability, and the states share the rest.
fn smooth_classes(chain: &Chain, scores: &mut ClassScores, columns: &[usize], stretches: &[Range<usize>]) {
    let of_states = columns.iter().map(|&column| &scores.columns[column][..]).collect_vec();
    let others = (0..scores.classes.len()).filter(|column| !columns.contains(column)).collect_vec();
    for (row, states) in posterior(chain, &of_states, stretches).chunks(columns.len()).enumerate() {
        let rest = (1.0 - others.iter().map(|&column| scores.columns[column][row]).sum::<f64>()).max(0.0);
        columns.iter().zip(states).for_each(|(&column, share)| scores.columns[column][row] = rest * share);
    }
}

/// Makes some classes add up to `total` in a row, in the proportions that they have, or else evenly.
fn share_out(scores: &mut ClassScores, columns: &[usize], row: usize, total: f64) {
    let before: f64 = columns.iter().map(|&column| scores.columns[column][row]).sum();
    for &column in columns {
        let score = &mut scores.columns[column][row];
        *score = total * if before > 0.0 { *score / before } else { 1.0 / columns.len() as f64 };
    }
}
