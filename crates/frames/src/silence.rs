//! Gives labelled frames that have no score a row that does not alert.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use crate::{
    ABSENT, Boxes, BoxesBuilder, ClassRoles, ClassScores, Dictionary, Frame, LESION_ID, MissingLabel, Scored,
};

/// What the labels say of each frame. Overlapping intervals may say several things of one.
#[derive(Default)]
pub struct SilentFrames {
    of_videos: BTreeMap<String, BTreeMap<i64, Arc<Frame>>>,
    stills: BTreeMap<String, Arc<Frame>>,
}

/// A row of the result.
struct Row<'a> {
    /// Its own row among the scored frames, or for a silent frame a row of its video, if there is one.
    source: Option<usize>,
    silent: Option<(i64, &'a Frame)>,
}

/// A silent frame starts as a copy of another frame of its video.
fn none_on_silent_frames(boxes: &Boxes, rows: &[Row]) -> Boxes {
    let mut kept = BoxesBuilder::with_capacity(0);
    for (index, row) in rows.iter().enumerate() {
        boxes.of(index).filter(|_| row.silent.is_none()).for_each(|own| kept.push_from(boxes, own));
        kept.end_frame();
    }
    kept.finish_like(boxes)
}

impl SilentFrames {
    pub fn len(&self) -> usize {
        self.stills.len() + self.of_videos.values().map(BTreeMap::len).sum::<usize>()
    }

    pub fn add(&mut self, label: &MissingLabel, frames: impl IntoIterator<Item = i64>) {
        let add_classes = |known: &mut Arc<Frame>| {
            let labels = &mut Arc::make_mut(known).labels;
            *labels = labels.iter().chain(&label.about.labels).cloned().sorted().dedup().collect();
        };
        let Some(video) = &label.about.video_id else {
            self.stills
                .entry(label.about.frame_key.clone())
                .and_modify(add_classes)
                .or_insert(label.about.clone());
            return;
        };
        let of_video = self.of_videos.entry(video.clone()).or_default();
        for frame in frames {
            of_video.entry(frame).and_modify(add_classes).or_insert(label.about.clone());
        }
    }

    pub fn add_where_unlabelled(&mut self, label: &MissingLabel, frames: impl IntoIterator<Item = i64>) {
        let of_video = self.of_videos.entry(label.about.video_id.clone().unwrap_or_default()).or_default();
        frames.into_iter().for_each(|frame| _ = of_video.entry(frame).or_insert(label.about.clone()));
    }

    pub fn added_to(&self, scored: Scored, roles: ClassRoles, lowest_ood_score: f64) -> Scored {
        if self.len() == 0 {
            return scored;
        }
        let rows = self.rows(&scored);
        let mut still_keys = scored.still_keys.clone();
        still_keys.extend(self.stills.keys().cloned());

        let sources = rows.iter().map(|row| row.source.map(|source| source as u32)).collect();
        let mut all = Scored { still_keys, ..scored.take_or_blank(&sources) };
        let silent =
            || rows.iter().enumerate().filter_map(|(index, row)| Some((index, row.source, row.silent?)));
        // What the labels do not say of a frame is as in the rest of its video.
        let describe = |column: &mut Dictionary<String>,
                        is_of_video: bool,
                        value_of: &dyn Fn(&Frame) -> Option<&String>| {
            let mut builder = column.to_builder();
            builder.codes.resize(rows.len(), ABSENT);
            for (row, source, (_, about)) in silent() {
                let otherwise = if is_of_video && source.is_some() { builder.codes[row] } else { ABSENT };
                builder.codes[row] = value_of(about).map_or(otherwise, |value| builder.code(value));
            }
            *column = builder.finish().sorted();
        };
        describe(&mut all.video, false, &|about| about.video_id.as_ref());
        describe(&mut all.patient, true, &|about| about.patient_id.as_ref());
        for (name, column) in &mut all.attributes {
            describe(column, name != LESION_ID, &|about| about.attributes.get(name));
        }

        let mut labels = all.labels.to_builder();
        for (row, _, (number, about)) in silent() {
            labels.codes[row] = labels.code(&about.labels);
            (all.frame_number[row], all.p_lesion[row]) = (number, 0.0);
            all.lesion_logit.iter_mut().for_each(|logits| logits[row] = f64::MIN);
            all.ood_score.iter_mut().for_each(|scores| scores[row] = lowest_ood_score);
            all.is_ood.iter_mut().for_each(|flags| flags[row] = false);
            all.descriptors.values_mut().for_each(|values| values[row] = f32::NAN);
            all.raw.iter_mut().chain(&mut all.shown).for_each(|other| other.p_lesion[row] = 0.0);
        }
        all.labels = labels.finish().sorted();
        all.boxes = all.boxes.map(|boxes| none_on_silent_frames(&boxes, &rows));
        let other_scores = all.raw.iter_mut().chain(&mut all.shown).flat_map(|other| &mut other.class_scores);
        for ClassScores { classes, columns, is_multi_label } in
            all.class_scores.iter_mut().chain(other_scores)
        {
            let normal =
                classes.iter().position(|class| !roles.is_lesion(class)).filter(|_| !*is_multi_label);
            for (class, column) in columns.iter_mut().enumerate() {
                silent().for_each(|(row, ..)| column[row] = f64::from(Some(class) == normal));
            }
        }
        all
    }

    /// The scored and the silent frames together, in order.
    fn rows(&self, scored: &Scored) -> Vec<Row<'_>> {
        let own = |row| Row { source: Some(row), silent: None };
        let mut videos: BTreeMap<&str, _> = scored.videos().collect();
        self.of_videos.keys().for_each(|video| _ = videos.entry(video).or_insert(0..0));
        let mut all = Vec::new();
        for (video, rows) in videos {
            let source = rows.clone().next();
            let silent = self.of_videos.get(video).into_iter().flatten();
            let silent =
                silent.map(|(number, about)| (*number, Row { source, silent: Some((*number, about)) }));
            let with_score = rows.map(|row| (scored.frame_number[row], own(row)));
            all.extend(with_score.merge_by(silent, |a, b| a.0 <= b.0).map(|(_, row)| row));
        }
        all.extend((scored.video_frames()..scored.len()).map(own));
        all.extend(self.stills.values().map(|about| Row { source: None, silent: Some((0, about)) }));
        all
    }
}
