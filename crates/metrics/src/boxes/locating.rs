//! Gives a detector's frames their judged scores. On a frame with true boxes, only a box in the right place counts.

use anyhow::{Result, bail};
use endolake_frames::classes::position;
use endolake_frames::{BoxKind, Boxes, ClassRoles, ClassScores, FrameBox, ScoreSet, Scored};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::parts::{Change, Contents, Edits, Parts};
use crate::settings::Settings;

#[derive(Clone, Serialize, Deserialize)]
pub struct Locate {
    min_iou: f64,
    normal: Vec<String>,
    lesion: Vec<String>,
}

impl Parts {
    /// A classifier's frames stay as they are, and so do a detector's that are judged at this `min_iou` already.
    pub fn locate(self, settings: &Settings) -> Result<Self> {
        let (boxes, min_iou) = (&self.overview.boxes, settings.min_iou());
        if !boxes.are_of_detector || boxes.min_iou == Some(min_iou) {
            return Ok(self);
        }
        if let Some(frame) = &boxes.first_without_size {
            bail!(
                "`{frame}` has boxes in pixels and boxes in shares of the picture, and nothing gives the picture's size; \
                 give --frame-size WIDTHxHEIGHT"
            );
        }

        Ok(self
            .change(Locate { min_iou, normal: settings.normal.clone(), lesion: settings.lesion.clone() })?
            .0)
    }
}

impl Change for Locate {
    const NAME: &str = "Setting the boxes beside the true ones";
    type Output = ();

    fn apply(&self, (mut scored, missing): Contents) -> Result<(Contents, ())> {
        if let Some((boxes, shown)) = scored.boxes.as_mut().zip(scored.shown.clone()) {
            let judged = self.judge(boxes, shown);
            boxes.facts.min_iou = Some(self.min_iou);
            scored.replace_scores(judged);
        }
        Ok(((scored, missing), ()))
    }

    fn edits(&self) -> Edits {
        Edits::Scores
    }
}

/// For each class, its surest box that lies on a lesion of any class, or 0.
pub fn placed_by_class(scored: &Scored, settings: &Settings) -> Option<ClassScores> {
    let (boxes, mut placed) = (scored.boxes.as_ref()?, scored.class_scores.clone()?);
    placed.columns.iter_mut().for_each(|column| column.fill(0.0));
    let classes = boxes.facts.classes.iter();
    let is_lesion = classes.clone().map(|class| settings.roles().is_lesion(class)).collect_vec();
    let columns = classes.map(|class| position(class, &placed.classes)).collect_vec();
    for row in 0..scored.len() {
        for truth in boxes.of(row).filter(|own| own.is_true() && is_lesion[own.class as usize]) {
            for own in boxes.of(row).filter(|own| is_in_place(own, &truth, settings.min_iou())) {
                if let Some(column) = columns[own.class as usize].map(|column| &mut placed.columns[column]) {
                    column[row] = own.confidence.max(column[row]);
                }
            }
        }
    }
    Some(placed)
}

fn is_in_place(own: &FrameBox, truth: &FrameBox, min_iou: f64) -> bool {
    own.kind == BoxKind::Predicted && own.rectangle.iou(&truth.rectangle) >= min_iou
}

impl Locate {
    /// `scores` come in as those of every box.
    fn judge(&self, boxes: &Boxes, mut scores: ScoreSet) -> ScoreSet {
        let (classes, roles) =
            (&boxes.facts.classes, ClassRoles { normal: &self.normal, lesion: &self.lesion });
        let is_lesion = classes.iter().map(|class| roles.is_lesion(class)).collect_vec();
        let column_of = |class: &String| position(class, &scores.class_scores.as_ref()?.classes);
        let columns = classes.iter().map(column_of).collect_vec();
        for row in 0..scores.p_lesion.len() {
            let truths = boxes.of(row).filter(FrameBox::is_true).collect_vec();
            // `None` if no true box has one of those classes.
            let surest_in_place = |counts: &dyn Fn(u32) -> bool| {
                let truths = || truths.iter().filter(|truth| counts(truth.class));
                let placed = boxes.of(row).filter(|own| {
                    counts(own.class) && truths().any(|truth| is_in_place(own, truth, self.min_iou))
                });
                truths().next().map(|_| placed.map(|own| own.confidence).fold(0.0, f64::max))
            };
            if let Some(score) = surest_in_place(&|class| is_lesion[class as usize]) {
                scores.p_lesion[row] = score;
            }
            for class in truths.iter().map(|truth| truth.class).unique() {
                if let Some((column, by_class)) = columns[class as usize].zip(scores.class_scores.as_mut()) {
                    let is_same = |other: u32| columns[other as usize] == Some(column);
                    by_class.columns[column][row] = surest_in_place(&is_same).unwrap_or(0.0);
                }
            }
        }
        scores
    }
}
