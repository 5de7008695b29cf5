//! Reads each table of predictions or labels, and puts those of a kind together.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_frames::{ABSENT, Check, Code, Dictionary, LESION_ID};
use endolake_io::text::simplified;
use itertools::Itertools;

use super::class_columns::Family;
use super::doubts::Clues;
use super::reader::Reader;
use super::scores::{Hints, Scores};
use super::{ScoreKind, by_position, hard_labels, top_class};
use crate::class_names::parse_flag;
use crate::frame_table::FrameTable;
use crate::keys::PathRule;
use crate::label_cells::{Ignored, label_sets};
use crate::one_hot;
use crate::roles::{self, Purpose, Role, Roles};
use crate::settings::{OnBadRow, Unlabelled};
use crate::sources::Source;
use crate::table::{Cells, parse_number};

impl Reader<'_> {
    /// Lets the number of a class stand for its name, in labels and in columns.
    pub fn name_numbered_classes(&mut self, predictions: &mut [Source], labels: &mut [Source]) -> Result<()> {
        let in_files = predictions.iter().map(|source| &source.table.class_names).all_equal_value().ok();
        let names = Some(&self.input.classes)
            .filter(|names| !names.is_empty())
            .or(in_files)
            .cloned()
            .unwrap_or_default();
        for (index, name) in
            names.iter().enumerate().filter(|_| names.iter().all(|name| parse_number(name).is_none()))
        {
            self.names.add_synonym(&index.to_string(), name);
        }
        for Source { roles, table, .. } in predictions.iter_mut().chain(labels) {
            let Some(column) = roles.get(Role::Label) else { continue };
            let cells = &mut table.columns[column];
            if !names.is_empty() && simplified(&table.headers[column]) == "islesion" {
                let as_word =
                    |cell: &String| Some(parse_flag(cell).map_or(cell.clone(), |flag| flag.to_string()));
                *cells = Arc::new(cells.dictionary().map(as_word).array().clone());
            } else if names.is_empty() && self.roles.lesion.is_empty() && cells.holds_lists() {
                let classes = label_sets(&cells.dictionary(), &table.class_names).values().concat();
                let has = |class: &str| classes.iter().any(|other| other == class);
                ensure!(
                    !has("0")
                        || !(has(BINARY_NORMAL) || (self.is_multi_label && self.roles.normal.is_empty())),
                    "{}: the labels are sets of numbered classes, of which `0` may be a lesion like any other; \
                     name them in order with --classes A,B,...",
                    table.origin.name
                );
            }
        }
        Ok(())
    }

    /// Takes the labels out of the predictions, where a label must outlast its row's score or move to another row.
    pub fn own_labels(&self, predictions: &mut [Source]) -> Vec<Source> {
        let are_parted = self.input.on_bad_row == OnBadRow::Skip
            || self.input.label_offset.is_some_and(|offset| offset != 0);
        let can_be_joined = |Source { roles, .. }: &Source| {
            roles.has(Role::Label)
                && (roles.has(Role::Path) || (roles.has(Role::Video) && roles.has(Role::Frame)))
        };
        if !are_parted || !predictions.iter().all(can_be_joined) {
            return Vec::new();
        }
        let labels_of = |source: &mut Source| {
            let mut labels = source.clone();
            labels.roles.keep_only(&[
                Role::Video,
                Role::Frame,
                Role::Path,
                Role::Label,
                Role::LesionId,
                Role::Patient,
            ]);
            source.roles.claim(source.roles.get(Role::Label).as_slice());
            labels
        };
        predictions.iter_mut().map(labels_of).collect()
    }

    pub fn labels(&mut self, sources: &mut [Source]) -> Result<FrameTable> {
        let mut parts = Vec::new();
        for Source { roles, table, .. } in sources {
            parts.push(table.read_good_rows(self.input.on_bad_row, |table| {
                let (mut roles, mut one_hot) = (roles.clone(), None);
                if !roles.has(Role::Label) {
                    let ignored = Ignored(&self.input.ignore);
                    one_hot =
                        one_hot::read(table, &mut roles, Purpose::Labels, self.has_label_sets(), ignored)?;
                    ensure!(
                        one_hot.is_some(),
                        roles::missing(table, Role::Label, ", and no 0/1 column for each class")
                    );
                }
                let mut rows = FrameTable::read(table, &roles, &self.rule)?;
                rows.labels = one_hot.unwrap_or(rows.labels);
                let is_blank_explained =
                    self.input.labels.is_empty() || self.input.unlabelled == Unlabelled::Normal;
                if rows.keys.last_frame.is_empty() && !is_blank_explained {
                    let advice =
                        "fill in the class, remove the row, or give --unlabelled normal if it is normal";
                    table.checks.extend(rows.blank_labels(table, &roles, "a frame", advice));
                }
                Ok(rows)
            })?);
            self.checks.append(&mut table.checks);
            table.columns.clear();
        }
        let mut labels = FrameTable::concat(parts);
        if let Some(offset) = self.input.label_offset.filter(|offset| *offset != 0) {
            labels.keys.shift(offset.into());
        }
        self.rule.learn_videos(&labels.keys);
        Ok(labels)
    }

    pub fn predictions(
        &mut self,
        sources: &mut [Source],
        labels: Option<&FrameTable>,
    ) -> Result<(FrameTable, Scores, Clues)> {
        if sources.iter().any(|source| has_intervals(&source.roles)) {
            let (rows, scores) = self.predicted_intervals(sources, labels)?;
            return Ok((rows, scores, Clues::default()));
        }
        match labels {
            Some(labels) => by_position::number_as_labelled(sources, &labels.keys)?,
            None if sources.iter().all(|source| source.table.is_of_arrays) => {
                by_position::number_each_file(sources)?
            }
            None => {}
        }
        if let Some(Source { table, video: Some(video), .. }) = sources
            .iter()
            .find(|source| labels.is_none() && source.video.is_some() && source.roles.has(Role::Video))
        {
            self.checks.note(format!(
"{} has no video column, so its name makes it the video `{video}`; --column video=NAME or --stills says otherwise",
                table.origin.name
            ));
        }
        let has_other_labels = !self.input.labels.is_empty();
        let class_column = top_class::class_column(&sources[0], has_other_labels);
        // A `label` of 0 and 1 is far more often the truth.
        let is_truth = |column: &usize| {
            let cells = sources[0].table.columns[*column].dictionary().values();
            sources[0].roles.get(Role::Label) == Some(*column)
                && cells.iter().all(|cell| parse_flag(cell).is_some())
        };
        let class_column = class_column
            .filter(|column| !is_truth(column))
            .map(|column| sources[0].table.headers[column].clone());
        let is_confidence = self.input.scores == Some(ScoreKind::Confidence);
        let ranks: Vec<_> = sources
            .iter_mut()
            .map(|source| top_class::ranks(source, is_confidence, has_other_labels))
            .try_collect()?;

        let spellings = self.labelled_spellings(sources, labels);
        let chosen = sources
            .iter()
            .zip(&ranks)
            .flat_map(|(source, ranks)| top_class::chosen_classes(&source.table, ranks));
        let ranked_classes = top_class::all_classes(chosen.collect(), &spellings, &self.names, self.roles);
        let are_logits = matches!(self.input.scores, Some(ScoreKind::Logit | ScoreKind::NormalLogit));
        sources.iter().for_each(|source| self.name_family(source, &spellings, are_logits));
        let labelled: HashSet<_> =
            spellings.iter().chain(self.roles.lesion).map(|spelling| self.names.identity(spelling)).collect();
        let hints = Hints {
            kind: self.input.scores,
            are_logits,
            is_multi_label: self.is_multi_label,
            labelled: &labelled,
            names: &self.names,
            class_names: &self.input.classes,
            ranked_classes: &ranked_classes,
        };

        let (mut parts, mut all) = (Vec::new(), None::<(String, Scores)>);
        for (Source { roles, table, .. }, ranks) in sources.iter_mut().zip(&ranks) {
            let (rows, scores) = table.read_good_rows(self.input.on_bad_row, |table| {
                let mut roles = roles.clone();
                let (scores, predicted) = Scores::read(table, &mut roles, ranks, &hints)?;
                let mut rows = FrameTable::read(table, &roles, &self.rule)?;
                rows.predicted = predicted.unwrap_or_default();
                Ok((rows, scores))
            })?;
            let name = &table.origin.name;
            let has_half_a_key =
                roles.has(Role::Video) != roles.has(Role::Frame) && !matches!(self.rule, PathRule::Stills);
            if has_half_a_key && rows.keys.video.codes().contains(&ABSENT) {
                let lacking = if roles.has(Role::Video) { "frame" } else { "video" };
                self.checks.note(format!(
"{name} has no {lacking} column, so its rows are stills; --column {lacking}=NAME names one"
                ));
            }
            match &mut all {
                None => all = Some((name.clone(), scores)),
                Some((first, all)) => {
                    all.append(scores, &self.names)
                        .with_context(|| format!("{first} and {name} do not go together"))?;
                }
            }
            parts.push(rows);
            // A lost row of scores loses no label, and the checks on unscored frames take it from here.
            let is_harmless = |check: &Check| labels.is_some() && check.code == Code::UnmatchedLabels;
            let checks = std::mem::take(&mut table.checks).into_iter();
            self.checks.extend(checks.map(|check| {
                if is_harmless(&check) { Check { code: Code::Input, ..check.into_note() } } else { check }
            }));
            table.columns.clear();
        }
        let (_, scores) = all.context("there is no predictions file")?;
        let vague_score = scores.header.clone().filter(|header| simplified(header) != "plesion");
        Ok((FrameTable::concat(parts), scores, Clues { vague_score, class_column }))
    }

    /// The classes that the labels have, where a table's columns may be named as they are.
    fn labelled_spellings(&self, sources: &[Source], labels: Option<&FrameTable>) -> Vec<String> {
        let mut spellings = labels.map(|labels| labels.labels.values().concat()).unwrap_or_default();
        for Source { roles, table, .. } in sources.iter().filter(|source| !source.roles.has(Role::Score)) {
            let own = roles
                .get(Role::Label)
                .map(|label| label_sets(&table.columns[label].dictionary(), &table.class_names));
            spellings.extend(own.into_iter().flat_map(|labels| labels.values().concat()));
        }
        let ignored = self.names.with_synonyms(&self.input.ignore);
        spellings.retain(|spelling| !Ignored(&ignored).has(spelling));
        spellings.into_iter().unique().collect()
    }

    /// Lets `prob_1` stand for the class `1`.
    fn name_family(&mut self, Source { roles, table, .. }: &Source, labelled: &[String], are_logits: bool) {
        let family = Family::find(table, roles, are_logits).columns;
        let headers = family.iter().map(|(column, _)| &table.headers[*column]).collect_vec();
        let has_header = |names: &[String]| {
            names.iter().any(|name| headers.iter().any(|header| simplified(header) == simplified(name)))
        };
        // Beside `--normal prob_1`, labels of 0 and 1 say whether there is a lesion, and are no numbers of classes.
        let are_flags = labelled.iter().all(|label| parse_flag(label).is_some());
        let is_listed = has_header(self.roles.normal) || has_header(self.roles.lesion);
        let is_labelled = |class: &str| {
            labelled.iter().any(|label| self.names.identity(label) == self.names.identity(class))
        };
        let keeps_headers = is_listed && (are_flags || !family.iter().any(|(_, class)| is_labelled(class)));
        if !(roles.has(Role::Score) || has_header(labelled) || keeps_headers) {
            headers
                .iter()
                .zip(&family)
                .for_each(|(header, (_, class))| self.names.add_synonym(header, class));
        }
    }

    /// A frame that no interval holds is predicted to be normal.
    fn predicted_intervals(
        &mut self,
        sources: &mut [Source],
        labels: Option<&FrameTable>,
    ) -> Result<(FrameTable, Scores)> {
        let mut parts = Vec::new();
        for Source { roles, table, .. } in sources {
            let name = table.origin.name.clone();
            ensure!(has_intervals(roles), "{name} has a row for each frame, and another file has intervals");
            if let Some(score) = roles.get(Role::Score) {
                bail!(
                    "{name} has intervals with a `{}`, but only a row for each frame can have a score; \
                     keep the intervals that should alert, and remove that column",
                    table.headers[score]
                );
            }
            let column = roles.prediction(&table.headers).or(roles.get(Role::Label));
            let predicted = column.map(|column| hard_labels::read(table, column)).transpose()?;
            roles.claim(column.as_slice());
            let mut rows = FrameTable::read(table, roles, &self.rule)?;
            ensure!(!rows.keys.video.codes().contains(&ABSENT), "{name} has an interval that is in no video");
            rows.predicted =
                predicted.unwrap_or_else(|| Dictionary::repeated(vec![BINARY_LESION.to_owned()], rows.len()));
            // Only the labels tell lesions apart.
            rows.attributes.retain(|(name, _)| name != LESION_ID);
            parts.push(rows);
            self.checks.append(&mut table.checks);
        }
        let fills_gaps = self.input.unlabelled == Unlabelled::Normal;
        let frames = hard_labels::frames_of(&FrameTable::concat(parts), labels, fills_gaps)?;
        Ok((frames, Scores { are_hard: true, is_multi_label: self.is_multi_label, ..Scores::default() }))
    }
}

fn has_intervals(roles: &Roles) -> bool {
    roles.has(Role::StartFrame) && !roles.has(Role::Frame)
}
