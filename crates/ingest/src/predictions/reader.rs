//! Joins tables of predictions with tables of labels.

use std::collections::{BTreeSet, HashSet};
use std::mem;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, is_among};
use endolake_frames::{ABSENT, ClassRoles, Dictionary, LESION_ID, Scored, Unscored};
use endolake_io::text;

use super::lesion_score::set_scores;
use super::scores::{Hints, Scores};
use super::unscored::unscored;
use super::{PredictionInput, ScoreKind, hard_labels};
use crate::class_names::{ClassNames, parse_flag};
use crate::frame_table::{FrameTable, VIDEO_OF_STILL, two_paths};
use crate::join::{BaseNames, Matches, join};
use crate::keys::PathRule;
use crate::one_hot;
use crate::roles::{self, Purpose, Role, Roles};
use crate::settings::Unlabelled;
use crate::table::{Cells, Table};

/// With more of the frames than this in two of the model's classes, a softmax is unlikely to be right.
const SHARE_WITH_SEVERAL_CLASSES: f64 = 0.02;

type Tables = Vec<(Roles, Table)>;

pub struct Reader<'a> {
    pub input: &'a PredictionInput,
    pub roles: ClassRoles<'a>,
    pub is_multi_label: bool,
    pub rule: PathRule,
    pub names: ClassNames<'a>,
    pub warnings: Vec<String>,
}

