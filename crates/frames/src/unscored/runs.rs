//! A video's labels as they were given, in runs, for when its scored frames alone would give other lesions.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;

use super::LabelRun;
use crate::{ABSENT, ClassRoles, LESION_ID, MissingLabel, Scored, most_common_step};

/// One video's scored rows, and its labels that have no score.
pub struct VideoLabels<'a> {
    pub scored: &'a Scored,
    pub video_id: &'a str,
    pub rows: Range<usize>,
    pub missing: &'a [&'a MissingLabel],
    pub roles: ClassRoles<'a>,
}

/// Frames with one set of labels and one lesion id.
struct Piece<'a> {
    first_frame: i64,
    last_frame: i64,
    labels: Vec<&'a str>,
    lesion_id: Option<&'a str>,
    has_score: bool,
}

impl VideoLabels<'_> {
    /// By first frame. Empty if every label has a score and the labels have the step of the scores.
    pub fn runs(&self) -> Vec<LabelRun> {
        if self.missing.is_empty() && !self.scored.labels.codes()[self.rows.clone()].contains(&ABSENT) {
            return Vec::new();
        }
        let scored_step = most_common_step(&self.scored.frame_number[self.rows.clone()]);
        let label_step = self.label_step(scored_step);
        if self.missing.is_empty() && label_step <= scored_step {
            return Vec::new();
        }
        let (mut runs, mut latest) = (Vec::<LabelRun>::new(), HashMap::new());
        for Piece { first_frame, last_frame, labels, lesion_id, has_score } in self.pieces() {
            let index = latest.entry((labels.clone(), lesion_id)).or_insert(usize::MAX);
            match runs.get_mut(*index) {
                Some(run) if first_frame.saturating_sub(run.last_frame) <= run.step => {
                    run.last_frame = run.last_frame.max(last_frame);
                    run.has_score |= has_score;
                }
                _ => {
                    let labels = labels.into_iter().map(str::to_owned).collect_vec();
                    // Sampled normal frames would each be a run, and no lesion depends on where theirs end.
                    let step =
                        if self.roles.has_lesion(&labels) { label_step } else { label_step.max(scored_step) };
                    let (video_id, lesion_id) = (self.video_id.to_owned(), lesion_id.map(str::to_owned));
                    *index = runs.len();
                    runs.push(LabelRun {
                        video_id,
                        first_frame,
                        last_frame,
                        step,
                        labels,
                        lesion_id,
                        has_score,
                    });
                }
            }
        }
        runs
    }

    fn labelled_rows(&self) -> impl Iterator<Item = usize> {
        self.rows.clone().filter(|&row| self.scored.labels.codes()[row] != ABSENT)
    }

    fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let (scored, ids) = (self.scored, self.scored.attribute(LESION_ID));
        let with_score = self.labelled_rows().map(move |row| Piece {
            first_frame: scored.frame_number[row],
            last_frame: scored.frame_number[row],
            labels: scored.labels.get(row).unwrap_or_default(),
            lesion_id: ids.and_then(|ids| ids.get(row)),
            has_score: true,
        });
        let without = self.missing.iter().map(|label| Piece {
            first_frame: *label.frames.start(),
            last_frame: *label.frames.end(),
            labels: label.about.labels.iter().map(String::as_str).collect(),
            lesion_id: label.attribute(LESION_ID),
            has_score: false,
        });
        with_score.merge_by(without, |a, b| a.first_frame <= b.first_frame)
    }

    /// The step at which the video was labelled.
    fn label_step(&self, scored_step: i64) -> i64 {
        if self.missing.iter().any(|label| label.frames.start() < label.frames.end()) {
            return 1;
        }
        let with_score = self.labelled_rows().map(|row| self.scored.frame_number[row]);
        let numbers =
            with_score.merge(self.missing.iter().map(|label| *label.frames.start())).dedup().collect_vec();
        let step = most_common_step(&numbers);
        // Lone lesion frames that lie far apart have a step too, which does not make them one lesion.
        let is_regular =
            2 * numbers.windows(2).filter(|pair| pair[1].saturating_sub(pair[0]) == step).count()
                > numbers.len();
        let is_normal = |piece: Piece| !piece.labels.iter().any(|class| self.roles.is_lesion(class));
        if is_regular && self.pieces().any(is_normal) { step } else { step.min(scored_step) }
    }
}
