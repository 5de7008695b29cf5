//! Joins tables of predictions with tables of labels.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::mem;

use anyhow::{Context, Result, anyhow, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL, is_among};
use endolake_frames::{
    ABSENT, Boxes, Check, ClassRoles, Code, Dictionary, LESION_ID, MissingLabels, SOURCE_VIDEO, SPLIT, Scored,
};
use endolake_io::text;
use itertools::Itertools;

use super::doubts::{Clues, Evidence};
use super::intervals;
use super::tables::Reader;
use super::unscored::{missing_labels, rows_without_scores};
use super::video_tables::VideoTables;
use super::{by_position, detections};
use crate::formats::parse_number;
use crate::join::{BaseNames, Matches, join};
use crate::meaning::frame_table::{FrameTable, VIDEO_OF_STILL, two_paths};
use crate::meaning::label_cells::{Ignored, label_sets};
use crate::meaning::leftovers::GroupSample;
use crate::meaning::pairs::Pairs;
use crate::meaning::roles::Role;
use crate::meaning::scores::lesion_score::set_scores;
use crate::meaning::scores::{Scores, hard_labels};
use crate::meaning::source::{self, Source};
use crate::meaning::{class_numbers, clock, folder_doubt, leftovers};
use crate::settings::{Unlabelled, commonest_normal};

/// With more of the frames than this in two of the model's classes, a softmax is unlikely to be right.
const SHARE_WITH_SEVERAL_CLASSES: f64 = 0.02;