impl Reader<'_> {
    pub fn read(mut self, predictions: Tables, labels: Tables) -> Result<Scored> {
        let labels = (!labels.is_empty()).then(|| self.labels(labels)).transpose()?;
        let (mut rows, mut scores, filed_twice) = if predictions.iter().any(|(roles, _)| has_intervals(roles))
        {
            let (rows, scores) = self.predicted_intervals(predictions, labels.as_ref())?;
            (rows, scores, HashSet::new())
        } else {
            let (rows, scores) = self.predictions(predictions, labels.as_ref())?;
            self.merge_repeats(rows, scores)?
        };
        let (mut unscored, mut classes) = (Unscored::default(), Vec::new());
        if let Some(labels) = labels {
            labels.check_one_path_a_frame(|key| filed_twice.contains(key))?;
            unscored = self.attach(&mut rows, &labels)?;
            classes = labels.labels.values().concat();
        }
        if scores.are_hard {
            scores = hard_labels::to_scores(&self.predicted_classes(&rows), scores);
        }
        self.unify_classes(&mut rows.labels, &mut scores.classes, &mut unscored)?;
        self.input.unlabelled.apply(&mut rows.labels, self.roles);
        if !self.roles.lesion.is_empty() {
            classes.extend(rows.labels.values().into_iter().flatten().chain(scores.classes.clone()));
            self.roles.check_against(&Vec::from_iter(BTreeSet::from_iter(classes)))?;
        }
        self.warn_of_labels(&rows, &scores);
        self.finish(rows, scores, unscored)
    }

    /// Whether a frame may have any number of labels, none included.
    fn has_label_sets(&self) -> bool {
        self.is_multi_label || !self.roles.lesion.is_empty()
    }

    fn labels(&mut self, tables: Tables) -> Result<FrameTable> {
        let mut parts = Vec::new();
        for (mut roles, mut table) in tables {
            let mut one_hot = None;
            if !roles.has(Role::Label) {
                one_hot = one_hot::read(&mut table, &mut roles, Purpose::Labels, self.has_label_sets())?;
                ensure!(
                    one_hot.is_some(),
                    roles::missing(&table, Role::Label, ", and no 0/1 column for each class")
                );
            }
            let mut rows = FrameTable::read(&mut table, &roles, &self.rule)?;
            rows.labels = one_hot.unwrap_or(rows.labels);
            parts.push(rows);
            self.warnings.append(&mut table.warnings);
        }
        Ok(FrameTable::concat(parts))
    }

    fn predictions(&mut self, tables: Tables, labels: Option<&FrameTable>) -> Result<(FrameTable, Scores)> {
        let mut spellings: Vec<String> =
            labels.map(|labels| labels.labels.values().concat()).unwrap_or_default();
        for (roles, table) in tables.iter().filter(|(roles, _)| !roles.has(Role::Score)) {
            spellings.extend(
                roles
                    .get(Role::Label)
                    .into_iter()
                    .flat_map(|label| table.columns[label].dictionary().values()),
            );
        }
        spellings.extend_from_slice(self.roles.lesion);
        let hints = Hints {
            are_logits: self.input.scores == ScoreKind::Logit,
            is_multi_label: self.is_multi_label,
            labelled: spellings.iter().map(|spelling| self.names.identity(spelling)).collect(),
            names: &self.names,
        };

        let (mut parts, mut all) = (Vec::new(), None::<(String, Scores)>);
        for (mut roles, mut table) in tables {
            let (scores, predicted) = Scores::read(&mut table, &mut roles, &hints)?;
            let mut rows = FrameTable::read(&mut table, &roles, &self.rule)?;
            rows.predicted = predicted.unwrap_or_default();
            let name = &table.origin.name;
            let has_half_a_key =
                roles.has(Role::Video) != roles.has(Role::Frame) && !matches!(self.rule, PathRule::Stills);
            if has_half_a_key && rows.keys.video.codes().contains(&ABSENT) {
                let lacking = if roles.has(Role::Video) { "frame" } else { "video" };
                self.warnings.push(format!("{name} has no {lacking} column, so its rows are stills; --column {lacking}=NAME names one"));
            }
            match &mut all {
                None => all = Some((name.clone(), scores)),
                Some((first, all)) => {
                    all.append(scores, &self.names)
                        .with_context(|| format!("{first} and {name} do not go together"))?;
                }
            }
            parts.push(rows);
            self.warnings.append(&mut table.warnings);
        }
        Ok((FrameTable::concat(parts), all.context("there is no predictions file")?.1))
    }

    /// A frame that no interval holds is predicted to be normal.
    fn predicted_intervals(
        &mut self,
        tables: Tables,
        labels: Option<&FrameTable>,
    ) -> Result<(FrameTable, Scores)> {
        let mut parts = Vec::new();
        for (mut roles, mut table) in tables {
            let name = table.origin.name.clone();
            ensure!(has_intervals(&roles), "{name} has a row for each frame, and another file has intervals");
            if let Some(score) = roles.get(Role::Score) {
                bail!(
                    "{name} has intervals with a `{}`, but only a row for each frame can have a score; \
                     keep the intervals that should alert, and remove that column",
                    table.headers[score]
                );
            }
            let column = roles.prediction(&table.headers).or(roles.get(Role::Label));
            let predicted = column.map(|column| hard_labels::read(&table, column)).transpose()?;
            roles.claim(column.as_slice());
            let mut rows = FrameTable::read(&mut table, &roles, &self.rule)?;
            ensure!(!rows.keys.video.codes().contains(&ABSENT), "{name} has an interval that is in no video");
            rows.predicted =
                predicted.unwrap_or_else(|| Dictionary::repeated(vec![BINARY_LESION.to_owned()], rows.len()));
            // Only the labels tell lesions apart.
            rows.attributes.retain(|(name, _)| name != LESION_ID);
            parts.push(rows);
            self.warnings.append(&mut table.warnings);
        }
        let fills_gaps = self.input.unlabelled == Unlabelled::Normal;
        let frames = hard_labels::frames_of(&FrameTable::concat(parts), labels, fills_gaps)?;
        Ok((frames, Scores { are_hard: true, is_multi_label: self.is_multi_label, ..Scores::default() }))
    }

    /// Sorts the rows. Also returns the keys of the frames that came under two paths.
    fn merge_repeats(
        &mut self,
        rows: FrameTable,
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
                    "{} repeats {} from {}, and the scores differ ({difference}); keep one of the rows",
                    rows.origin(repeat),
                    rows.keys.describe(first),
                    rows.origin(first)
                ),
                (None, true) => _ = filed_twice.insert(rows.keys.key(first)),
                (None, false) => {}
            }
        }
        if let Some((_, repeat)) = order.pairs().next().filter(|_| !(scores.are_hard && self.is_multi_label))
        {
            let repeats = text::count(order.repeats.len(), "repeated row");
            self.warnings
                .push(format!("{repeats} with the same score counted once, such as {}", rows.origin(repeat)));
        }
        Ok((rows.merged(&order), scores.take(&order.kept), filed_twice))
    }

    fn attach(&mut self, rows: &mut FrameTable, labels: &FrameTable) -> Result<Unscored> {
        let Matches { pairs, has_target, has_row } = join(&labels.keys, &rows.keys, BaseNames::Anywhere);
        ensure!(
            !pairs.is_empty(),
            "no label matches a prediction: the predictions have {}, and the labels have {}. They join on video and \
             frame or on the path; --column and --name-pattern say where those are",
            rows.keys.describe(0),
            labels.keys.describe(0)
        );
        if rows.labels.has_values() {
            self.warnings
                .push("the label column of the predictions is not used, since --labels is given".to_owned());
            rows.labels = Dictionary::absent(rows.len());
        }
        if labels.lesion_ids().is_some() {
            rows.attributes.retain(|(name, _)| name != LESION_ID);
        }
        rows.absorb(labels, &pairs);
        let unscored = unscored(labels, &rows.keys, &has_target, &pairs);
        for (matched, side, noun, lacking) in
            [(has_row, &*rows, "prediction", "label"), (has_target, labels, "label row", "prediction")]
        {
            if let Some(first) = matched.iter().position(|is_matched| !is_matched) {
                let unmatched = text::count(matched.iter().filter(|is_matched| !**is_matched).count(), noun);
                self.warnings
                    .push(format!("{unmatched} matched no {lacking}, such as {}", side.keys.describe(first)));
            }
        }
        Ok(unscored)
    }

    /// Each row's hard labels, with one spelling for each class.
    fn predicted_classes(&self, rows: &FrameTable) -> Dictionary<Vec<String>> {
        let mut spellings: Vec<String> = rows.predicted.values().concat();
        let are_flags = spellings.iter().all(|class| parse_flag(class).is_some());
        let normal = if are_flags { "0".to_owned() } else { self.roles.plain_normal() };
        spellings.push(normal.clone());
        let mut predicted = rows.predicted.to_builder();
        let code = predicted.code(&vec![normal]);
        predicted.codes.resize(rows.len(), ABSENT);
        predicted.codes.iter_mut().filter(|old| **old == ABSENT).for_each(|old| *old = code);
        let first_spelling = |class: &String| {
            let is_same = |other: &&String| match are_flags {
                true => parse_flag(other) == parse_flag(class),
                false => self.names.identity(other) == self.names.identity(class),
            };
            spellings.iter().find(is_same).cloned()
        };
        predicted
            .finish()
            .map(|set| Some(Vec::from_iter(BTreeSet::from_iter(set.iter().filter_map(first_spelling)))))
            .sorted()
    }

    /// Gives a class one name in the labels, the scores and the labels that have no score.
    fn unify_classes(
        &self,
        labels: &mut Dictionary<Vec<String>>,
        columns: &mut [String],
        unscored: &mut Unscored,
    ) -> Result<()> {
        let scored_rows = labels.codes().len();
        let runs: Dictionary<Vec<String>> = unscored.label_runs.iter().map(|run| Some(&run.labels)).collect();
        *labels = self.names.unify(&Dictionary::concat(vec![mem::take(labels), runs]), columns)?;
        if !unscored.label_runs.is_empty() {
            for (run, row) in unscored.label_runs.iter_mut().zip(scored_rows..) {
                run.labels = labels.get(row).into_iter().flatten().map(str::to_owned).collect();
            }
            *labels = labels.take(&(0..scored_rows as u32).collect()).sorted();
        }
        Ok(())
    }

    fn warn_of_labels(&mut self, FrameTable { labels, keys, .. }: &FrameTable, scores: &Scores) {
        let is_conflict =
            |set: &Vec<String>| set.iter().any(|class| self.roles.of(class) != self.roles.of(&set[0]));
        if let Some(row) = labels.position(is_conflict).filter(|_| !self.has_label_sets()) {
            let example = keys.describe(row);
            self.warnings
                .push(format!("frames labelled both normal and lesion count as lesions, such as {example}"));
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
            self.warnings.push(format!(
                "the logits go through a softmax, though the labels give several classes to {}; \
                 if each class has a sigmoid of its own, give --multi-label",
                text::count(several, "frame")
            ));
        }
    }

    fn finish(self, rows: FrameTable, mut scores: Scores, unscored: Unscored) -> Result<Scored> {
        let FrameTable { keys, labels, splits, patient, mut attributes, .. } = rows;
        if splits.has_values() {
            attributes.push(("split".to_owned(), splits.map(|set| Some(set.join("+")))));
        }
        // `video_id` is a column of the results, so the video of a still goes by another name there.
        attributes
            .iter_mut()
            .filter(|(name, _)| name == VIDEO_OF_STILL)
            .for_each(|(name, _)| *name = "source_video".to_owned());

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
            unscored: Some(unscored),
            warnings: self.warnings,
            ..Scored::default()
        };
        scored.set_aside_overlapping_lesion_ids();
        set_scores(&mut scored, scores, self.roles)?;
        Ok(scored)
    }
}

fn has_intervals(roles: &Roles) -> bool {
    roles.has(Role::StartFrame) && !roles.has(Role::Frame)
}