impl Reader<'_> {
    pub fn read(
        &mut self,
        predictions: &mut [Source],
        labels: &mut [Source],
        videos: &mut [Source],
    ) -> Result<(Scored, MissingLabels)> {
        self.has_labels_apart = !labels.is_empty();
        ensure!(
            self.has_labels_apart || !predictions.is_empty() || videos.is_empty(),
            "a table of videos has no frames; give predictions or labels beside it"
        );
        let videos = VideoTables::read(videos, self.input.on_bad_row, &mut self.rule, &mut self.checks)?;
        let in_files = predictions.iter().map(|source| &source.table.class_names).all_equal_value().ok();
        let classes = Some(&self.input.classes)
            .filter(|names| !names.is_empty())
            .or(in_files)
            .cloned()
            .unwrap_or_default();
        self.is_of_detector = detections::prepare(predictions, labels, &self.input.classes, &self.names)?;
        let mut all = predictions.iter_mut().chain(labels.iter_mut()).collect_vec();
        class_numbers::name(
            &mut all,
            if self.is_of_detector { &[] } else { &classes },
            &mut self.names,
            self.is_multi_label,
        )?;
        by_position::check_images(predictions, labels)?;
        by_position::share_lone_video(predictions, labels);
        by_position::number_each_file(labels)?;
        let shared = by_position::long_shared_columns(predictions, labels);
        let mut own_labels = if labels.is_empty() { self.own_labels(predictions) } else { Vec::new() };
        let labels = if labels.is_empty() { &mut own_labels[..] } else { labels };
        self.checks.extend(source::check_declared_classes(labels));
        let mut label_rows = (!labels.is_empty()).then(|| self.labels(labels)).transpose()?;
        self.learn_uses_in_whole(label_rows.as_ref(), labels.first().or(predictions.first()));
        let mut detected = None;
        let (mut rows, mut scores, mut clues) = match &label_rows {
            Some(labels) if predictions.is_empty() => {
                let frames = intervals::labelled_frames(labels)?;
                let columns = vec![vec![0.5; frames.len()]];
                (frames, Scores { columns, ..Scores::default() }, Clues::default())
            }
            _ if self.is_of_detector => {
                let (frames, scores, boxes) =
                    detections::read(self, predictions, label_rows.as_mut(), labels)?;
                detected = Some(boxes);
                (frames, scores, Clues::default())
            }
            _ => self.predictions(predictions, label_rows.as_mut())?,
        };
        if !self.is_of_detector && label_rows.as_ref().is_some_and(|labels| !labels.boxes.is_empty()) {
            self.checks.extend(
                predictions.iter().find_map(|own| leftovers::check_unread_boxes(&own.table, &own.roles)),
            );
        }
        if !self.columns.is_chosen(Role::Label) && !predictions.is_empty() {
            let of_labels = label_rows.iter().flat_map(|labels| labels.leftovers.difference(&rows.leftovers));
            clues.leftovers = rows
                .leftovers
                .iter()
                .map(|name| (name.clone(), false))
                .chain(of_labels.map(|name| (name.clone(), true)))
                .collect();
        }

        let sources = [&*predictions, &*labels];
        let (mut labels, mut unscored, mut classes) = (label_rows, FrameTable::default(), Vec::new());
        let mut labels_are_apart = self.has_labels_apart;
        if let Some((shard, labels)) = self.shard.as_mut().zip(labels.as_ref()) {
            let joins_by_path =
                labels.keys.has_paths() && rows.keys.has_paths() && !labels.keys.has_video_column;
            shard.needs_whole = joins_by_path || labels.keys.video.codes().contains(&ABSENT);
        }
        let has_keys = |table: &FrameTable| !table.keys.is_keyless(0);
        let predictions_have_keys = has_keys(&rows);
        if let Some(by_row) = &labels
            && by_position::pair(&mut rows, by_row, sources, shared)?
        {
            if predictions_have_keys != has_keys(by_row) {
                self.checks.note("predictions and labels are joined row for row, since one side has no keys");
            }
            // Labels with no keys cannot show that the predictions skip a frame of a video.
            labels_are_apart &= has_keys(by_row) || rows.keys.is_still(0);
            self.absorb_labels(&mut rows, by_row, &(0..by_row.len()).enumerate().collect());
            labels = None;
        }
        let filed_twice;
        (rows, scores, filed_twice) = self.merge_repeats(rows, scores)?;
        if let Some(labels) = labels {
            labels.check_one_path_a_frame(|key| filed_twice.contains(key))?;
            let has_offset = self.input.label_offset.is_some();
            let clock = clock::check_scored(&labels.keys, sources[1], &rows.keys, has_offset);
            let attached = self.attach(&mut rows, &labels);
            unscored = attached.map_err(|error| clock.as_ref().map_or(error, |check| anyhow!("{check}")))?;
            self.checks.extend(clock);
            self.checks.extend(leftovers::note_on_folds(&rows, &unscored));
            classes = labels.labels.values().concat();
        }
        let coverage = videos.describe(&mut rows, &mut unscored)?;
        match &mut self.shard {
            Some(shard) => shard.coverage = coverage,
            None => self.checks.extend(coverage.checks()?),
        }
        if scores.are_hard {
            let predicted =
                if rows.predicted.has_values() { &rows.predicted } else { &Dictionary::absent(rows.len()) };
            let predicted = self.with_one_spelling(predicted);
            scores.is_multi_label |= predicted.values().iter().any(|set| set.len() > 1);
            (scores.classes, scores.columns) = hard_labels::to_columns(&predicted)?;
        }
        let ignored = self.names.ignored();
        let ignored = Ignored(&ignored);
        rows.label_reviewed_frames();
        ignored.apply(&mut rows.labels, self.roles);
        unscored.labels =
            unscored.labels.map(|set| Some(ignored.remainder(set, self.roles)).filter(|set| !set.is_empty()));
        self.unify_classes(&mut rows.labels, &mut unscored.labels, &mut scores.classes)?;
        self.input.unlabelled.apply(&mut rows.labels, &self.names);
        ignored.finish(&mut rows.labels);
        check_labels_are_no_scores(&rows.labels, self.roles)?;
        check_classes_are_named(&rows.labels, &scores, self.roles)?;
        let mut labelled: BTreeSet<String> =
            [&rows.labels, &unscored.labels].iter().flat_map(|labels| labels.values().concat()).collect();
        if !self.roles.lesion.is_empty() {
            classes.extend(labelled.iter().chain(&scores.classes).cloned());
            // A shard may well lack a listed class. The evaluation looks for them in all the frames.
            if self.shard.is_none() {
                self.roles.check_against(&Vec::from_iter(BTreeSet::from_iter(classes)))?;
            }
            labelled.extend(self.roles.lesion.iter().filter(|_| self.agreement.is_some()).cloned());
        }
        // A detector's truth may well have a box on every picture.
        labelled.extend(self.is_of_detector.then(|| BINARY_NORMAL.to_owned()));
        self.check_labels(&rows, &scores);
        self.shard.iter_mut().for_each(|shard| shard.groups = GroupSample::of(&rows));
        // While a column is refused, the rows may lack the keys that groups are told by.
        let of_groups = || {
            self.checks
                .refuse()
                .ok()
                .filter(|()| self.shard.is_none())
                .and_then(|()| leftovers::check_groups(&rows))
        };
        self.checks.extend(folder_doubt::check(&rows, &self.rule).or_else(of_groups));
        let missing = MissingLabels {
            are_apart: labels_are_apart,
            class_of_the_rest: if labels_are_apart { self.class_of_the_rest(&rows) } else { BTreeMap::new() },
            classes: labelled,
            ..missing_labels(&unscored)
        };
        let boxes = detections::boxes_of_frames(self, &rows, detected, &scores.classes);
        Ok((self.finish(rows, scores, boxes, &clues)?, missing))
    }

    /// `source` is one of the tables that the labels come from.
    fn learn_uses_in_whole(&mut self, labels: Option<&FrameTable>, source: Option<&Source>) {
        let Some(shard) = &self.shard else { return };
        let counted: Vec<(Vec<String>, usize)> = match (shard.label_cells, labels) {
            ([], Some(labels)) if self.has_labels_apart => {
                let (keys, mut frames) = (&labels.keys, vec![0_usize; labels.labels.value_count()]);
                for (row, code) in
                    labels.labels.codes().iter().enumerate().filter(|(_, code)| **code != ABSENT)
                {
                    let length = keys.last(row).abs_diff(keys.frame[row]).min(u32::MAX.into()) as usize + 1;
                    frames[*code as usize] += length;
                }
                labels.labels.values().into_iter().zip(frames).collect()
            }
            (cells, _) => {
                let column: Dictionary<String> = cells.iter().map(|(cell, _)| Some(cell)).collect();
                let sets = label_sets(&column, source.map_or(&[], |source| &source.table.class_names));
                let set_of = |row: usize| sets.get(row).into_iter().flatten().map(str::to_owned).collect();
                cells.iter().enumerate().map(|(row, (_, count))| (set_of(row), *count)).collect()
            }
        };
        let uses = counted
            .into_iter()
            .flat_map(|(set, count)| set.into_iter().map(move |spelling| (spelling, count)));
        let ignored = self.names.ignored();
        self.names.uses_in_whole =
            uses.filter(|(spelling, count)| *count > 0 && !Ignored(&ignored).has(spelling)).collect();
    }

    /// For each video in which a frame that the labels do not mention is normal.
    fn class_of_the_rest(&self, rows: &FrameTable) -> BTreeMap<String, String> {
        let class = commonest_normal(&rows.labels, &self.names);
        let is_filled =
            |video: &String| self.input.unlabelled == Unlabelled::Normal || rows.is_reviewed(video);
        rows.keys.video.values().into_iter().filter(is_filled).map(|video| (video, class.clone())).collect()
    }

    /// Sorts the rows. Also returns the keys of the frames that came under two paths.
    fn merge_repeats(
        &mut self,
        mut rows: FrameTable,
        scores: Scores,
    ) -> Result<(FrameTable, Scores, HashSet<String>)> {
        let mut filed_twice = HashSet::new();
        let Some(order) = rows.keys.order() else { return Ok((rows, scores, filed_twice)) };
        for (first, repeat) in order.pairs() {
            let classes = [first, repeat].map(|row| rows.predicted.get(row).unwrap_or_default().concat());
            let two_classes = (classes[0] != classes[1] && !self.is_multi_label).then(|| {
                format!("`{}` and `{}`; --multi-label lets a frame have both", classes[0], classes[1])
            });
            match (scores.difference(first, repeat).or(two_classes), rows.have_two_paths(first, repeat)) {
                (Some(_), true) => bail!("{}: {}", rows.origin(repeat), two_paths(&rows.keys, first, repeat)),
                (Some(difference), false) => bail!(
                    "{} repeats {} from {}, and the scores differ ({difference}); keep one of the rows. {}",
                    rows.origin(repeat),
                    rows.keys.describe(first),
                    rows.origin(first),
                    advice_on_repeats(&rows, first, repeat)
                ),
                (None, true) => _ = filed_twice.insert(rows.keys.key(first)),
                (None, false) => {}
            }
        }
        if !order.repeats.is_empty()
            && !self.has_labels_apart
            && let Some(taken) = self.vote(&mut rows)
        {
            let (order, scores) = (rows.keys.order(), scores.take(&taken));
            let Some(order) = order else { return Ok((rows, scores, filed_twice)) };
            return Ok((rows.merged(&order), scores.take(&order.kept), filed_twice));
        }
        if let Some((_, repeat)) = order.pairs().next().filter(|_| !(scores.are_hard && self.is_multi_label))
        {
            let repeats = text::count(order.repeats.len(), "repeated row");
            self.checks
                .note(format!("{repeats} with the same score counted once, such as {}", rows.origin(repeat)));
        }
        Ok((rows.merged(&order), scores.take(&order.kept), filed_twice))
    }

    /// Returns the labels that lack a score.
    fn attach(&mut self, rows: &mut FrameTable, labels: &FrameTable) -> Result<FrameTable> {
        let Matches { pairs, mut has_row, .. } = join(&labels.keys, &rows.keys, BaseNames::Anywhere);
        let reviewed = rows.keys.video.values().into_iter().filter(|video| labels.is_reviewed(video));
        reviewed.for_each(|video| has_row[rows.keys.rows_of_video(&video)].fill(true));
        if !has_row.contains(&true) {
            let problem = format!(
                "no label matches a prediction: the predictions have {}, and the labels have {}. They join on video and \
                 frame or on the path; --column, --name-pattern and --video-pattern say where those are",
                rows.keys.describe(0),
                labels.keys.describe(0)
            );
            let shard = self.shard.as_mut().context(problem.clone())?;
            shard.lacks_matches = Some(problem);
        }
        self.absorb_labels(rows, labels, &pairs);
        let is_own = labels
            .keys
            .video
            .values()
            .iter()
            .map(|video| self.shard.as_ref().is_none_or(|shard| (shard.owns)(video)))
            .collect_vec();
        let unscored =
            rows_without_scores(labels, &pairs, |video| is_own.get(video as usize) != Some(&false));
        if self.has_labels_apart || self.input.label_offset.is_none() {
            return Ok(unscored);
        }
        // An offset moves the predictions' own labels past a video's end, where no score was ever due.
        let is_inside = |row: &u32| {
            let (frame, video) = (unscored.keys.frame[*row as usize], unscored.keys.video.get(*row as usize));
            video.is_none_or(|video| {
                let scored = &rows.keys.frame[rows.keys.rows_of_video(video)];
                scored.first().zip(scored.last()).is_none_or(|(first, last)| (first..=last).contains(&&frame))
            })
        };
        Ok(unscored.take(&(0..unscored.len() as u32).filter(is_inside).collect()))
    }

    fn absorb_labels(&mut self, rows: &mut FrameTable, labels: &FrameTable, pairs: &Pairs) {
        let own = mem::take(&mut rows.labels);
        rows.labels = Dictionary::absent(rows.len());
        if labels.named(LESION_ID).is_some() {
            rows.attributes.retain(|(name, _)| name != LESION_ID);
        }
        rows.absorb(labels, pairs);
        let classes = |labels: &Dictionary<Vec<String>>| {
            let identities =
                |set: &Vec<String>| set.iter().map(|class| self.names.identity(class)).sorted().collect_vec();
            labels.values().iter().map(identities).collect_vec()
        };
        let (own_sets, given_sets) = (classes(&own), classes(&rows.labels));
        let differs = |(own, given): (&u32, &u32)| {
            own_sets
                .get(*own as usize)
                .zip(given_sets.get(*given as usize))
                .is_some_and(|(own, given)| own != given)
        };
        if let Some(row) = own.codes().iter().zip(rows.labels.codes()).position(differs) {
            let unused = "the label column of the predictions is not used, since --labels is given";
            self.checks.note(format!("{unused}; the two differ on {}", rows.keys.describe(row)));
        }
    }

    /// Gives a class one name in the labels, the scores and the labels that have no score.
    fn unify_classes(
        &self,
        labels: &mut Dictionary<Vec<String>>,
        unscored: &mut Dictionary<Vec<String>>,
        columns: &mut [String],
    ) -> Result<()> {
        let scored_rows = labels.codes().len() as u32;
        *labels =
            self.names.unify(&Dictionary::concat(vec![mem::take(labels), mem::take(unscored)]), columns)?;
        let all_rows = labels.codes().len() as u32;
        if all_rows > scored_rows {
            *unscored = labels.take(&(scored_rows..all_rows).collect());
            *labels = labels.take(&(0..scored_rows).collect()).sorted();
        }
        Ok(())
    }

    fn check_labels(&mut self, FrameTable { labels, keys, .. }: &FrameTable, scores: &Scores) {
        let is_conflict =
            |set: &Vec<String>| set.iter().any(|class| self.roles.of(class) != self.roles.of(&set[0]));
        if let Some(row) = labels.position(is_conflict).filter(|_| !self.has_label_sets()) {
            let example = keys.describe(row);
            self.checks
                .note(format!("frames labelled both normal and lesion count as lesions, such as {example}"));
        }
        let has_several =
            |set: &Vec<String>| set.iter().filter(|class| is_among(class, &scores.classes)).count() > 1;
        let counts = labels.counts();
        let several: usize = labels
            .values()
            .iter()
            .zip(&counts)
            .filter(|(set, _)| has_several(set))
            .map(|(_, count)| count)
            .sum();
        let is_common = several as f64 > SHARE_WITH_SEVERAL_CLASSES * counts.iter().sum::<usize>() as f64;
        if scores.are_logits && !scores.is_multi_label && is_common {
            self.checks.push(Check::block(
                Code::Scores,
                format!(
                    "the logits go through a softmax, though the labels give several classes to {}",
                    text::count(several, "frame")
                ),
                "if each class has a sigmoid of its own, give --multi-label",
            ));
        }
    }

    fn finish(
        &mut self,
        rows: FrameTable,
        mut scores: Scores,
        boxes: Option<Boxes>,
        clues: &Clues,
    ) -> Result<Scored> {
        let FrameTable { keys, labels, splits, patient, mut attributes, .. } = rows;
        if splits.has_values() {
            attributes.push((SPLIT.to_owned(), splits.map(|set| Some(set.join("+")))));
        }
        // `video_id` is a column of the results, so the video of a still goes by another name there.
        attributes
            .iter_mut()
            .filter(|(name, _)| name == VIDEO_OF_STILL)
            .for_each(|(name, _)| *name = SOURCE_VIDEO.to_owned());

        let stills = keys.video.codes().partition_point(|code| *code != ABSENT)..keys.len();
        let mut scored = Scored {
            still_keys: stills.map(|row| keys.key(row)).collect(),
            video: keys.video,
            frame_number: keys.frame,
            patient: patient.sorted(),
            labels,
            ood_score: scores.ood_score.take(),
            is_ood: scores.is_ood.take(),
            attributes: attributes.into_iter().map(|(name, column)| (name, column.sorted())).collect(),
            boxes,
            checks: self.checks.clone(),
            ..Scored::default()
        };

        set_scores(&mut scored, scores, self.roles)?;
        scored.shown = self.is_of_detector.then(|| scored.score_set());
        scored.checks.extend(leftovers::check_truth(&scored, &clues.leftovers, &self.names));
        let evidence = Evidence::of(&scored, clues, self.roles);
        match &mut self.shard {
            Some(shard) => {
                // Such a column may be the same throughout a shard, and then tells it nothing.
                shard.needs_whole |=
                    clues.leftovers.iter().any(|(name, _)| leftovers::is_named_as_truth(name));
                shard.evidence = Some(evidence);
            }
            None => scored.checks.extend(evidence.checks(self.input, self.roles, &scored.checks)?),
        }
        Ok(scored)
    }
}

/// For two rows of one frame.
fn advice_on_repeats(rows: &FrameTable, a: usize, b: usize) -> String {
    let differing = rows.attributes.iter().filter(|(_, column)| column.get(a) != column.get(b));
    let columns = text::list(differing.clone().map(|(name, _)| name));
    let advice = "For several models, give a file of each; for seeds, `eval --repeats COLUMN`; for classes, a column of each; for a detector, the columns of its boxes, and the truth as --labels";
    if differing.count() == 0 {
        advice.to_owned()
    } else {
        format!("They also differ in {columns}. {advice}")
    }
}

/// Unless roles are given, a label such as 0.1 would be one more class of lesion.
fn check_labels_are_no_scores(labels: &Dictionary<Vec<String>>, roles: ClassRoles) -> Result<()> {
    let is_fraction = |class: &String| parse_number(class).is_some_and(|number| 0.0 < number && number < 1.0);
    let has_no_roles = roles.normal.is_empty() && roles.lesion.is_empty();
    let in_use = labels.values().into_iter().zip(labels.counts()).filter(|(_, count)| *count > 0);
    if let Some(class) = in_use.flat_map(|(set, _)| set).find(is_fraction).filter(|_| has_no_roles) {
        bail!(
            "the label `{class}` is a soft label, or scores and labels have changed places; give classes, or 0 and 1"
        );
    }
    Ok(())
}

/// Scores of the classes 0, 1 and 2 say nothing of labels that have names, unless those are just normal and lesion.
fn check_classes_are_named(
    labels: &Dictionary<Vec<String>>,
    scores: &Scores,
    roles: ClassRoles,
) -> Result<()> {
    let is_number = |class: &String| parse_number(class).is_some();
    let labels: BTreeSet<String> = labels.values().into_iter().flatten().collect();
    let are_named = !labels.iter().any(is_number)
        && labels.iter().any(|class| ![BINARY_NORMAL, BINARY_LESION].contains(&class.as_str()));
    let is_settled = !roles.normal.is_empty() && labels.iter().any(|class| !roles.is_lesion(class));
    ensure!(
        scores.are_hard
            || scores.classes.is_empty()
            || !scores.classes.iter().all(is_number)
            || !are_named
            || is_settled,
        "the model's classes are numbers, and the labels are {}; name the model's in order with --classes A,B,...",
        text::list(&labels)
    );
    Ok(())
}
